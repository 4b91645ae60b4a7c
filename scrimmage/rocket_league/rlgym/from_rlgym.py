"""From RLGym's `GameState` to the arrays."""

from typing import Any

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.columns import TOUCHED_AT, TOUCHES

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
