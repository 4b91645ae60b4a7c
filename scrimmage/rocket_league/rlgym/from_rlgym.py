"""From RLGym's `GameState` to the arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.game.state import TOUCHED_AT, TOUCHES, ArenaState
from scrimmage.rocket_league.parts.actions import useful_actions

# RLGym's names for a car's scalars, in the order of `ArenaState`'s columns.
_CAR_SCALARS = (
    "boost_amount",
    "demo_respawn_timer",
    "on_ground",
    "is_boosting",
    "is_supersonic",
    "is_holding_jump",
    "handbrake",
    "has_jumped",
    "is_jumping",
    "has_flipped",
    "is_flipping",
    "has_double_jumped",
    "can_flip",
    "air_time_since_jump",
    "has_flip",
)


class ArrayObs:
    """An RLGym observation builder that copies RLGym's state into an `ArenaState`, and calls `observe` on that.

    Only a bot.py from an earlier export uses it.
    RLGym's state has no controls, so the caller keeps `controls` up to date, by agent.
    """

    def __init__(self, observe: Callable[[ArenaState], Array], team_size: int, zero_padding: int) -> None:
        self._observe = observe
        self._state = ArenaState(1, team_size)
        self._state.zero_padding = zero_padding
        self._first_tick: int | None = None
        self.controls: dict[Any, list[float]] = {}

    def reset(self, agents: list[Any], initial_state: Any, shared_info: dict[str, Any]) -> None:
        """Treat the next state as the first of an episode."""
        self._first_tick = None

    def build_obs(self, agents: list[Any], state: Any, shared_info: dict[str, Any]) -> dict[Any, Array]:
        """Each agent's observation. Their action masks are put in `shared_info["action_mask"]`."""
        arena = self._state
        arena.remember(slice(None))
        is_first = self._first_tick is None
        if self._first_tick is None:
            self._first_tick = state.tick_count
        slots = read_game_state(arena, state, state.tick_count - self._first_tick, is_first=is_first)
        for agent, slot in slots.items():
            arena.controls[0, slot] = self.controls.get(agent, 0)
        if is_first:
            arena.remember(slice(None))  # at an episode's start, the previous state is this one
        obs = self._observe(arena)[0]
        masks = useful_actions(arena)[0]
        shared_info["action_mask"] = {agent: masks[slots[agent]] for agent in agents}
        return {agent: np.array(obs[slots[agent]], np.float32) for agent in agents}


def read_game_state(arena: ArenaState, state: Any, ticks: int, *, is_first: bool) -> dict[Any, int]:
    """Copy RLGym's state into the one row of `arena`, with no controls. Returns each agent's slot."""
    ball = state.ball
    arena.world[0] = np.concatenate(
        [ball.position, ball.linear_velocity, ball.angular_velocity, state.boost_pad_timers]
    )
    arena.ticks[0] = ticks
    arena.cars[0, :, :TOUCHED_AT] = 0
    arena.controls[0] = 0
    team_size = len(arena.team) // 2
    slots = {}
    seated = [0, 0]  # by team
    for agent, car in state.cars.items():
        if seated[car.team_num] == team_size:
            raise ValueError(f"This bot's observations have room for teams of {team_size}. Use fewer cars.")
        slots[agent] = car.team_num * team_size + seated[car.team_num]
        seated[car.team_num] += 1
        arena.cars[0, slots[agent], : TOUCHES + 1] = _car_row(car)
    if is_first:
        arena.touches[0] = 0
        arena.touched_at[0] = 0
    arena.touched_at[arena.touches > 0] = ticks
    return slots


def _car_row(car: Any) -> Array:
    body = car.physics
    vectors = [body.position, body.forward, body.up, body.linear_velocity, body.angular_velocity]
    scalars = [getattr(car, name) for name in _CAR_SCALARS]
    return np.concatenate([*vectors, scalars, [1, car.ball_touches]])  # present, and touches
