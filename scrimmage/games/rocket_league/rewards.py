"""Ready rewards. Each maps the state to [arenas, cars], and can serve as a model for your own."""

from collections.abc import Callable

import numpy as np

from scrimmage.core.state import Array
from scrimmage.games.rocket_league.state import BALL_MAX_SPEED, CAR_MAX_SPEED, ArenaState

_BACK_OF_NET = np.array([0, 6000, 321.3875], np.float32)  # orange's; blue's is its mirror image


def goal(state: ArenaState) -> Array:
    """1 for the team that scores, and -1 for the other."""
    return np.outer(state.goal, state.side)


def touch(state: ArenaState) -> Array:
    """1 if the car touched the ball during this action."""
    return np.minimum(state.touches, 1)


def speed_toward_ball(state: ArenaState) -> Array:
    """From -1 to 1, as a fraction of a car's top speed."""
    to_ball = state.ball_position[:, None] - state.position
    return _along(state.velocity, to_ball) * _is_alive(state) / CAR_MAX_SPEED


def face_ball(state: ArenaState) -> Array:
    """The cosine of the angle between the car's nose and the ball."""
    to_ball = state.ball_position[:, None] - state.position
    return _along(state.forward, to_ball) * _is_alive(state)


def ball_speed_toward_goal(state: ArenaState) -> Array:
    """From -1 to 1, toward the back of the net that the car attacks, as a fraction of the ball's top speed."""
    nets = _BACK_OF_NET[None].repeat(len(state.side), axis=0)  # [cars, 3]
    nets[:, 1] *= state.side
    to_net = nets - state.ball_position[:, None]
    return _along(state.ball_velocity[:, None], to_net) / BALL_MAX_SPEED


def air_time(state: ArenaState) -> Array:
    """1 while the car's wheels are off the ground."""
    return (1 - state.on_ground) * _is_alive(state)


def boost_kept(state: ArenaState) -> Array:
    """The square root of the tank's level, since the first boost is worth the most."""
    return np.sqrt(state.boost / 100)


def boost_picked_up(state: ArenaState) -> Array:
    """The rise in boost during this action, where a full tank is 1. A respawn's boost does not count."""
    return np.maximum(state.boost - state.previous.boost, 0) / 100 * _is_alive(state.previous)


def demolition(state: ArenaState) -> Array:
    """1 for each car demolished."""
    return state.demolitions


REWARDS: dict[str, Callable[[ArenaState], Array]] = {
    reward.__name__: reward
    for reward in (
        goal,
        touch,
        speed_toward_ball,
        face_ball,
        ball_speed_toward_goal,
        air_time,
        boost_kept,
        boost_picked_up,
        demolition,
    )
}


def shared_out(reward: Array, present: Array, team_spirit: Array, *, zero_sum: bool) -> Array:
    """(1 - spirit) * own + spirit * the team's mean, less the other team's mean if zero-sum.

    `reward`, `present` and the result are [arenas, cars]. `team_spirit` is [arenas].
    """
    by_team = reward.reshape(len(reward), 2, -1)  # [arenas, teams, cars of a team]
    is_there = present.reshape(len(reward), 2, -1)
    totals = (by_team * is_there).sum(axis=2, keepdims=True)
    cars = is_there.sum(axis=2, keepdims=True)
    means = totals / np.maximum(cars, 1)
    mixed = by_team + team_spirit[:, None, None] * (means - by_team)
    if zero_sum:
        mixed = mixed - means[:, ::-1]
    return mixed.reshape(reward.shape)


def _along(vector: Array, direction: Array) -> Array:
    """The length of `vector` along `direction`, which need not be a unit vector."""
    length = np.sqrt((direction * direction).sum(axis=-1))
    return (vector * direction).sum(axis=-1) / (length + 1e-6)


def _is_alive(state: ArenaState) -> Array:
    return state.respawn_timer == 0
