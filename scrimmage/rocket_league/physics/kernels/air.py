"""How a car turns when it is not on its wheels: air control, a flip's spin, and righting itself."""

import math

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.geometry import FLIP_SECONDS
from scrimmage.rocket_league.physics.kernels.structs import DT, Body, Car, Controls
from scrimmage.rocket_league.physics.kernels.vectors import column
from scrimmage.rocket_league.physics.kernels.wheels import Support

# Each vector is about the car's forward, right and up: roll, pitch and yaw.
_TORQUE_SCALE = 2000.0 * math.pi / 65536.0
_AIR_TORQUE = vec3(-400.0, -130.0, 95.0)
_AIR_DAMPING = vec3(50.0, 30.0, 20.0)
_FLIP_TORQUE = vec3(260.0, 224.0, 0.0)
_PITCH_LOCK_SECONDS = 0.3  # after a flip
_AIR_THROTTLE = 200.0 / 3.0

_AUTOFLIP_LEAST_NORMAL = math.sqrt(0.5)
_AUTOFLIP_LEAST_ROLL = 2.8
_AUTOFLIP_SECONDS = 0.4
_AUTOFLIP_SPEED = 200.0
_AUTOFLIP_TORQUE = 50.0

_AUTOROLL_PULL = 100.0
_AUTOROLL_TORQUE = 80.0


@wp.func
def fly(car: wp.ref[Car], body: wp.ref[Body], controls: Controls, wheels_with_contact: int) -> None:
    car.is_flipping = car.is_flipping and not car.on_ground and car.has_flipped and car.flip_time < FLIP_SECONDS
    if car.on_ground:
        return
    torque = vec3()
    has_control = wheels_with_contact == 0 and not car.is_autoflipping
    if car.is_flipping and wp.length_sq(car.flip_torque) > 0.0:
        cancels = car.flip_torque[1] * controls.pitch > 0.0
        torque = wp.cw_mul(car.flip_torque, _FLIP_TORQUE)
        torque[1] *= wp.where(cancels, 1.0 - wp.abs(controls.pitch), 1.0)
        has_control = has_control and cancels
    if has_control:
        torque += _air_control(car, body, controls)
    body.angular_acceleration += body.axes * torque
    body.acceleration += column(body.axes, 0) * (controls.throttle * _AIR_THROTTLE)


@wp.func
def _air_control(car: wp.ref[Car], body: wp.ref[Body], controls: Controls) -> vec3:
    is_pitch_locked = car.has_flipped and car.flip_time < FLIP_SECONDS + _PITCH_LOCK_SECONDS
    stick = vec3(controls.roll, wp.where(is_pitch_locked, 0.0, controls.pitch), controls.yaw)
    # Pitch and yaw are damped only as far as the stick is not held.
    damping = wp.cw_mul(_AIR_DAMPING, vec3(1.0, 1.0 - wp.abs(stick[1]), 1.0 - wp.abs(stick[2])))
    return (wp.cw_mul(stick, _AIR_TORQUE) - wp.cw_mul(body.angular_velocity * body.axes, damping)) * _TORQUE_SCALE


@wp.func
def autoflip(car: wp.ref[Car], body: wp.ref[Body], presses_jump: bool) -> None:
    """A jump turns a car over that lies on its roof."""
    if presses_jump and car.world_normal[2] > _AUTOFLIP_LEAST_NORMAL:
        roll = wp.atan2(-body.axes[2, 1], body.axes[2, 2])
        if wp.abs(roll) > _AUTOFLIP_LEAST_ROLL:
            car.is_autoflipping = True
            car.autoflip_timer = _AUTOFLIP_SECONDS * wp.abs(roll) / wp.pi
            car.autoflip_direction = wp.sign(roll)
            body.velocity -= column(body.axes, 2) * _AUTOFLIP_SPEED
    if car.is_autoflipping and car.autoflip_timer <= 0.0:
        car.is_autoflipping = False
        car.autoflip_timer = 0.0
    if car.is_autoflipping:
        body.angular_velocity += column(body.axes, 0) * (_AUTOFLIP_TORQUE * car.autoflip_direction * DT)
        car.autoflip_timer -= DT


@wp.func
def autoroll(car: wp.ref[Car], body: wp.ref[Body], controls: Controls, support: Support) -> None:
    """With throttle, a car that only half touches a surface rolls its wheels onto it."""
    half_touches = (support.wheels > 0 and support.wheels < 4) or wp.length_sq(car.world_normal) > 0.0
    if controls.throttle == 0.0 or not half_touches:
        return
    normal = wp.where(support.wheels > 0, support.normal, car.world_normal)
    forward = column(body.axes, 0)
    right = column(body.axes, 1)
    level_right = wp.cross(normal, forward)
    level_forward = wp.cross(level_right, normal)
    roll = (1.0 - wp.clamp(wp.dot(right, level_right), 0.0, 1.0)) * wp.sign(wp.dot(right, normal))
    pitch = (1.0 - wp.clamp(wp.dot(forward, level_forward), 0.0, 1.0)) * wp.sign(wp.dot(forward, normal))
    body.acceleration -= normal * _AUTOROLL_PULL
    body.angular_acceleration += (right * pitch - forward * roll) * _AUTOROLL_TORQUE
