"""Bumps, demolitions and respawning."""

import warp as wp
from warp import mat33, vec3

from scrimmage.rocket_league.physics.kernels.boost import FULL_BOOST
from scrimmage.rocket_league.physics.kernels.structs import DT, Arena, Body, Car, Mutators, Scene
from scrimmage.rocket_league.physics.kernels.vectors import UP, column, curve
from scrimmage.rocket_league.physics.mutators import DEMOLITION_RULES

_BUMPER = 64.5  # a contact bumps only if it is this far forward on the car
_SECONDS_BETWEEN_BUMPS = 0.25  # of the same car
_ground_bump_by_speed = curve((0, 5 / 6), (1400, 1100), (2200, 1530))
_air_bump_by_speed = curve((0, 5 / 6), (1400, 1390), (2200, 1945))
_upward_bump_by_speed = curve((0, 2 / 6), (1400, 278), (2200, 417))

_ON_CONTACT = DEMOLITION_RULES.index("on_contact")
_NORMAL = DEMOLITION_RULES.index("normal")

_RESPAWN_X = wp.vec4(-2304.0, -2688.0, 2304.0, 2688.0)
_RESPAWN_Y = 4608.0
_RESPAWN_HEIGHT = 36.0


@wp.func
def bump_each_other(scene: wp.ref[Scene], contact: int, mutators: wp.ref[Mutators]) -> None:
    """At a contact between two cars. If both would be demolished, the contact's first car survives."""
    first = scene.contacts[contact].first
    second = scene.contacts[contact].second
    on_first = scene.contacts[contact].point
    on_second = on_first + scene.contacts[contact].normal * scene.contacts[contact].depth
    _bump(scene.cars[first], scene.bodies[first], scene.cars[second], scene.bodies[second], second, on_first, mutators)
    _bump(scene.cars[second], scene.bodies[second], scene.cars[first], scene.bodies[first], first, on_second, mutators)


@wp.func
def _bump(
    car: wp.ref[Car],
    body: wp.ref[Body],
    victim: wp.ref[Car],
    victims_body: wp.ref[Body],
    victims_slot: int,
    point: vec3,
    mutators: wp.ref[Mutators],
) -> None:
    if car.respawn_timer > 0.0 or victim.respawn_timer > 0.0:
        return
    if car.bump_timer > 0.0 and car.bump_victim == victims_slot:
        return
    heading = wp.normalize(body.velocity)
    speed = wp.dot(body.velocity, wp.normalize(victims_body.position - body.position))
    is_closing = speed > wp.max(wp.dot(victims_body.velocity, heading), 0.0)
    if not is_closing or wp.dot(point - body.position, column(body.axes, 0)) <= _BUMPER:
        return

    car.bump_timer = _SECONDS_BETWEEN_BUMPS
    car.bump_victim = victims_slot
    is_deadly = mutators.demolitions == _ON_CONTACT or (mutators.demolitions == _NORMAL and car.supersonic_time > 0.0)
    if car.team != victim.team:
        if is_deadly:
            _demolish(victim, victims_body, mutators.respawn_seconds)
            car.counts.demolitions += 1.0
            return
        car.counts.bumps += 1.0
    ahead = wp.where(victim.on_ground, _ground_bump_by_speed(speed), _air_bump_by_speed(speed))
    up = wp.where(victim.on_ground, column(victims_body.axes, 2), UP)
    victims_body.kick += heading * ahead + up * _upward_bump_by_speed(speed)


@wp.func
def _demolish(car: wp.ref[Car], body: wp.ref[Body], respawn_seconds: float) -> None:
    car.respawn_timer = respawn_seconds
    body.is_demolished = True
    body.last_velocity = body.velocity
    body.last_angular_velocity = body.angular_velocity


@wp.func
def freeze(body: wp.ref[Body]) -> None:
    """Until it respawns, a car shows the motion with which it was demolished."""
    body.is_demolished = False
    body.velocity = body.last_velocity
    body.angular_velocity = body.last_angular_velocity


@wp.func
def wait_for_respawn(arena: wp.ref[Arena], slot: int, car: wp.ref[Car], body: wp.ref[Body]) -> None:
    if car.respawn_timer > DT:
        car.respawn_timer -= DT
        return
    new = Car()
    new.is_present = True
    new.team = car.team
    new.hitbox = car.hitbox
    new.wheels = car.wheels
    new.counts = car.counts
    new.boost = FULL_BOOST / 3.0
    car = new

    side = wp.where(car.team == 0, 1.0, -1.0)
    generator = wp.rand_init(arena.seed + slot, arena.tick)
    body.position = vec3(_RESPAWN_X[wp.randi(generator, 0, 4)], -_RESPAWN_Y * side, _RESPAWN_HEIGHT)
    body.velocity = vec3()
    body.angular_velocity = vec3()
    body.axes = mat33(0.0, -side, 0.0, side, 0.0, 0.0, 0.0, 0.0, 1.0)  # facing the other goal
