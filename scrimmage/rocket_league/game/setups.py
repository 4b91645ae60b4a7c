"""From a `Start` to the `Setup` that a simulator takes."""

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.parts.starts.basic import Start
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.rocketsim_states import axes_of
from scrimmage.rocket_league.physics.setups import CAR, Setup

_WHEELS_DOWN_HEIGHT = 30
_FLIP_IS_OVER = 1.0  # seconds
_NUDGE = -0.001  # a ball with no velocity sleeps, even in the air


@np.errstate(over="ignore")  # a number too large for float32 becomes infinite, and a later check reports it
def setup_of_start(start: Start, physics: Physics) -> Setup:
    cars = np.zeros(len(start.team), CAR)
    for field in ("team", "hitbox", "position", "velocity", "angular_velocity", "boost"):
        cars[field] = getattr(start, field)
    cars["axes"] = axes_of(start.angles)
    on_ground = start.position[:, 2] < _WHEELS_DOWN_HEIGHT
    cars["on_ground"] = on_ground
    cars["wheels_with_contact"] = on_ground[:, None]
    has_spent_its_flip = (start.has_flip == 0) & ~on_ground
    cars["has_jumped"] = has_spent_its_flip
    cars["has_flipped"] = has_spent_its_flip
    cars["flip_time"] = has_spent_its_flip * _FLIP_IS_OVER
    ball = placed_ball(np.array([start.ball_position, start.ball_velocity, start.ball_angular_velocity]), physics)
    return Setup(physics, ball, cars, start.pad_timers.astype(np.float32))


def placed_ball(motion: Array, physics: Physics) -> Array:
    """The ball's `motion`, [3, 3], lifted out of the floor if the ball is large, and nudged if it hangs in the air."""
    ball = motion.astype(np.float32)
    resting_height = physics.ball_resting_height
    if physics.ball_size > 1:
        ball[0, 2] = max(ball.item(0, 2), resting_height)
    if ball.item(0, 2) > resting_height + 1 and not ball[1].any():
        ball[1, 2] = _NUDGE
    return ball
