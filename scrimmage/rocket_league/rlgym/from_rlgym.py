"""From RLGym's `GameState` to the arrays."""

from typing import Any

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.columns import TOUCHED_AT, TOUCHES
from scrimmage.rocket_league.physics.geometry import TICKS_PER_SECOND
from scrimmage.rocket_league.physics.hitboxes import CENTRES, SIZES
from scrimmage.rocket_league.rlgym.game_states import slots_in

_SKIN = 2.0  # RocketSim finds a contact across about this gap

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
    arena.body_on_floor[0] = 0
    arena.controls[0] = 0
    slots = slots_in(state, len(arena.team) // 2)
    for agent, car in state.cars.items():
        arena.cars[0, slots[agent], : TOUCHES + 1] = _car_row(car)
        arena.body_on_floor[0, slots[agent]] = _body_on_floor(car)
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


def _body_on_floor(car: Any) -> bool:
    """Whether its body touches the floor. RLGym's own car does not say, so that is estimated, for a flat floor."""
    if hasattr(car, "body_on_floor"):
        return bool(car.body_on_floor)
    body = car.physics
    hitbox = car.hitbox_type or 0
    # A tick finds its contacts before it moves the car, so go one tick back.
    height = body.position[2] - body.linear_velocity[2] / TICKS_PER_SECOND
    turn_x, turn_y, _ = body.angular_velocity / TICKS_PER_SECOND
    rises = np.array([turn_y, -turn_x, 1]) @ body.rotation_mtx  # along each of the car's axes
    return bool(height + rises @ CENTRES[hitbox] - np.abs(rises) @ SIZES[hitbox] / 2 < _SKIN)
