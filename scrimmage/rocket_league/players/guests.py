"""Players with views of their own, in the arenas of a game."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scrimmage.core.columns import Columns
from scrimmage.core.state import Array, State
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.factory import Find
from scrimmage.rocket_league.physics.simulator import Simulator
from scrimmage.rocket_league.players.lookouts import Lookouts
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.env import Env
from scrimmage.rocket_league.rlgym.game_states import game_state_of
from scrimmage.usercode.module_code import using_text
from scrimmage.usercode.references import find

NEVER = np.iinfo(np.int64).max


def finder_for(view: View) -> Find:
    """It finds the view's parts in the code that the view carries, whatever has become of those files."""

    def find_as_kept(reference: str, key: str) -> Any:
        with using_text(reference, view.code.get(reference)):
            return find(reference, key)

    return find_as_kept


class Guest:
    """It reads the arenas when its own decisions are due, so its `previous` and its events span its own actions."""

    def __init__(self, view: View, simulator: Simulator, home: ArenaState, envs: list[Env]) -> None:
        self.view = view
        self._simulator = simulator
        self._home = home
        self._envs = envs
        self._state = ArenaState(len(envs), len(home.team) // 2, home.simulator)
        self.lookouts = Lookouts(view, self._state, finder_for(view))
        self.drives = np.zeros(home.present.shape, np.bool_)  # [arenas, cars]
        self._must_act = np.zeros(len(envs), np.bool_)

    def begin(self, row: int, teams: Array, seed: int) -> None:
        """At a kickoff, it takes the cars of the teams that are true in `teams`."""
        self.drives[row] = teams[self._home.team] & (self._home.present[row] > 0)
        self._must_act[row] = False
        if self.drives[row].any():
            self._state.begin(np.arange(len(self._envs)) == row)
            self.lookouts.seed(row, seed)

    def act(self, actions: Array, goes_on: Array, give: Callable[[Array, Array, int], None]) -> None:
        """Where it had to act, `give` its cars the controls for these actions, [arenas, cars, width], and its delay."""
        is_acting = self.drives & (self._must_act & goes_on)[:, None]
        self._must_act &= ~goes_on
        if not is_acting.any():
            return
        of_those_acting = self.lookouts.controls(actions[is_acting], is_acting)
        controls = np.zeros((*is_acting.shape, *of_those_acting.shape[1:]), np.float32)
        controls[is_acting] = of_those_acting
        give(is_acting, controls, self.view.action_delay)

    def next_decision(self) -> Array:
        """[arenas]: the physics tick at which it is due."""
        return np.where(self.drives.any(axis=1), self._state.ticks + self.view.tick_skip, NEVER)

    def look(self, is_due: Array, has_begun: Array, now: Array, all_controls: Array) -> tuple[Array, Columns]:
        """Which of its cars look now, [arenas, cars], and what each of those sees. `now` is in physics ticks."""
        is_looking = self.drives & is_due[:, None]
        rows = is_looking.any(axis=1)
        if not rows.any():
            return is_looking, {}
        state = self._state
        state.remember(rows)
        state.read(self._simulator, rows)
        state.ticks[rows] = now[rows]
        state.physics[rows] = self._home.physics[rows]
        state.controls[rows] = all_controls[rows]
        state.scoreboard[rows] = self._home.scoreboard[rows]
        state.remember(rows & has_begun)
        self._must_act[rows] = True
        return is_looking, self.lookouts.look(is_looking, has_begun, self._game_state)

    def live_state(self) -> State:
        state = self._state.live_state()
        return {"state": state, "lookouts": self.lookouts, "drives": self.drives, "must_act": self._must_act}

    def _game_state(self, row: int) -> tuple[Any, dict[Any, int]]:
        slots = self._envs[row].slots
        return game_state_of(self._simulator.get(row), slots, self._state, row), slots
