"""The kernel that begins arenas anew, from the rows of `packing.py`."""

import warp as wp
from warp import mat33, vec3, vec4

from scrimmage.rocket_league.physics.kernels.measures import CarRow, WorldRow, measure
from scrimmage.rocket_league.physics.kernels.structs import Arena, Body, Car, Mutators, PadTimers

wp.set_module_options({"enable_backward": False})


@wp.struct
class PackedPhysics:
    """The fields of `mutators.Physics`."""

    gravity: float
    boost_consumption: float
    boost_strength: float
    ball_size: float
    ball_weight: float
    ball_bounciness: float
    ball_max_speed: float
    respawn_seconds: float
    demolitions: float
    unlimited_flips: float
    dodge_deadzone: float


@wp.struct
class PackedCar:
    """The fields of `setups.CAR`, and whether the slot has a car."""

    team: float
    hitbox: float
    position: vec3
    velocity: vec3
    angular_velocity: vec3
    axes: mat33
    boost: float
    respawn_timer: float
    wheels_with_contact: vec4
    on_ground: float
    boosting_time: float
    supersonic_time: float
    handbrake: float
    is_holding_jump: float
    has_jumped: float
    is_jumping: float
    jump_time: float
    has_double_jumped: float
    air_time_since_jump: float
    has_flipped: float
    is_flipping: float
    flip_time: float
    flip_torque: vec3
    is_autoflipping: float
    autoflip_timer: float
    autoflip_direction: float
    bump_timer: float
    bump_victim: float
    is_present: float


@wp.kernel
def reset(
    mask: wp.array[bool],
    physics: wp.array[PackedPhysics],
    packed_worlds: wp.array[WorldRow],
    packed_cars: wp.array2d[PackedCar],
    seeds: wp.array[int],
    arenas: wp.array[Arena],
    bodies: wp.array2d[Body],
    cars: wp.array2d[Car],
    world_rows: wp.array[WorldRow],
    car_rows: wp.array2d[CarRow],
) -> None:
    arena = wp.tid()
    if not mask[arena]:
        return
    slots = cars.shape[1]
    world = packed_worlds[arena]
    arenas[arena] = Arena(_mutators(physics[arena]), wp.max(world.pad_timers, PadTimers(0.0)), 0, seeds[arena])
    for slot in range(slots):
        car = packed_cars[arena, slot]
        cars[arena, slot] = _car(car)
        bodies[arena, slot] = _body(car.position, car.velocity, car.angular_velocity, car.axes)
    bodies[arena, slots] = _body(world.ball_position, world.ball_velocity, world.ball_angular_velocity, mat33())
    bodies[arena, slots + 1] = Body()
    measure(arenas[arena], bodies[arena], cars[arena], world_rows[arena], car_rows[arena])


@wp.func
def _mutators(row: PackedPhysics) -> Mutators:
    mutators = Mutators()
    mutators.gravity = row.gravity
    mutators.boost_consumption = row.boost_consumption
    mutators.boost_strength = row.boost_strength
    mutators.ball_size = row.ball_size
    mutators.ball_weight = row.ball_weight
    mutators.ball_bounciness = row.ball_bounciness
    mutators.ball_max_speed = row.ball_max_speed
    mutators.respawn_seconds = row.respawn_seconds
    mutators.demolitions = int(row.demolitions)
    mutators.unlimited_flips = row.unlimited_flips != 0.0
    mutators.dodge_deadzone = row.dodge_deadzone
    return mutators


@wp.func
def _body(position: vec3, velocity: vec3, angular_velocity: vec3, axes: mat33) -> Body:
    body = Body()
    body.position = position
    body.velocity = velocity
    body.angular_velocity = angular_velocity
    body.axes = axes
    return body


@wp.func
def _car(row: PackedCar) -> Car:
    car = Car()
    car.is_present = row.is_present != 0.0
    car.team = int(row.team)
    car.hitbox = int(row.hitbox)
    car.boost = row.boost
    car.respawn_timer = row.respawn_timer
    car.wheels_with_contact = row.wheels_with_contact
    car.on_ground = row.on_ground != 0.0
    car.boosting_time = row.boosting_time
    car.supersonic_time = row.supersonic_time
    car.handbrake = row.handbrake
    car.is_holding_jump = row.is_holding_jump != 0.0
    car.has_jumped = row.has_jumped != 0.0
    car.is_jumping = row.is_jumping != 0.0
    car.jump_time = row.jump_time
    car.has_double_jumped = row.has_double_jumped != 0.0
    car.air_time_since_jump = row.air_time_since_jump
    car.has_flipped = row.has_flipped != 0.0
    car.is_flipping = row.is_flipping != 0.0
    car.flip_time = row.flip_time
    car.flip_torque = row.flip_torque
    car.is_autoflipping = row.is_autoflipping != 0.0
    car.autoflip_timer = row.autoflip_timer
    car.autoflip_direction = row.autoflip_direction
    return car
