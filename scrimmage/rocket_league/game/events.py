"""Events that follow from two states in a row. Each is [arenas, cars], and is read as an attribute of the state."""

import math
from typing import TYPE_CHECKING

import numpy as np

from scrimmage.rocket_league.arrays import AnyArray, floats, sign
from scrimmage.rocket_league.physics.geometry import (
    BALL_RADIUS,
    GOAL_HEIGHT,
    GOAL_POST,
    TICKS_PER_SECOND,
    cosine,
    length,
)

if TYPE_CHECKING:
    from scrimmage.rocket_league.game.state import ArenaState

_SHOT_SECONDS = 2.0  # a ball that needs longer to reach the goal is no shot
_ASSIST_TICKS = 5 * TICKS_PER_SECOND  # the longest time from the pass to the scorer's touch
_UNDER_THE_WHEELS = math.cos(math.pi / 4)
_WHEELS_REACH = 60  # from a car's centre to the surface of a ball under it


def is_last_toucher(state: "ArenaState") -> AnyArray:
    """1 for the car that touched the ball last, and for both if two did in one physics tick."""
    latest = state.xp.max(state.touched_at, axis=1, keepdims=True)
    return floats((state.touched_at == latest) & (latest > 0))


def shots(state: "ArenaState") -> AnyArray:
    """A touch that has sent the ball on its way into the other team's goal."""
    attacked = state.side
    is_on_target = goal_ahead(state)[:, None] == attacked
    was_on_target = goal_ahead(state.previous)[:, None] == attacked
    return floats((state.touches > 0) & is_on_target & ~was_on_target)


def saves(state: "ArenaState") -> AnyArray:
    """A touch that has turned the ball from its way into the car's own goal."""
    defended = -state.side
    is_on_target = goal_ahead(state)[:, None] == defended
    was_on_target = goal_ahead(state.previous)[:, None] == defended
    return floats((state.touches > 0) & was_on_target & ~is_on_target)


def scored(state: "ArenaState") -> AnyArray:
    """At a goal: the scoring team's car that touched the ball last, if any has touched it."""
    return _latest_of(state, _touch_times_of_the_scoring_team(state))


def assists(state: "ArenaState") -> AnyArray:
    """At a goal: the mate that touched the ball last before the scorer, at most five seconds earlier."""
    times = _touch_times_of_the_scoring_team(state)
    is_recent = times >= state.xp.max(times, axis=1, keepdims=True) - _ASSIST_TICKS
    return _latest_of(state, times * is_recent * (1 - _latest_of(state, times)))


def flip_resets(state: "ArenaState") -> AnyArray:
    """The car has got its flip back by touching the ball with its wheels."""
    has_new_flip = state.has_flip > state.previous.has_flip
    to_ball = state.ball_position[:, None] - state.position
    is_at_the_wheels = length(to_ball) < state.ball_radius[:, None] + _WHEELS_REACH
    has_met_it = (state.touches > 0) | is_at_the_wheels  # wheels alone make no touch
    return floats(has_new_flip & has_met_it & (cosine(-state.up, to_ball) > _UNDER_THE_WHEELS))


def goal_ahead(state: "ArenaState") -> AnyArray:
    """[arenas]: the sign of y at the goal that the ball is about to enter, or 0. It flies straight, and falls."""
    x, y, z = state.ball_position.T
    speed_x, speed_y, speed_z = state.ball_velocity.T
    side = sign(speed_y)
    growth = state.ball_growth
    seconds = (state.goal_line - y * side) / abs(speed_y).clip(min=1e-3)
    is_between_the_posts = abs(x + speed_x * seconds) + growth < GOAL_POST - BALL_RADIUS / 2
    height = z + speed_z * seconds - state.gravity / 2 * seconds**2
    is_under_the_bar = height + growth < GOAL_HEIGHT - BALL_RADIUS / 2
    ahead = side * ((seconds < _SHOT_SECONDS) & is_between_the_posts & is_under_the_bar)
    goal = state.goal
    return state.xp.where(goal != 0, goal, ahead)


def _touch_times_of_the_scoring_team(state: "ArenaState") -> AnyArray:
    return state.touched_at * (state.goal[:, None] == state.side)


def _latest_of(state: "ArenaState", times: AnyArray) -> AnyArray:
    """1 for one car in each arena: the one with the latest time, if that is above 0."""
    is_latest = state.constant(np.arange(times.shape[1])) == times.argmax(axis=1)[:, None]
    return floats(is_latest & (times > 0))
