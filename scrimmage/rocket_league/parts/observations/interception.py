"""Where and when each car can meet the ball, by rough formulas that cost far less than the true prediction."""

from typing import NamedTuple

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.geometry import (
    BACK_WALL,
    BALL_RADIUS,
    BALL_RESTING_HEIGHT,
    CAR_MAX_SPEED,
    GOAL_LINE,
    GOAL_POST,
    GRAVITY,
    SIDE_WALL,
    length,
)

SECONDS = np.array([0, 0.15, 0.35, 0.6, 0.9, 1.25, 1.7, 2.2, 2.8, 3.5, 5.0], np.float32)  # of a path's points

_BOUNCINESS = 0.6
_BOUNCES = 3
_ROLLING_SECONDS = 10.0  # drag and bounces slow the ball by a factor of e in about this long

_SPEED_WITHOUT_BOOST = 1410.0
_BOOST_FOR_TOP_SPEED = 40.0
_ACCELERATING_SECONDS = 0.9  # a car makes up all but 1 / e of the speed that it lacks in about this long
_ABOUT_TURN_SECONDS = 0.7
_REACH = 140.0  # from a car's centre to the centre of a ball that it touches
_HIGHEST_IN_REACH = 220.0


class Interception(NamedTuple):
    """The first point of the ball's path that each car can reach, or else the last."""

    seconds: Array  # [arenas, cars]
    position: Array  # [arenas, cars, 3]


def ball_path(state: ArenaState) -> Array:
    """[arenas, SECONDS, 3]: the ball bounces off a flat floor and flat walls, and stops in a goal."""
    travel_seconds = _ROLLING_SECONDS * -np.expm1(-SECONDS / _ROLLING_SECONDS)
    x = state.ball_position[:, :1] + state.ball_velocity[:, :1] * travel_seconds
    y = state.ball_position[:, 1:2] + state.ball_velocity[:, 1:2] * travel_seconds

    # Where along the back wall it arrives decides whether it goes in.
    ahead = BACK_WALL - state.ball_position[:, 1] * np.sign(state.ball_velocity[:, 1])
    arrival = np.maximum(ahead, 0) / (np.abs(state.ball_velocity[:, 1]) + 1)
    goes_in = np.abs(state.ball_position[:, 0] + state.ball_velocity[:, 0] * arrival) < GOAL_POST - BALL_RADIUS / 2
    y = np.where(goes_in[:, None], np.clip(y, -GOAL_LINE, GOAL_LINE), _rebounded(y, BACK_WALL))
    return np.stack([_rebounded(x, SIDE_WALL), y, _heights(state)], axis=2)


def intercept(state: ArenaState, path: Array) -> Interception:
    """By how far each car could drive toward each point of the path in the time that the ball takes."""
    x = path[:, None, :, 0] - state.position[..., :1]  # [arenas, cars, SECONDS]
    y = path[:, None, :, 1] - state.position[..., 1:2]
    distance = np.sqrt(x * x + y * y) + 1
    facing = (x * state.forward[..., :1] + y * state.forward[..., 1:2]) / distance
    speed = (x * state.velocity[..., :1] + y * state.velocity[..., 1:2]) / distance

    boosted = np.minimum(state.boost / _BOOST_FOR_TOP_SPEED, 1) * (CAR_MAX_SPEED - _SPEED_WITHOUT_BOOST)
    top_speed = np.maximum(_SPEED_WITHOUT_BOOST + boosted, length(state.velocity))[..., None]
    waiting = _ABOUT_TURN_SECONDS * (1 - facing) / 2 + state.respawn_timer[..., None]
    driving = np.maximum(SECONDS - waiting, 0)
    lost_in_accelerating = (top_speed - speed) * _ACCELERATING_SECONDS * (1 - np.exp(-driving / _ACCELERATING_SECONDS))
    too_high = np.maximum(path[:, None, :, 2] - state.position[..., 2:] - _HIGHEST_IN_REACH, 0)
    driven = top_speed * driving - lost_in_accelerating
    margin = np.minimum(driven + _REACH - distance, _REACH - 2 * too_high)

    # Between the last point that is out of reach and the next, so that the answer moves smoothly.
    margin[..., -1] = np.maximum(margin[..., -1], 0)
    after = (margin >= 0).argmax(axis=2)
    before = np.maximum(after - 1, 0)
    arena, car = np.indices(after.shape, sparse=True)
    lack = np.maximum(-margin[arena, car, before], 0)
    share = lack / (lack + margin[arena, car, after] + np.float32(1e-3))
    seconds = SECONDS[before] + share * (SECONDS[after] - SECONDS[before])
    position = path[arena, before] + share[..., None] * (path[arena, after] - path[arena, before])
    return Interception(seconds, position)


def _heights(state: ArenaState) -> Array:
    """[arenas, SECONDS]. Each flight's parabola is below the floor outside that flight, so the highest is the one."""
    height = np.maximum(state.ball_position[:, 2:] - BALL_RESTING_HEIGHT, 0)
    rise = state.ball_velocity[:, 2:]
    highest = height + SECONDS * (rise - GRAVITY / 2 * SECONDS)
    speed = np.sqrt(rise * rise + 2 * GRAVITY * height)  # at the floor
    since_landing = SECONDS - (rise + speed) / GRAVITY
    for _ in range(_BOUNCES):
        speed = speed * _BOUNCINESS
        highest = np.maximum(highest, since_landing * (speed - GRAVITY / 2 * since_landing))
        since_landing = since_landing - 2 * speed / GRAVITY
    heights: Array = np.maximum(highest, 0) + BALL_RESTING_HEIGHT
    return heights


def _rebounded(along: Array, wall: float) -> Array:
    inside = np.clip(along, BALL_RADIUS - wall, wall - BALL_RADIUS)
    rebounded: Array = inside - _BOUNCINESS * (along - inside)
    return rebounded
