"""Ready rewards. Each maps the state to [arenas, cars], and can serve as a model for your own."""

import math

from scrimmage.rocket_league.arrays import AnyArray
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.geometry import (
    BACK_OF_NET,
    BACK_WALL,
    BALL_MAX_SPEED,
    CAR_MAX_SPEED,
    CEILING,
    GOAL_HEIGHT,
    cosine,
    dot,
    length,
    unit,
)

_HARD_SHOT = 110 * 250 / 9  # 110 km/h

# Events.


def goal(state: ArenaState, concede: float = 1.0) -> AnyArray:
    """1 for the team that scores, and minus `concede` for the other."""
    outcome = state.goal[:, None] * state.side
    return state.xp.where(outcome < 0, concede * outcome, outcome)


def scored(state: ArenaState) -> AnyArray:
    """1 for the car that scores."""
    return state.scored


def assist(state: ArenaState) -> AnyArray:
    """1 for the scorer's mate that passed."""
    return state.assists


def shot(state: ArenaState) -> AnyArray:
    """1 for a touch that puts the ball on target."""
    return state.shots


def save(state: ArenaState) -> AnyArray:
    """1 for a touch that stops the ball from going in."""
    return state.saves


def demolition(state: ArenaState, victim: float = 0.0) -> AnyArray:
    """1 for each car demolished, and minus `victim` for being demolished."""
    return state.demolitions - victim * (state.previous.is_alive & ~state.is_alive)


def bump(state: ArenaState) -> AnyArray:
    """1 for each opponent bumped."""
    return state.bumps


# Touches.


def touch(state: ArenaState, every_tick: bool = False) -> AnyArray:
    """1 if the car touched the ball during this action, or else 1 for each physics tick in which it did."""
    return state.touches if every_tick else state.touches.clip(max=1)


def touch_strength(
    state: ArenaState, per: float = BALL_MAX_SPEED, least: float = 0.0, most: float = math.inf
) -> AnyArray:
    """At a touch: the change of the ball's velocity over `per`. One under `least` is 0, and none counts over `most`."""
    change = length(state.ball_velocity - state.previous.ball_velocity)
    strength = change.clip(max=most) * (change >= least) / per
    return touch(state) * strength[:, None]


def touch_speedup(state: ArenaState, most: float = _HARD_SHOT) -> AnyArray:
    """At a touch: the rise of the ball's speed, as a fraction of `most`. Speed over that does not count."""
    before, now = (length(each.ball_velocity).clip(max=most) for each in (state.previous, state))
    return touch(state) * (now - before).clip(min=0)[:, None] / most


def touch_toward_goal(state: ArenaState) -> AnyArray:
    """At a touch: the change of the ball's speed toward the goal, as a fraction of a car's top speed."""
    change = state.ball_velocity - state.previous.ball_velocity
    to_net = state.goal_points() - state.ball_position[:, None]
    return touch(state) * _along(change[:, None], to_net) / CAR_MAX_SPEED


def aerial_touch(state: ArenaState) -> AnyArray:
    """At a touch in the air: the ball's height, where the ceiling is 1."""
    return touch(state) * (1 - state.on_ground) * state.ball_position[:, 2:] / CEILING


# The car and the ball.


def speed_toward_ball(state: ArenaState, negative: bool = True, while_demolished: bool = False) -> AnyArray:
    """From -1 to 1, as a fraction of a car's top speed."""
    to_ball = state.ball_position[:, None] - state.position
    speed = _along(state.velocity, to_ball) * (state.is_alive | while_demolished) / CAR_MAX_SPEED
    return speed if negative else speed.clip(min=0)


def face_ball(state: ArenaState, negative: bool = True, while_demolished: bool = False) -> AnyArray:
    """The cosine of the angle between the car's nose and the ball."""
    to_ball = state.ball_position[:, None] - state.position
    facing = _along(state.forward, to_ball) * (state.is_alive | while_demolished)
    return facing if negative else facing.clip(min=0)


