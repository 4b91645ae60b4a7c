"""The first jump, and the second jump or flip."""

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.geometry import CAR_MAX_SPEED, FLIP_SECONDS, SECOND_JUMP_SECONDS
from scrimmage.rocket_league.physics.kernels.structs import DT, Body, Car, Controls, Mutators
from scrimmage.rocket_league.physics.kernels.vectors import UP, across, column

_JUMP_SPEED = 875.0 / 3.0
_JUMP_ACCELERATION = 4375.0 / 3.0  # while the button is held
_EARLY_ACCELERATION = 0.62  # the share of that in the shortest jump
_SHORTEST_JUMP = 0.025
_LONGEST_JUMP = 0.2
_LIFT_OFF_SECONDS = 0.05  # until then, wheels that touch have not landed, but not yet left

_FLIP_SPEED = 500.0
_BACKWARD_FLIP = 16.0 / 15.0
_BACKWARD_GAIN_AT_TOP_SPEED = 1.5
_SIDEWAYS_GAIN_AT_TOP_SPEED = 0.9
_LEAST_SPEED_WITH_A_DIRECTION = 100.0
_LEAST_STICK = 0.1

# A flip damps the car's fall from the first of these times on, and its rise until the second.
_FLIP_DAMPING_BEGINS = 0.15
_FLIP_DAMPING_ENDS = 0.21
_FLIP_DAMPING = 0.65  # what a tick leaves


@wp.func
def jump(car: wp.ref[Car], body: wp.ref[Body], controls: Controls, presses_jump: bool) -> None:
    up = column(body.axes, 2)
    is_lifting_off = car.has_jumped and car.jump_time < _LIFT_OFF_SECONDS
    if car.on_ground and not car.is_jumping and not is_lifting_off:
        car.has_jumped = False
        car.jump_time = 0.0

    if car.is_jumping:
        car.is_jumping = car.jump_time < wp.where(controls.jump != 0.0, _LONGEST_JUMP, _SHORTEST_JUMP)
    elif car.on_ground and presses_jump:
        car.is_jumping = True
        car.jump_time = 0.0
        body.velocity += up * _JUMP_SPEED

    if car.is_jumping:
        car.has_jumped = True
        share = wp.where(car.jump_time < _SHORTEST_JUMP, _EARLY_ACCELERATION, 1.0)
        body.acceleration += up * (_JUMP_ACCELERATION * share)
    if car.has_jumped:
        car.jump_time += DT


@wp.func
def second_jump(
    car: wp.ref[Car], body: wp.ref[Body], controls: Controls, presses_jump: bool, mutators: wp.ref[Mutators]
) -> None:
    if car.on_ground:
        car.has_double_jumped = False
        car.has_flipped = False
        car.air_time_since_jump = 0.0
        car.flip_time = 0.0
        return

    car.air_time_since_jump = wp.where(car.has_jumped and not car.is_jumping, car.air_time_since_jump + DT, 0.0)
    if presses_jump and car.air_time_since_jump < SECOND_JUMP_SECONDS and not car.is_autoflipping:
        is_unused = not car.has_double_jumped and not car.has_flipped
        is_a_flip = wp.abs(controls.pitch) + wp.abs(controls.yaw) + wp.abs(controls.roll) >= mutators.dodge_deadzone
        if is_a_flip and (is_unused or mutators.unlimited_flips):
            _flip(car, body, controls)
        elif is_unused:
            body.velocity += column(body.axes, 2) * _JUMP_SPEED
            car.has_double_jumped = True

    if car.has_flipped:
        car.flip_time += DT
    is_damped = car.is_flipping and car.flip_time >= _FLIP_DAMPING_BEGINS and car.flip_time <= FLIP_SECONDS
    if is_damped and (body.velocity[2] < 0.0 or car.flip_time < _FLIP_DAMPING_ENDS):
        body.velocity[2] *= _FLIP_DAMPING


@wp.func
def _flip(car: wp.ref[Car], body: wp.ref[Body], controls: Controls) -> None:
    """If yaw and roll cancel out, it has no direction. Players call that a stall."""
    stick = vec3(-controls.pitch, controls.yaw + controls.roll, 0.0)
    direction = wp.where(wp.max(wp.abs(stick)) < _LEAST_STICK, vec3(), wp.normalize(stick))
    car.has_flipped = True
    car.is_flipping = True
    car.flip_time = 0.0
    car.flip_torque = vec3(-direction[1], direction[0], 0.0)

    ahead = wp.where(wp.abs(direction[0]) < _LEAST_STICK, 0.0, direction[0])
    aside = wp.where(wp.abs(direction[1]) < _LEAST_STICK, 0.0, direction[1])
    speed = wp.dot(body.velocity, column(body.axes, 0))
    pace = wp.abs(speed) / CAR_MAX_SPEED
    travel = wp.where(wp.abs(speed) < _LEAST_SPEED_WITH_A_DIRECTION, 1.0, speed)
    if ahead * travel < 0.0:
        ahead *= _BACKWARD_FLIP * (1.0 + _BACKWARD_GAIN_AT_TOP_SPEED * pace)
    aside *= 1.0 + _SIDEWAYS_GAIN_AT_TOP_SPEED * pace
    level_forward = wp.normalize(across(column(body.axes, 0), UP))
    body.velocity += (level_forward * ahead + wp.cross(UP, level_forward) * aside) * _FLIP_SPEED
