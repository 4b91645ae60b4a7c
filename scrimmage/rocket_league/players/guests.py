"""Views that a game runs beside its own.

A guest is a player with another view. It drives a team's cars, and decides at its own tick_skip.
A teacher drives no car. It observes the learner's cars, and its observations become columns of the learner's rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scrimmage.core.columns import TEACHER_IS_MIRRORED, TEACHER_MASK, TEACHER_OBS, Column, Columns, Layout
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import RESET, EnvCommands
from scrimmage.games.factory import GameRecipe
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.factory import Find
from scrimmage.rocket_league.parts.mirror import is_on_the_mirrored_half
from scrimmage.rocket_league.physics.simulator import Simulator
from scrimmage.rocket_league.players import kickoff
from scrimmage.rocket_league.players.adapter import GameStates, ViewAdapter
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.env import ArenaEnv
from scrimmage.rocket_league.rlgym.game_states import game_state_of
from scrimmage.usercode.references import find, using_text

NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class ExtraViews:
    """The views of a game's guests and of its teacher. They reach the workers in the game's recipe."""

    guests: dict[str, View] = field(default_factory=dict)  # by the name of the actor that plays through each
    teacher: View | None = None
    teacher_steps: int | None = None  # after this many steps, the teacher's observations are no longer computed

    @classmethod
    def of(cls, recipe: GameRecipe) -> "ExtraViews":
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
        """How many `Tick`s the game returns for each action of its own view, since it also stops for guests."""
        skips = {tick_skip, *(view.tick_skip for view in self.guests.values())}
        cycle = math.lcm(*skips)
        decisions = {tick for skip in skips for tick in range(0, cycle, skip)}
        return len(decisions) * tick_skip / cycle


def finder_for(view: View) -> Find:
    """A function that loads the view's parts from the code saved in the view, even if the files have changed."""

    def find_as_kept(reference: str, key: str) -> Any:
        with using_text(reference, view.code.get(reference)):
            return find(reference, key)

    return find_as_kept


class Guest:
    """One guest in a batch of arenas.

    It has its own `ArenaState`, updated when it has to decide, so `previous` and the events cover its own actions.
    """

    def __init__(self, view: View, simulator: Simulator, game: ArenaState, envs: list[ArenaEnv]) -> None:
        self.view = view
        self._simulator = simulator
        self._game = game
        self._envs = envs
        self._state = ArenaState(len(envs), len(game.team) // 2, game.simulator)
        self.adapter = ViewAdapter(view, self._state, finder_for(view))
        self.drives = np.zeros(game.present.shape, np.bool_)  # [arenas, cars]
        self._must_act = np.zeros(len(envs), np.bool_)
        self._on_script = np.zeros_like(self.drives)  # of a scripted kickoff

    def begin(self, row: int, teams: Array, seed: int) -> None:
        """At a kickoff, take the cars of the teams that are true in `teams`."""
        self.drives[row] = teams[self._game.team] & (self._game.present[row] > 0)
        self._must_act[row] = False
        if self.drives[row].any():
            self._state.begin(np.arange(len(self._envs)) == row)
            self.adapter.seed(row, seed)

    def act(self, actions: Array, goes_on: Array, give: Callable[[Array, Array, int], None]) -> None:
        """Where it had to act, call `give(cars, controls, delay)` for `actions`, [arenas, cars, width]."""
        is_acting = self.drives & (self._must_act & goes_on)[:, None]
        self._must_act &= ~goes_on
        if not is_acting.any():
            return
        of_those_acting = self.adapter.controls(actions[is_acting], is_acting)
        controls = np.zeros((*is_acting.shape, *of_those_acting.shape[1:]), np.float32)
        controls[is_acting] = of_those_acting
        give(is_acting & ~self._on_script, controls, self.view.action_delay)
        if (is_scripted := is_acting & self._on_script).any():
            give(is_scripted, kickoff.scripted_controls(self._state, self.view.tick_skip)[:, None], kickoff.DELAY)

    def next_decision(self) -> Array:
        """[arenas]: the physics tick of its next decision."""
        return np.where(self.drives.any(axis=1), self._state.ticks + self.view.tick_skip, NEVER)

    def observe(self, is_due: Array, has_begun: Array, now: Array, all_controls: Array) -> tuple[Array, Columns]:
        """A mask of its cars that observe now, [arenas, cars], and a row for each. `now` is in physics ticks."""
        is_observing = self.drives & is_due[:, None]
        rows = is_observing.any(axis=1)
        if not rows.any():
            return is_observing, {}
        state = self._state
        state.remember(rows)
        state.read(self._simulator, rows)
        state.ticks[rows] = now[rows]
        state.physics[rows] = self._game.physics[rows]
        state.controls[rows] = all_controls[rows]
        state.scoreboard[rows] = self._game.scoreboard[rows]
        state.remember(rows & has_begun)
        self._must_act[rows] = True
        if self.view.scripted_kickoff:
            self._on_script[rows] = kickoff.on_script(state, self._on_script)[rows]
        return is_observing, self.adapter.observe(is_observing, has_begun, self._game_state)

    def live_state(self) -> State:
        masks = {"drives": self.drives, "must_act": self._must_act, "on_script": self._on_script}
        return {"state": self._state.live_state(), "lookouts": self.adapter} | masks

    def _game_state(self, row: int) -> Any:
        return game_state_of(self._simulator.get(row), self._state, row, self._envs[row].slots)


class TeacherObserver:
    """Computes the teacher's observation of each learner's car, at the learner's ticks and with its last controls."""

    def __init__(self, views: ExtraViews, state: ArenaState, game_states: GameStates, *, game_mirrors: bool) -> None:
        view = views.teacher
        assert view is not None
        self._last_steps = np.inf if views.teacher_steps is None else views.teacher_steps
        self._state = state
        self._game_states = game_states
        self._layout = teacher_layout(view)
        self.adapter = ViewAdapter(view, state, finder_for(view))
        self._only_one_mirrors = view.mirror != game_mirrors

    def columns(self, has_row: Array, has_begun: Array, commands: EnvCommands) -> Columns:
        """The columns of `teacher_layout`. Each is [arenas, cars, ...], and filled where `has_row`."""
        columns = {name: np.zeros((*has_row.shape, *each.shape), each.dtype) for name, each in self._layout.items()}
        for row in np.flatnonzero(commands.kind == RESET).tolist():
            self.adapter.seed(row, int(commands.seed[row]))
        is_observing = has_row & (commands.shared[:, :1] <= self._last_steps)
        if is_observing.any():
            seen = self.adapter.observe(is_observing, has_begun, self._game_states)
            columns[TEACHER_OBS][is_observing] = seen["obs"]
            columns[TEACHER_MASK][is_observing] = seen["mask"]
            columns[TEACHER_IS_MIRRORED] = is_on_the_mirrored_half(self._state) & self._only_one_mirrors
        return columns


def teacher_layout(view: View) -> Layout:
    """The columns that a teacher adds to the learner's rows."""
    its_own = view.role.columns
    return {TEACHER_OBS: its_own["obs"], TEACHER_MASK: its_own["mask"], TEACHER_IS_MIRRORED: Column((), "bool")}
