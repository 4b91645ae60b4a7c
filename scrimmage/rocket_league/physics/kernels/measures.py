"""Writes an arena's state into the arrays that the game reads. `columns.py` has their layout."""

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.geometry import FLIP_SECONDS, FLOOR_NORMAL, SECOND_JUMP_SECONDS
from scrimmage.rocket_league.physics.kernels.structs import Arena, Body, Car, Counts, PadTimers
from scrimmage.rocket_league.physics.kernels.vectors import column


@wp.struct
class WorldRow:
    ball_position: vec3
    ball_velocity: vec3
    ball_angular_velocity: vec3
    pad_timers: PadTimers


@wp.struct
class CarRow:
    position: vec3
    forward: vec3
    up: vec3
    velocity: vec3
    angular_velocity: vec3
    boost: float
    respawn_timer: float
    on_ground: float
    is_boosting: float
    is_supersonic: float
    is_holding_jump: float
    handbrake: float
    has_jumped: float
    is_jumping: float
    has_flipped: float
    is_flipping: float
    has_double_jumped: float
    can_flip: float
    air_time_since_jump: float
    has_flip: float
    present: float
    counts: Counts
    body_on_floor: float


@wp.func
def measure(
    arena: wp.ref[Arena],
    bodies: wp.array[Body],
    cars: wp.array[Car],
    world_row: wp.ref[WorldRow],
    car_rows: wp.array[CarRow],
) -> None:
    slots = cars.shape[0]
    world_row.ball_position = bodies[slots].position
    world_row.ball_velocity = bodies[slots].velocity
    world_row.ball_angular_velocity = bodies[slots].angular_velocity
    world_row.pad_timers = arena.pad_timers
    for slot in range(slots):
        car_rows[slot] = _measure_car(cars[slot], bodies[slot])


@wp.func
def _measure_car(car: wp.ref[Car], body: wp.ref[Body]) -> CarRow:
    row = CarRow()
    if not car.is_present:
        return row
    on_ground = wp.dot(car.wheels_with_contact, wp.vec4(1.0)) >= 3.0
    has_flip = not car.has_flipped and not car.has_double_jumped and car.air_time_since_jump < SECOND_JUMP_SECONDS
    row.position = body.position
    row.forward = column(body.axes, 0)
    row.up = column(body.axes, 2)
    row.velocity = body.velocity
    row.angular_velocity = body.angular_velocity
    row.boost = car.boost
    row.respawn_timer = car.respawn_timer
    row.on_ground = float(on_ground)
    row.is_boosting = float(car.boosting_time > 0.0)
    row.is_supersonic = float(car.supersonic_time > 0.0)
    row.is_holding_jump = float(car.is_holding_jump)
    row.handbrake = car.handbrake
    row.has_jumped = float(car.has_jumped)
    row.is_jumping = float(car.is_jumping)
    row.has_flipped = float(car.has_flipped)
    row.is_flipping = float(car.has_flipped and car.flip_time < FLIP_SECONDS)
    row.has_double_jumped = float(car.has_double_jumped)
    row.can_flip = float(has_flip and not on_ground and not car.is_holding_jump)
    row.air_time_since_jump = car.air_time_since_jump
    row.has_flip = float(has_flip)
    row.present = 1.0
    row.counts = car.counts
    row.body_on_floor = float(car.world_normal[2] > FLOOR_NORMAL)
    return row