def near_ball(state: ArenaState, while_demolished: bool = False) -> AnyArray:
    """1 at the ball's surface, and a factor of e less for every 4,600 from it."""
    distance = length(state.ball_position[:, None] - state.position) - state.ball_radius[:, None]
    return state.xp.exp(-0.5 * distance / CAR_MAX_SPEED) * (state.is_alive | while_demolished)


def kickoff(state: ArenaState) -> AnyArray:
    """`speed_toward_ball`, while the ball lies on the centre spot."""
    is_kickoff = (state.ball_position[:, :1] == 0) & (state.ball_position[:, 1:2] == 0)
    return speed_toward_ball(state) * is_kickoff


def alignment(state: ArenaState, defence: float = 1.0, attack: float = 1.0, while_demolished: bool = False) -> AnyArray:
    """Two cosines: for standing between one's own net and the ball, and for having the ball before the other net."""
    to_ball = state.ball_position[:, None] - state.position
    from_own_net = state.position - state.goal_points(own=True)
    to_their_net = state.goal_points() - state.position
    cosines = defence * cosine(to_ball, from_own_net) + attack * cosine(to_ball, to_their_net)
    return cosines * (state.is_alive | while_demolished)


# The ball and the goal.


def ball_speed_toward_goal(
    state: ArenaState, negative: bool = True, height: float = GOAL_HEIGHT / 2, own_goal: bool = False
) -> AnyArray:
    """From -1 to 1, toward the back of the net that the car attacks, as a fraction of the ball's top speed."""
    to_net = state.goal_points(height=height, own=own_goal) - state.ball_position[:, None]
    speed = _along(state.ball_velocity[:, None], to_net) / BALL_MAX_SPEED / state.mutator("ball_max_speed")[:, None]
    return speed if negative else speed.clip(min=0)


def ball_near_goal(state: ArenaState, own_goal: bool = False) -> AnyArray:
    """About 1 on the goal line, and a factor of e less for every 12,000 from it."""
    nets = state.goal_points(own=own_goal)
    distance = length(nets - state.ball_position[:, None]) - (BACK_OF_NET - BACK_WALL + state.ball_radius[:, None])
    return state.xp.exp(-0.5 * distance / BALL_MAX_SPEED)


# The car alone.


def speed(state: ArenaState, while_demolished: bool = False) -> AnyArray:
    """From 0 to 1, as a fraction of a car's top speed."""
    return length(state.velocity) * (state.is_alive | while_demolished) / CAR_MAX_SPEED


def forward_speed(state: ArenaState) -> AnyArray:
    """From -1 to 1: the speed along the car's nose, as a fraction of the top speed."""
    return dot(state.velocity, unit(state.forward)) * state.is_alive / CAR_MAX_SPEED


def air_time(state: ArenaState, while_demolished: bool = False) -> AnyArray:
    """1 while the car's wheels are off the ground."""
    return (1 - state.on_ground) * (state.is_alive | while_demolished)


def boost_kept(state: ArenaState, while_demolished: bool = False, exponent: float = 0.5) -> AnyArray:
    """By default the square root of the tank's level, since the first boost is worth the most."""
    return (state.boost / 100) ** exponent * (state.is_alive | while_demolished)


def boost_picked_up(state: ArenaState) -> AnyArray:
    """The rise in boost during this action, where a full tank is 1. A respawn's boost does not count."""
    return (state.boost - state.previous.boost).clip(min=0) / 100 * state.previous.is_alive


def boost_change(state: ArenaState, gain: float = 1.0, loss: float = 1.0) -> AnyArray:
    """The change of the tank's square root, with one factor for a rise and another for a fall."""
    change = _root_of_boost(state) - _root_of_boost(state.previous)
    return state.xp.where(change > 0, gain * change, loss * change)


def pad_pickup(state: ArenaState, big: float = 1.0, small: float = 1.0) -> AnyArray:
    """A fixed amount for each big pad taken, and another for each small pad."""
    return big * state.big_pads + small * state.small_pads


def _along(vector: AnyArray, direction: AnyArray) -> AnyArray:
    """The length of `vector` along `direction`, which need not be a unit vector."""
    return dot(vector, direction) / (length(direction) + 1e-6)


def _root_of_boost(state: ArenaState) -> AnyArray:
    return state.xp.sqrt(state.boost / 100)
