"""Rigid bodies, and the boxes that the cars have."""

import warp as wp
from warp import mat33, vec3

from scrimmage.rocket_league.physics.kernels.structs import DT, Body, Car, Hitbox, Stadium
from scrimmage.rocket_league.physics.kernels.vectors import rotated, signs

CAR_MASS = 180.0
BALL_MASS = 30.0

_TURN_OF_A_PUSH = 0.1  # the share of it that Bullet lets through


@wp.struct
class Box:
    """A hitbox in the world."""

    centre: vec3
    axes: mat33
    half: vec3
    rounding: float
    skin: float


@wp.func
def is_in_play(car: wp.ref[Car]) -> bool:
    return car.is_present and car.respawn_timer == 0.0


@wp.func
def are_within(body: wp.ref[Body], other: wp.ref[Body], distance: float) -> bool:
    return wp.length_sq(body.position - other.position) < distance * distance


@wp.func
def hitbox_of(stadium: wp.ref[Stadium], car: wp.ref[Car]) -> Hitbox:
    return stadium.hitboxes[wp.clamp(car.hitbox, 0, stadium.hitboxes.shape[0] - 1)]


@wp.func
def box_of(stadium: wp.ref[Stadium], car: wp.ref[Car], body: wp.ref[Body]) -> Box:
    hitbox = hitbox_of(stadium, car)
    return Box(body.position + body.axes * hitbox.centre, body.axes, hitbox.half, hitbox.rounding, hitbox.skin)


@wp.func
def to_box(box: Box, point: vec3) -> vec3:
    """A point of the world, in the box's own axes."""
    return (point - box.centre) * box.axes


@wp.func
def extent_along(box: Box, direction: vec3) -> float:
    """How far it reaches from its centre."""
    return wp.dot(wp.abs(direction * box.axes), box.half)


@wp.func
def bounds_of(box: Box) -> tuple[vec3, vec3]:
    """The low and the high corner of a box around it, along the world's axes."""
    extent = vec3(
        wp.dot(wp.abs(box.axes[0]), box.half),
        wp.dot(wp.abs(box.axes[1]), box.half),
        wp.dot(wp.abs(box.axes[2]), box.half),
    )
    return box.centre - extent, box.centre + extent


@wp.func
def lowest_corner(box: Box, normal: vec3) -> vec3:
    """The corner that would first touch a plane with this normal."""
    return box.centre - box.axes * wp.cw_mul(signs(normal * box.axes), box.half)


@wp.func
def velocity_at(body: wp.ref[Body], arm: vec3) -> vec3:
    """Of the point that is `arm` from its position."""
    return body.velocity + wp.cross(body.angular_velocity, arm)


@wp.func
def inverse_mass_at(body: wp.ref[Body], arm: vec3, direction: vec3) -> float:
    """The speed that a unit impulse gives that point."""
    lever = wp.cross(arm, direction)
    return body.inverse_mass + wp.dot(lever, body.inverse_inertia * lever)


@wp.func
def begin_tick(body: wp.ref[Body], mass: float, inverse_inertia: mat33, gravity: float) -> None:
    body.inverse_mass = 1.0 / mass
    body.inverse_inertia = inverse_inertia
    body.acceleration = vec3(0.0, 0.0, -gravity)
    body.kick = vec3()
    body.push = vec3()
    body.angular_push = vec3()
    body.touches_mesh = False


@wp.func
def accelerate(body: wp.ref[Body]) -> None:
    body.velocity += body.acceleration * DT
    body.angular_velocity += body.angular_acceleration * DT
    body.acceleration = vec3()
    body.angular_acceleration = vec3()


@wp.func
def move(body: wp.ref[Body]) -> None:
    body.position += (body.velocity + body.push) * DT


@wp.func
def turn(body: wp.ref[Body]) -> None:
    body.axes = rotated(body.axes, (body.angular_velocity + body.angular_push * _TURN_OF_A_PUSH) * DT)
