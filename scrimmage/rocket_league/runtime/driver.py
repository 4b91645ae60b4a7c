"""Drives one car from RLGym's `GameState`s, as `load_bot` and the RLBot export both do."""

from typing import Any, Protocol

import numpy as np

from scrimmage.core.columns import Columns
from scrimmage.core.errors import UserError
from scrimmage.core.state import Array
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.factory import Find
from scrimmage.rocket_league.physics.columns import CONTROLS
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.packing import pack_physics
from scrimmage.rocket_league.players import kickoff
from scrimmage.rocket_league.players.adapter import ViewAdapter
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.from_rlgym import read_game_state
from scrimmage.rocket_league.rlgym.game_states import physics_in, team_sizes
from scrimmage.rocket_league.runtime.absent_cars import with_full_teams

_THE_ARENA = np.ones(1, np.bool_)  # a mask of its one arena


class CarPolicy(Protocol):
    """A policy for one car."""

    def reset(self) -> None:
        """Clear the recurrent state, if there is one."""

    def act(self, seen: Columns) -> Array:
        """One row of `obs` and `mask` -> the action, [1, width]."""


class Bot:
    """A player that drives one car. Call `reset` at each kickoff, and `act` whenever its last controls are used up."""

    def __init__(self, view: View, policy: CarPolicy, find: Find) -> None:
        self.view = view
        self.scoreboard = (0, 0, 0.0, False)  # blue's goals, orange's, the seconds left, and whether it is overtime
        self.physics = Physics()  # the mutators; a `GameState` has its own gravity and boost consumption
        self.seen: Columns = {}  # what the policy was given last
        self._policy = policy
        self._find = find
        self._by_team_size: dict[int, tuple[ArenaState, ViewAdapter]] = {}
        self.reset()

    def reset(self) -> None:
        """The next state is the first after a kickoff."""
        self._policy.reset()
        self._lineup: list[tuple[Any, int]] = []
        self._least_team = 0  # a smaller team is filled up with stand-ins
        self._first_tick = 0
        self._on_script = False  # of a scripted kickoff
        self._controls = np.zeros(len(CONTROLS), np.float32)  # of its last action
        # RLGym's engine and RLBot both add one tick of delay themselves.
        self._waiting = np.zeros((max(self.view.action_delay - 1, 0), len(CONTROLS)), np.float32)

    def act(self, game_state: Any, agent: Any) -> Array:
        """The controls of this agent's car for each of the next ticks, [ticks, 8], as `RocketSimEngine` takes them."""
        if agent not in game_state.cars:
            raise UserError(f"The state has no car {agent!r}. It has: {', '.join(map(repr, game_state.cars))}.")
        if _lineup(game_state) != self._lineup:  # a car that comes or goes is like a kickoff
            state, adapter, is_own = self._begin(game_state, agent)
        else:
            state, adapter, is_own = self._observe(game_state, agent, has_begun=False)
        (chosen,) = adapter.controls(self._policy.act(self.seen), is_own)
        ticks = self.view.tick_skip
        if self.view.scripted_kickoff:
            self._on_script = kickoff.on_script(state, is_own & self._on_script)[is_own].item()
        controls: Array
        if self._on_script:  # it does not wait, and its last controls are held until the next action arrives
            (controls,) = kickoff.scripted_controls(state, ticks)
            controls = np.concatenate([controls, controls[-1:].repeat(len(self._waiting), axis=0)])
        else:
            controls = np.concatenate([self._waiting, np.broadcast_to(chosen, (ticks, len(CONTROLS)))])
        self._controls = controls[-1].copy()
        self._waiting = controls[ticks:].copy()
        return controls[:ticks]

    def prepare(self, team_size: int) -> tuple[ArenaState, ViewAdapter]:
        """Load the view for teams of this size. Otherwise `act` does that on first use, which is slow."""
        if team_size not in self._by_team_size:
            state = ArenaState(1, team_size)
            self._by_team_size[team_size] = state, ViewAdapter(self.view, state, self._find, installs_generators=False)
        return self._by_team_size[team_size]

    def _begin(self, game_state: Any, agent: Any) -> tuple[ArenaState, ViewAdapter, Array]:
        """As `_observe`. If the observation fails, as `DefaultObs` with no padding does, the teams are filled up."""
        self._first_tick = game_state.tick_count
        sizes = sorted({0, min(max(team_sizes(game_state)), self.view.team_size), self.view.usual_team_size})
        errors = []
        for size in sizes:
            self._least_team = size
            try:
                observed = self._observe(game_state, agent, has_begun=True)
            except Exception as error:  # a user's part may fail in any way on teams that it has never seen
                errors.append(error)
            else:
                self._lineup = _lineup(game_state)
                return observed
        raise errors[0]

    def _observe(self, game_state: Any, agent: Any, *, has_begun: bool) -> tuple[ArenaState, ViewAdapter, Array]:
        """Set `seen`. Returns the state as arrays, the view for it, and a mask of the agent's car."""
        game_state = with_full_teams(game_state, self._least_team)
        state, adapter = self.prepare(max(team_sizes(game_state)))
        state.remember(_THE_ARENA)
        slots = read_game_state(state, game_state, game_state.tick_count - self._first_tick, is_first=has_begun)
        state.controls[0, slots[agent]] = self._controls
        state.scoreboard[0] = self.scoreboard
        state.physics[:] = pack_physics([physics_in(game_state, self.physics)])
        if has_begun:
            state.remember(_THE_ARENA)

        is_own = np.arange(len(state.team))[None] == slots[agent]
        self.seen = adapter.observe(is_own, np.array([has_begun]), lambda _: game_state)
        return state, adapter, is_own


def _lineup(game_state: Any) -> list[tuple[Any, int]]:
    return [(agent, car.team_num) for agent, car in game_state.cars.items()]
