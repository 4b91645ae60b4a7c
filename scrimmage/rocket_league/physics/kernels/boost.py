"""Boosting, supersonic speed, and the pads."""

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.kernels.bodies import bounds_of, box_of
from scrimmage.rocket_league.physics.kernels.structs import DT, Arena, Body, Car, Controls, Mutators, PadTimers, Stadium
from scrimmage.rocket_league.physics.kernels.vectors import boxes_overlap, column, index_within
from scrimmage.rocket_league.physics.mutators import BOOST_PER_SECOND

FULL_BOOST = 100.0
PAD_SQUARE = 128.0  # the side of a square of `Stadium.nearest_pad`, which has the centre spot in its middle

_SHORTEST_BOOST = 0.1
_GROUND_ACCELERATION = 2975.0 / 3.0
_AIR_ACCELERATION = 3175.0 / 3.0

_SUPERSONIC_SPEED = 2200.0
_STILL_SUPERSONIC_SPEED = 2100.0  # in its first second

_BIG_PAD_HEIGHT = 73.0  # the small ones are lower
_PAD_REACH_UP = 95.0
_PAD_BOX_HEIGHT = 64.0


@wp.struct
class PadKind:
    boost: float
    recharge_seconds: float
    radius: float
    box_half_width: float


@wp.func
def _pad_kind(is_big: bool) -> PadKind:
    return wp.where(is_big, PadKind(100.0, 10.0, 208.0, 160.0), PadKind(12.0, 4.0, 144.0, 120.0))


@wp.func
def boost(car: wp.ref[Car], body: wp.ref[Body], controls: Controls, mutators: wp.ref[Mutators]) -> None:
    must_go_on = car.boosting_time > 0.0 and car.boosting_time < _SHORTEST_BOOST
    if car.boost > 0.0 and (controls.boost != 0.0 or must_go_on):
        car.boosting_time += DT
        car.boost = wp.max(car.boost - BOOST_PER_SECOND * mutators.boost_consumption * DT, 0.0)
        acceleration = wp.where(car.on_ground, _GROUND_ACCELERATION, _AIR_ACCELERATION) * mutators.boost_strength
        body.acceleration += column(body.axes, 0) * acceleration
    else:
        car.boosting_time = 0.0
    car.boost = wp.min(car.boost, FULL_BOOST)


@wp.func
def time_supersonic(car: wp.ref[Car], body: wp.ref[Body]) -> None:
    has_grace = car.supersonic_time > 0.0 and car.supersonic_time < 1.0
    least = wp.where(has_grace, _STILL_SUPERSONIC_SPEED, _SUPERSONIC_SPEED)
    car.supersonic_time = wp.where(wp.length_sq(body.velocity) >= least * least, car.supersonic_time + DT, 0.0)


@wp.func
def recharge_pads(arena: wp.ref[Arena]) -> None:
    arena.pad_timers = wp.max(arena.pad_timers - PadTimers(DT), PadTimers(0.0))


@wp.func
def pick_up(stadium: wp.ref[Stadium], arena: wp.ref[Arena], car: wp.ref[Car], body: wp.ref[Body]) -> None:
    """A car reaches a pad with its centre, within a cylinder. It then stays on it while its hitbox meets a box."""
    was_on_pad = car.is_on_pad
    car.is_on_pad = False
    if car.boost >= FULL_BOOST:
        return
    row = _square(body.position[0], stadium.nearest_pad.shape[0])
    pad = stadium.nearest_pad[row, _square(body.position[1], stadium.nearest_pad.shape[1])]
    place = stadium.pads[pad]
    is_big = place[2] >= _BIG_PAD_HEIGHT
    kind = _pad_kind(is_big)
    if was_on_pad:
        low, high = bounds_of(box_of(stadium, car, body))
        corner = vec3(kind.box_half_width, kind.box_half_width, 0.0)
        car.is_on_pad = boxes_overlap(low, high, place - corner, place + corner + vec3(0.0, 0.0, _PAD_BOX_HEIGHT))
    else:
        away = body.position - place
        is_within = away[0] * away[0] + away[1] * away[1] < kind.radius * kind.radius
        car.is_on_pad = is_within and wp.abs(away[2]) < _PAD_REACH_UP

    if car.is_on_pad and arena.pad_timers[pad] == 0.0:
        arena.pad_timers[pad] = kind.recharge_seconds
        car.boost = wp.min(car.boost + kind.boost, FULL_BOOST)
        car.counts.big_pads += wp.where(is_big, 1.0, 0.0)
        car.counts.small_pads += wp.where(is_big, 0.0, 1.0)


@wp.func
def _square(coordinate: float, squares: int) -> int:
    return index_within(coordinate / PAD_SQUARE + 0.5 * float(squares), squares)
