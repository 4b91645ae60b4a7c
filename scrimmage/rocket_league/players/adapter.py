"""Runs a view that is not the game's own: a guest's, a teacher's, or that of a loaded or exported bot."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from scrimmage.core.columns import Columns
from scrimmage.core.state import Array, State
from scrimmage.rocket_league.game.saving import map_arrays, restore, snapshot
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.factory import Find, Parts
from scrimmage.rocket_league.physics.geometry import length
from scrimmage.rocket_league.players.view import LoadedView, View
from scrimmage.rocket_league.rlgym.bridge import Bridge
from scrimmage.rocket_league.rlgym.env import ArenaEnv
from scrimmage.rocket_league.rlgym.game_states import slots_in

GameStates = Callable[[int], Any]  # from an arena's row to RLGym's `GameState` of it


class ViewAdapter:
    """Copies `source` into a state with the team size that the view was trained with, and runs the view on that.

    If the teams are larger than the view allows, each car gets its own row in that state, with the cars nearest to it.
    """

    def __init__(self, view: View, source: ArenaState, find: Find, *, installs_generators: bool = True) -> None:
        self.view = view
        self._source = source
        arenas, slots = source.present.shape
        self._room = view.slots_among(slots // 2)
        self._is_crowded = self._room < slots // 2
        self._rows_per_arena = slots if self._is_crowded else 1
        rows = arenas * self._rows_per_arena

        self._state = ArenaState(rows, self._room, source.simulator)
        self._state.zero_padding = view.zero_padding
        self._state.shared.update({name: np.full(rows, value) for name, value in view.shared.items()})
        self._envs = [ArenaEnv(row, installs_generators=installs_generators) for row in range(rows)]
        self.loaded_view = LoadedView(view, Parts(self._state, find), self._envs, view.role if view.spaces else None)
        self._bridge = Bridge(self.loaded_view.parts, self._state)
        # Where each of the source's cars is in the view's state, both [arenas, cars].
        self._row = np.arange(rows).reshape(arenas, -1) + np.zeros((arenas, slots), np.intp)
        self._slot = np.zeros((arenas, slots), np.intp)

    @property
    def uses_rlgym(self) -> bool:
        return bool(self._bridge.parts)

    def seed(self, arena: int, seed: int) -> None:
        """Seed the random numbers of RLGym's parts for a new episode in this arena."""
        for row in set(self._row[arena].tolist()) if self.uses_rlgym else ():
            self._envs[row].seed(seed)

    def observe(self, is_observing: Array, has_begun: Array, game_states: GameStates) -> Columns:
        """What the cars in `is_observing`, [arenas, cars], see, with a row for each. `has_begun` is [arenas]."""
        rows = np.unique(self._row[is_observing])
        arenas = rows // self._rows_per_arena
        shown = self._nearest(rows) if self._is_crowded else self._all(len(rows))
        self._copy(rows, arenas, shown)
        cars = np.nonzero(is_observing)
        shown_to_each = shown[np.searchsorted(rows, self._row[cars])]
        self._slot[cars] = (shown_to_each == cars[1][:, None]).argmax(axis=1)

        is_active = np.zeros(len(self._envs), np.bool_)
        is_active[rows] = True
        self._state.memories.clear(is_active & has_begun.repeat(self._rows_per_arena))
        if self.uses_rlgym:
            for row, arena, own in zip(rows.tolist(), arenas.tolist(), shown.tolist(), strict=True):
                self._show_to_rlgym(self._envs[row], game_states(arena), own, has_begun=has_begun[arena])
        columns = self.loaded_view.columns(is_active)
        return {name: array[self._row[cars], self._slot[cars]] for name, array in columns.items()}

    def controls(self, actions: Array, is_acting: Array) -> Array:
        """The actions of the cars in `is_acting`, [n, width], for what they saw last -> [n, 1 or ticks, 8]."""
        places = self._row[is_acting], self._slot[is_acting]
        by_slot = np.zeros((*self._state.present.shape, actions.shape[1]), actions.dtype)
        by_slot[places] = actions
        has_actor = np.zeros(len(self._envs), np.bool_)
        has_actor[places[0]] = True
        controls: Array = self.loaded_view.controls(by_slot, has_actor, self.view.tick_skip)[places]
        return controls

    def state_dict(self) -> State:
        """A copy with a row for each of the source's arenas, though its own state may have several for each."""
        by_row = snapshot(self._live_state())
        return map_arrays(lambda array: array.reshape(-1, self._rows_per_arena, *array.shape[1:]), by_row)

    def load_state_dict(self, state: State, arenas: Array) -> None:
        rows = (arenas[:, None] * self._rows_per_arena + np.arange(self._rows_per_arena)).ravel()
        restore(self._live_state(), map_arrays(np.concatenate, state), rows)

    def _live_state(self) -> State:
        slot = self._slot.reshape(len(self._envs), -1)
        return {"state": self._state.live_state(), "viewer": self.loaded_view.live_state(), "slot": slot}

    def _all(self, count: int) -> Array:
        """[count, the view's slots]: the source's slot for each. An index past the last slot means empty."""
        team_size = len(self._source.team) // 2
        shown = np.full((count, 2, self._room), 2 * team_size)
        shown[..., :team_size] = np.arange(2 * team_size).reshape(2, -1)
        return shown.reshape(count, -1)

    def _nearest(self, rows: Array) -> Array:
        """As `_all`, if the teams are too large: each row's own car and its nearest mates and opponents, by slot."""
        arenas, own = np.divmod(rows, self._rows_per_arena)
        positions = self._source.position[arenas]
        distances = length(positions - positions[np.arange(len(rows)), own][:, None])
        distances[self._source.present[arenas] == 0] = np.inf
        distances[np.arange(len(rows)), own] = -1
        by_team = distances.reshape(len(rows), 2, -1)
        nearest = np.sort(by_team.argsort(axis=2, kind="stable")[..., : self._room], axis=2)
        nearest[:, 1] += by_team.shape[2]
        return nearest.reshape(len(rows), -1)

    def _copy(self, rows: Array, arenas: Array, shown: Array) -> None:
        is_a_slot = (shown < len(self._source.team))[..., None]
        cars = arenas[:, None], np.minimum(shown, len(self._source.team) - 1)
        for own, source in ((self._state, self._source), (self._state.previous, self._source.previous)):
            own.cars[rows] = source.cars[cars] * is_a_slot
            own.controls[rows] = source.controls[cars] * is_a_slot
            own.world[rows] = source.world[arenas]
            own.ticks[rows] = source.ticks[arenas]
            own.scoreboard[rows] = source.scoreboard[arenas]
        self._state.physics[rows] = self._source.physics[arenas]

    def _show_to_rlgym(self, env: ArenaEnv, state: Any, shown: list[int], *, has_begun: bool) -> None:
        slots = slots_in(state, len(self._source.team) // 2)
        env.install_generators()
        if has_begun:  # reset the parts with all cars, since any of them may later be among the nearest
            env.state = state
            env.set_agents(slots)
            self._bridge.prepare(env)
            self._bridge.reset(env)
        env.set_agents({agent: shown.index(slot) for agent, slot in slots.items() if slot in shown})
        env.state = copy(state)
        env.state.cars = {agent: state.cars[agent] for agent in env.agents}
        if has_begun:
            self._bridge.observe(env)
        else:
            self._bridge.step(env)
