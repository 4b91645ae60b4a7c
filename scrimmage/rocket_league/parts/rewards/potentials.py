"""Ready rewards that are the change of a potential. They add up to nothing along any way that leads in a circle."""

from collections.abc import Callable

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.geometry import (
    BALL_RADIUS,
    CAR_MAX_SPEED,
    GOAL_HEIGHT,
    GOAL_LINE,
    GOAL_POST,
    dot,
    goal_points,
    length,
    unit,
)

_SPEED_WITHOUT_BOOST = 1410.0


def ball_potential(state: ArenaState, gamma: float = 1.0) -> Array:
    """For bringing the ball nearer to their net than to one's own, as Nexto was trained."""

    def potential(state: ArenaState) -> Array:
        ball = state.ball_position[:, None]
        near_theirs = np.exp(-length(goal_points(state.side) - ball) / CAR_MAX_SPEED)
        near_ours = np.exp(-length(goal_points(-state.side) - ball) / CAR_MAX_SPEED)
        return near_theirs - near_ours

    return _change(potential, state, gamma)


def car_potential(state: ArenaState, gamma: float = 1.0) -> Array:
    """For getting near the ball, as Nexto was trained."""

    def potential(state: ArenaState) -> Array:
        return np.exp(-length(state.ball_position[:, None] - state.position) / _SPEED_WITHOUT_BOOST)

    return _change(potential, state, gamma)


def goal_view(state: ArenaState, gamma: float = 1.0) -> Array:
    """For making their goal look larger from the ball than one's own. The potential runs from -1 to 1."""

    def potential(state: ArenaState) -> Array:
        ball = state.ball_position.astype(np.float64)
        orange_goal = _solid_angle_of_goal(ball, GOAL_LINE)
        blue_goal = _solid_angle_of_goal(ball, -GOAL_LINE)
        for_blue = (orange_goal - blue_goal) / (orange_goal + blue_goal)
        return np.outer(np.where(state.goal != 0, state.goal, for_blue), state.side)

    return _change(potential, state, gamma)


def _change(potential: Callable[[ArenaState], Array], state: ArenaState, gamma: float) -> Array:
    return gamma * potential(state) - potential(state.previous)


def _solid_angle_of_goal(points: Array, y: float) -> Array:
    """Of the opening that the ball's centre can pass, as two triangles."""
    x = GOAL_POST - BALL_RADIUS
    low = BALL_RADIUS
    high = GOAL_HEIGHT - BALL_RADIUS
    corners = np.array([(-x, y, low), (x, y, low), (x, y, high), (-x, y, high)])
    a, b, c, d = unit(corners[:, None] - points)
    return _solid_angle_of_triangle(a, b, c) + _solid_angle_of_triangle(a, c, d)


def _solid_angle_of_triangle(a: Array, b: Array, c: Array) -> Array:
    """From the directions to its corners (Van Oosterom and Strackee, 1983)."""
    volume = np.abs(dot(a, np.cross(b, c)))
    return 2 * np.arctan2(volume, 1 + dot(a, b) + dot(b, c) + dot(c, a))
