"""A car's part in a tick, before the contacts and after them."""

import warp as wp

from scrimmage.rocket_league.physics.geometry import CAR_MAX_SPEED, CAR_MAX_SPIN, GRAVITY
from scrimmage.rocket_league.physics.kernels.air import autoflip, autoroll, fly
from scrimmage.rocket_league.physics.kernels.arena import keep_inside
from scrimmage.rocket_league.physics.kernels.ball import ball_radius
from scrimmage.rocket_league.physics.kernels.bodies import CAR_MASS, begin_tick, box_of, hitbox_of, move, turn
from scrimmage.rocket_league.physics.kernels.boost import boost, time_supersonic
from scrimmage.rocket_league.physics.kernels.jumps import jump, second_jump
from scrimmage.rocket_league.physics.kernels.rays import cast
from scrimmage.rocket_league.physics.kernels.structs import DT, Body, Car, Controls, Mutators, Scene, Stadium
from scrimmage.rocket_league.physics.kernels.vectors import limited
from scrimmage.rocket_league.physics.kernels.wheels import roll, wheel_rays


@wp.func
def begin_cars_tick(stadium: wp.ref[Stadium], car: wp.ref[Car], body: wp.ref[Body], mutators: wp.ref[Mutators]) -> None:
    inverse_inertia = body.axes * wp.diag(hitbox_of(stadium, car).inverse_inertia) * wp.transpose(body.axes)
    begin_tick(body, CAR_MASS, inverse_inertia, GRAVITY * mutators.gravity)


@wp.func
def drive(
    stadium: wp.ref[Stadium],
    scene: wp.ref[Scene],
    slot: int,
    car: wp.ref[Car],
    body: wp.ref[Body],
    given: Controls,
    mutators: wp.ref[Mutators],
) -> None:
    """Turn its controls into accelerations and impulses."""
    controls = _within_limits(given)
    presses_jump = controls.jump != 0.0 and not car.is_holding_jump
    car.is_holding_jump = controls.jump != 0.0

    hitbox = hitbox_of(stadium, car)
    rays = wheel_rays(body, hitbox)
    cast(stadium, scene, slot, ball_radius(mutators), rays)
    support = roll(scene, car, body, hitbox, rays, controls)
    fly(car, body, controls, support.wheels)
    jump(car, body, controls, presses_jump)
    autoflip(car, body, presses_jump)
    second_jump(car, body, controls, presses_jump, mutators)
    autoroll(car, body, controls, support)
    boost(car, body, controls, mutators)
    body.velocity += support.impulse * body.inverse_mass
    body.angular_velocity += body.inverse_inertia * support.angular_impulse
    car.world_normal = wp.vec3()


@wp.func
def end_cars_tick(stadium: wp.ref[Stadium], car: wp.ref[Car], body: wp.ref[Body]) -> None:
    before = box_of(stadium, car, body)
    move(body)
    turn(body)
    keep_inside(stadium, body, before.centre, box_of(stadium, car, body).centre, wp.min(before.half))
    time_supersonic(car, body)
    car.bump_timer = wp.max(car.bump_timer - DT, 0.0)
    body.velocity = limited(body.velocity + body.kick, CAR_MAX_SPEED)
    body.angular_velocity = limited(body.angular_velocity, CAR_MAX_SPIN)


@wp.func
def _within_limits(given: Controls) -> Controls:
    controls = given
    controls.throttle = wp.clamp(given.throttle, -1.0, 1.0)
    controls.steer = wp.clamp(given.steer, -1.0, 1.0)
    controls.pitch = wp.clamp(given.pitch, -1.0, 1.0)
    controls.yaw = wp.clamp(given.yaw, -1.0, 1.0)
    controls.roll = wp.clamp(given.roll, -1.0, 1.0)
    return controls
