"""Ready endings. Each maps the state to [arenas], or to [arenas, cars], where any one car ends the episode."""

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.geometry import GRAVITY


def ball_on_ground(state: ArenaState) -> Array:
    """The ball is on the floor, or has bounced off it during the last action."""
    resting_height, gravity = np.array([(each.ball_resting_height, each.gravity) for each in state.physics]).T
    height = state.ball_position[:, 2] - resting_height
    seconds = state.action_seconds
    # Follow its flight back: had it not bounced, it would have come from below the floor.
    height_before = height - state.ball_velocity[:, 2] * seconds - GRAVITY * gravity / 2 * seconds**2
    is_down: Array = (height <= 0) | (height_before <= 0)
    return is_down


def car_on_ground(state: ArenaState) -> Array:
    """A car has its wheels on the floor, a wall or the ceiling."""
    return state.on_ground > 0


def touch(state: ArenaState) -> Array:
    """A car has touched the ball."""
    return state.touches > 0
