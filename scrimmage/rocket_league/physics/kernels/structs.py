"""The data that the kernels work on."""

from typing import Any

import warp as wp
from warp import mat33, vec3, vec4

from scrimmage.rocket_league.physics.geometry import PADS, TICKS_PER_SECOND

DT = 1.0 / TICKS_PER_SECOND

PadTimers: Any = wp.types.vector(PADS, wp.float32)


@wp.struct
class Body:
    """A car, the ball, or the immovable world."""

    position: vec3
    velocity: vec3
    angular_velocity: vec3
    axes: mat33  # the columns are forward, right and up
    # The rest lasts one tick.
    inverse_mass: float
    inverse_inertia: mat33  # in the world's axes
    acceleration: vec3
    angular_acceleration: vec3
    kick: vec3  # a touch's or a bump's change of velocity, which comes after the move
    push: vec3  # a velocity that only undoes overlaps
    angular_push: vec3
    touches_mesh: bool
    is_demolished: bool  # in this very tick, in which it still takes part in its contacts
    last_velocity: vec3  # with which it was demolished
    last_angular_velocity: vec3


@wp.struct
class Wheels:
    """What the wheels will do in the next tick. They always lag one tick behind the controls."""

    steer_angle: float
    engine: float
    brake: float
    side_grip: vec4
    rolling_grip: vec4
    pushback: vec4  # the impulse of a spring that has bottomed out


@wp.struct
class Counts:
    """A car's events since its arena was set."""

    touches: float
    demolitions: float
    bumps: float
    big_pads: float
    small_pads: float
    touched_at: float  # the tick of the latest touch


@wp.struct
class Car:
    """All of a car but its body. `setups.CAR` explains the fields that it shares."""

    is_present: bool
    team: int
    hitbox: int
    boost: float
    respawn_timer: float
    wheels_with_contact: vec4
    on_ground: bool
    boosting_time: float
    supersonic_time: float
    handbrake: float
    is_holding_jump: bool
    has_jumped: bool
    is_jumping: bool
    jump_time: float
    has_double_jumped: bool
    air_time_since_jump: float
    has_flipped: bool
    is_flipping: bool
    flip_time: float
    flip_torque: vec3
    is_autoflipping: bool
    autoflip_timer: float
    autoflip_direction: float
    bump_timer: float
    bump_victim: int
    world_normal: vec3  # where its body touched the world in the last tick, or 0
    next_kick_tick: int  # from this tick on, a touch kicks the ball again
    is_on_pad: bool
    wheels: Wheels
    counts: Counts


@wp.struct
class Controls:
    throttle: float
    steer: float
    pitch: float
    yaw: float
    roll: float
    jump: float
    boost: float
    handbrake: float


@wp.struct
class Mutators:
    """The fields of `mutators.Physics`. Those up to `ball_max_speed` are factors of the standard game's values."""

    gravity: float
    boost_consumption: float
    boost_strength: float
    ball_size: float
    ball_weight: float
    ball_bounciness: float
    ball_max_speed: float
    respawn_seconds: float
    dodge_deadzone: float
    demolitions: int  # an index of `mutators.DEMOLITION_RULES`
    unlimited_flips: bool


@wp.struct
class Arena:
    """All of an arena but its bodies and cars."""

    mutators: Mutators
    pad_timers: PadTimers
    tick: int  # since it was set
    seed: int


@wp.struct
class Constraint:
    """One direction of a contact, in which the solver looks for the impulse that gives the target speed."""

    direction: vec3
    lever: vec3  # the first body's arm x the direction
    other_lever: vec3
    turn: vec3  # the angular velocity that a unit impulse gives the first body
    other_turn: vec3
    mass: float  # the impulse that changes the speed by 1
    target: float
    impulse: float


@wp.struct
class Contact:
    first: int  # the two bodies
    second: int
    point: vec3  # on the first
    normal: vec3  # toward the first
    depth: float  # below 0 if there is a gap
    friction: float
    restitution: float
    only_pushes: bool  # it undoes its overlap, and changes no velocity
    # The solver fills these in.
    bounce: Constraint
    slide: Constraint
    push: Constraint


@wp.struct
class Scene:
    """One arena's rows of the arrays. The bodies are those of the car slots, then the ball, then the world."""

    bodies: wp.array[Body]
    cars: wp.array[Car]
    contacts: wp.array[Contact]
    contact_count: int
    ball: int  # its index, which is also the number of car slots
    world: int


@wp.struct
class Hitbox:
    """A car's shape, in its own axes."""

    centre: vec3
    half: vec3
    rounding: float  # the radius of its edges
    skin: float  # a contact begins at this gap
    inverse_inertia: vec3
    front_mount: vec3  # of the right wheel
    back_mount: vec3
    front_reach: float  # from the mount to the ground, with a slack spring
    back_reach: float


@wp.struct
class Triangle:
    """A row of `mesh.Mesh`."""

    corners: mat33
    normal: vec3
    bends: vec3
    part: int


@wp.struct
class Node:
    """Of the tree of boxes around the triangles. The nodes are in depth-first order."""

    low: vec3
    high: vec3
    triangle: int  # -1 unless it is a leaf
    skip_to: int  # the first node that is not below it


@wp.struct
class Stadium:
    """What all arenas share, and nothing changes."""

    triangles: wp.array[Triangle]
    nodes: wp.array[Node]
    cells: wp.array3d[wp.vec2i]  # see `grid.py`
    hitboxes: wp.array[Hitbox]
    pads: wp.array[vec3]
    nearest_pad: wp.array2d[int]  # for each square of the floor
