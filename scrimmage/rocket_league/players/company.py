"""Who else is in a game with the game's own view: guests that play, and a teacher that looks on."""

import math
from dataclasses import dataclass, field

import numpy as np

from scrimmage.core.columns import TEACHER_IS_MIRRORED, TEACHER_MASK, TEACHER_OBS, Column, Columns, Layout
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import Array
from scrimmage.core.timesteps import RESET, EnvCommands
from scrimmage.games.factory import GameRecipe
from scrimmage.rocket_league.game.host_arenas import HostArenas
from scrimmage.rocket_league.parts.mirror import is_on_the_folded_half
from scrimmage.rocket_league.players.guests import finder_for
from scrimmage.rocket_league.players.lookouts import Lookouts
from scrimmage.rocket_league.players.view import View


@dataclass(frozen=True)
class Company:
    """Plain data, which travels with the game's recipe."""

    guests: dict[str, View] = field(default_factory=dict)  # by the name of the actor that plays through each
    teacher: View | None = None
    teacher_steps: int | None = None  # after this many, nobody asks what the teacher sees

    @classmethod
    def of(cls, recipe: GameRecipe) -> "Company":
        if not recipe.views:
            return cls()
        guests = {name: View.from_json(view) for name, view in recipe.views["guests"].items()}
        teacher = recipe.views["teacher"] and View.from_json(recipe.views["teacher"])
        return cls(guests, teacher, recipe.views["teacher_steps"])

    def added_to(self, recipe: GameRecipe) -> GameRecipe:
        views = {
            "guests": {name: view.to_json() for name, view in self.guests.items()},
            "teacher": self.teacher and self.teacher.to_json(),
            "teacher_steps": self.teacher_steps,
        }
        return recipe.model_copy(update={"views": views})

    def ticks_per_action(self, tick_skip: int) -> float:
        """The game stops for every guest's decisions too. So this many of its ticks pass in one action of its own."""
        skips = {tick_skip, *(view.tick_skip for view in self.guests.values())}
        cycle = math.lcm(*skips)
        decisions = {tick for skip in skips for tick in range(0, cycle, skip)}
        return len(decisions) * tick_skip / cycle


def teacher_layout(view: View) -> Layout:
    """The columns that a learner's rows gain."""
    assert view.spaces is not None
    its_own = RoleSpec.from_json(view.spaces).columns
    return {TEACHER_OBS: its_own["obs"], TEACHER_MASK: its_own["mask"], TEACHER_IS_MIRRORED: Column((), "bool")}


class Onlooker:
    """Shows the teacher each learner's car, at the learner's ticks and with the learner's last controls."""

    def __init__(self, company: Company, arenas: HostArenas) -> None:
        view = company.teacher
        assert view is not None
        self._last_steps = np.inf if company.teacher_steps is None else company.teacher_steps
        self._arenas = arenas
        self._layout = teacher_layout(view)
        self.lookouts = Lookouts(view, arenas.state, finder_for(view))
        self._folds_otherwise = view.mirror != arenas.rules[0].config.mirror

    def columns(self, has_row: Array, has_begun: Array, commands: EnvCommands) -> Columns:
        """Each is [arenas, cars, ...], and filled where `has_row`."""
        arenas = self._arenas
        columns = {name: np.zeros((*has_row.shape, *each.shape), each.dtype) for name, each in self._layout.items()}
        for row in np.flatnonzero(commands.kind == RESET).tolist():
            self.lookouts.seed(row, int(commands.seed[row]))
        is_looking = has_row & (commands.shared[:, :1] <= self._last_steps)
        if is_looking.any():
            seen = self.lookouts.look(
                is_looking, has_begun, lambda row: (arenas.game_state(row), arenas.envs[row].slots)
            )
            columns[TEACHER_OBS][is_looking] = seen["obs"]
            columns[TEACHER_MASK][is_looking] = seen["mask"]
            columns[TEACHER_IS_MIRRORED] = is_on_the_folded_half(arenas.state) & self._folds_otherwise
        return columns
