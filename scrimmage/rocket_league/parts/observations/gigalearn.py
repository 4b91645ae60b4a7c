"""GigaLearn's `DefaultObs` and `AdvancedObs`, which are not RLGym's, and their padded forms.

A car sees the ball, its previous action, the pads, itself, its mates and its opponents. A padded form in GigaLearn
shuffles the mates' slots, and the opponents'. Here the cars keep their order and the zeros follow them, which is one of
the orders that such a bot has trained on.
"""

import numpy as np

from scrimmage.rocket_league.arrays import AnyArray, floats
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.observations.car_frame import axes_of
from scrimmage.rocket_league.parts.observations.default import Coefficient, as_seen, pad_timers_seen, slots_seen
from scrimmage.rocket_league.physics.geometry import (
    BACK_WALL,
    CAR_MAX_SPEED,
    CAR_MAX_SPIN,
    CEILING,
    SIDE_WALL,
    in_frame,
)

_PER_FIELD = [1 / SIDE_WALL, 1 / BACK_WALL, 1 / CEILING]
_IN_THE_FIELDS_FRAME = 15  # a car's first entries: position, forward, up, velocity and spin


def gigalearn_default(
    state: ArenaState,
    pos_coef: Coefficient = _PER_FIELD,
    lin_vel_coef: float = 1 / CAR_MAX_SPEED,
    ang_vel_coef: float = 1 / CAR_MAX_SPIN,
) -> AnyArray:
    """[arenas, cars, 51 + 38 * zero_padding]. It is also RLGymPPO_CPP's `DefaultOBS`."""
    scales = _scales(state, pos_coef, lin_vel_coef, ang_vel_coef)
    pads = floats(pad_timers_seen(state) == 0)
    return _observation(state, scales, pads, _boost_and_flags(state))


def gigalearn_advanced(
    state: ArenaState,
    pos_coef: float = 1 / 5000,
    lin_vel_coef: float = 1 / CAR_MAX_SPEED,
    ang_vel_coef: float = 1 / 3,
    opposite_pad_timers: bool = True,
) -> AnyArray:
    """[arenas, cars, 51 + 58 * zero_padding]. Each car also has its spin and the ball in its own frame.

    For a pad that is away, GigaLearn reads the timer of the pad opposite it. Its bots have trained with that mistake.
    `opposite_pad_timers = false` is for the forks that have corrected it.
    """
    xp = state.xp
    scales = _scales(state, pos_coef, lin_vel_coef, ang_vel_coef)
    timers = pad_timers_seen(state)
    timers_shown = xp.flip(timers, axis=2) if opposite_pad_timers else timers
    pads = 1 / (1 + timers_shown * (timers > 0))

    spin = state.angular_velocity * ang_vel_coef
    to_ball = (state.ball_position[:, None] - state.position) * pos_coef
    ball_velocity = (state.ball_velocity[:, None] - state.velocity) * lin_vel_coef
    vectors = xp.stack([spin, to_ball, ball_velocity], axis=2)
    in_own_frame = in_frame(vectors, axes_of(state)).reshape(*state.present.shape, -1)
    details = xp.concat([in_own_frame, _boost_and_flags(state), state.has_jumped[..., None]], axis=2)
    return _observation(state, scales, pads, details)


def _observation(state: ArenaState, scales: AnyArray, pads: AnyArray, details: AnyArray) -> AnyArray:
    """`details`, [arenas, cars, n], follow each car's motion. They are the same for every observer."""
    xp = state.xp
    arenas, slots = state.present.shape
    per_position, per_velocity, per_spin = scales
    ball = [
        state.ball_position * per_position,
        state.ball_velocity * per_velocity,
        state.ball_angular_velocity * per_spin,
    ]
    ball_seen = [vector[:, None] * state.half_turn for vector in ball]

    pose = [state.position * per_position, state.forward, state.up]
    motion = [state.velocity * per_velocity, state.angular_velocity * per_spin]
    cars = xp.concat([*pose, *motion, details], axis=2)
    cars_seen = as_seen(state, cars, slots_seen(slots // 2, state.zero_padding))
    cars_seen[..., :_IN_THE_FIELDS_FRAME] *= xp.tile(state.half_turn, (1, _IN_THE_FIELDS_FRAME // 3))[:, None]
    return xp.concat([*ball_seen, state.controls, pads, cars_seen.reshape(arenas, slots, -1)], axis=2)


def _scales(state: ArenaState, *coefficients: Coefficient) -> AnyArray:
    """A row of x, y and z for each coefficient."""
    return state.constant([np.broadcast_to(each, 3).astype(float) for each in coefficients])


def _boost_and_flags(state: ArenaState) -> AnyArray:
    xp = state.xp
    has_flip_or_jump = xp.maximum(state.on_ground, state.has_flip)
    return xp.stack([state.boost / 100, state.on_ground, has_flip_or_jump, floats(~state.is_alive)], axis=2)
