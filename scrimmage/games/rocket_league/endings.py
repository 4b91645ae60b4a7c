"""Ready endings. Each maps the state to [arenas], or to [arenas, cars], where any one car ends the episode."""

import numpy as np

from scrimmage.core.state import Array
from scrimmage.games.rocket_league.geometry import BALL_RESTING_HEIGHT, GRAVITY
from scrimmage.games.rocket_league.state import ArenaState


def ball_on_ground(state: ArenaState) -> Array:
    """The ball is on the floor, or has bounced off it during the last action."""
    height = state.ball_position[:, 2] - np.float64(BALL_RESTING_HEIGHT)
    rise = state.ball_velocity[:, 2]
    # Follow its flight back to the floor.
    seconds_since_bounce = (np.sqrt(rise**2 + 2 * GRAVITY * np.maximum(height, 0)) - rise) / GRAVITY
    is_down: Array = (height <= 0) | (seconds_since_bounce <= state.action_seconds)
    return is_down


def car_on_ground(state: ArenaState) -> Array:
    """A car has its wheels on the floor, a wall or the ceiling."""
    return state.on_ground > 0


def touch(state: ArenaState) -> Array:
    """A car has touched the ball."""
    return state.touches > 0
