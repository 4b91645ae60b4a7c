"""The ball: its flight, its bounces off the arena, and the cars' touches."""

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.geometry import BALL_MAX_SPEED, BALL_RADIUS, GRAVITY
from scrimmage.rocket_league.physics.kernels.arena import (
    PLANES,
    find_next,
    height_above,
    keep_inside,
    plane_normal,
    search_mesh,
)
from scrimmage.rocket_league.physics.kernels.bodies import BALL_MASS, Box, begin_tick, move, to_box
from scrimmage.rocket_league.physics.kernels.contacts import Manifold, Material, Touch, add_contact, add_mesh_contact
from scrimmage.rocket_league.physics.kernels.structs import DT, Arena, Body, Car, Mutators, Scene, Stadium
from scrimmage.rocket_league.physics.kernels.triangles import nearest_on_triangle, smoothed_normal
from scrimmage.rocket_league.physics.kernels.vectors import clamp_to_box, column, curve, limited, unit_axis

_DRAG = 0.97**DT  # what a tick leaves of its velocity
_MAX_SPIN = 6.0

_WORLD_FRICTION = 0.35
_WORLD_RESTITUTION = 0.6
_LEAST_WORLD_RESTITUTION = 0.3  # the arena's own
_CAR_FRICTION = 2.0

# The game adds a kick of its own to each touch.
_KICK_SCALE = vec3(1.0, 1.0, 0.35)  # of its direction
_KICK_TURN_FROM_THE_NOSE = 0.35
_KICK_MAX_SPEED = 4600.0
_kick_by_speed = curve((500, 0.65), (2300, 0.55), (4600, 0.3))


@wp.func
def ball_radius(mutators: wp.ref[Mutators]) -> float:
    return BALL_RADIUS * mutators.ball_size


@wp.func
def _skin(radius: float) -> float:
    """A contact begins at this gap."""
    return 0.02 * (radius + 4.0)


@wp.func
def is_asleep(ball: wp.ref[Body]) -> bool:
    """As at a kickoff. It then neither falls nor meets the floor."""
    return wp.length_sq(ball.velocity) + wp.length_sq(ball.angular_velocity) == 0.0


@wp.func
def begin_balls_tick(ball: wp.ref[Body], mutators: wp.ref[Mutators]) -> None:
    mass = BALL_MASS * mutators.ball_weight
    inertia = 0.4 * mass * ball_radius(mutators) * ball_radius(mutators)
    gravity = wp.where(is_asleep(ball), 0.0, GRAVITY * mutators.gravity)
    begin_tick(ball, mass, wp.diag(vec3(1.0 / inertia)), gravity)


@wp.func
def drag(ball: wp.ref[Body]) -> None:
    ball.velocity *= _DRAG


@wp.func
def end_balls_tick(stadium: wp.ref[Stadium], ball: wp.ref[Body], mutators: wp.ref[Mutators]) -> None:
    start = ball.position
    move(ball)
    keep_inside(stadium, ball, start, ball.position, ball_radius(mutators))
    ball.velocity = limited(ball.velocity + ball.kick, BALL_MAX_SPEED * mutators.ball_max_speed)
    ball.angular_velocity = limited(ball.angular_velocity, _MAX_SPIN)


@wp.func
def ball_meets_world(stadium: wp.ref[Stadium], scene: wp.ref[Scene], mutators: wp.ref[Mutators]) -> None:
    """Each surface pushes it out. But it bounces only once, off the mean of their normals."""
    centre = scene.bodies[scene.ball].position
    radius = ball_radius(mutators)
    reach = radius + _skin(radius)
    pushing = Material(0.0, 0.0, True)
    start = scene.contact_count

    manifold = Manifold(-1, 0)
    search = search_mesh(stadium, centre - vec3(reach), centre + vec3(reach))
    while find_next(stadium, search):
        triangle = stadium.triangles[search.triangle]
        if wp.abs(wp.dot(centre - triangle.corners[0], triangle.normal)) < reach:
            nearest = nearest_on_triangle(triangle, centre)
            distance = wp.length(centre - nearest)
            if distance < reach:
                away = wp.where(distance > 0.0, wp.normalize(centre - nearest), triangle.normal)
                touch = Touch(centre - away * radius, smoothed_normal(triangle, nearest, away), radius - distance)
                add_mesh_contact(scene, manifold, triangle.part, scene.ball, touch, pushing)
    for plane in range(PLANES):
        height = height_above(plane, centre)
        if height < reach:
            touch = Touch(centre - plane_normal(plane) * radius, plane_normal(plane), radius - height)
            add_contact(scene, scene.ball, scene.world, touch, pushing)

    if scene.contact_count > start:
        normal = vec3()
        for index in range(start, scene.contact_count):
            normal += scene.contacts[index].normal
        normal /= float(scene.contact_count - start)  # RocketSim leaves it shorter than 1
        restitution = wp.max(_WORLD_RESTITUTION * mutators.ball_bounciness, _LEAST_WORLD_RESTITUTION)
        bouncing = Material(_WORLD_FRICTION, restitution, False)
        add_contact(scene, scene.ball, scene.world, Touch(centre - normal * radius, normal, 0.0), bouncing)


@wp.func
def ball_meets_car(scene: wp.ref[Scene], arena: wp.ref[Arena], slot: int, box: Box) -> None:
    centre = scene.bodies[scene.ball].position
    radius = ball_radius(arena.mutators)
    core = box.half - vec3(box.rounding)  # the hitbox is all points within `rounding` of this
    inside = to_box(box, centre)
    away = inside - clamp_to_box(inside, core)
    distance = wp.length(away)
    if not distance < radius + box.rounding + wp.min(_skin(radius), box.skin):
        return
    if distance == 0.0:  # the centre is in the hitbox, and leaves by the nearest face
        face = int(wp.argmax(wp.abs(inside) - core))
        away = unit_axis(face) * wp.sign(inside[face])
        distance = wp.abs(inside[face]) - core[face]
    normal = box.axes * wp.normalize(away)
    touch = Touch(centre - normal * radius, normal, radius + box.rounding - distance)
    add_contact(scene, scene.ball, slot, touch, Material(_CAR_FRICTION, 0.0, False))
    _touch(scene.bodies[scene.ball], scene.cars[slot], scene.bodies[slot], arena.tick)


@wp.func
def _touch(ball: wp.ref[Body], car: wp.ref[Car], body: wp.ref[Body], tick: int) -> None:
    car.counts.touches += 1.0
    car.counts.touched_at = float(tick + 1)
    if tick < car.next_kick_tick:
        return
    car.next_kick_tick = tick + 2
    forward = column(body.axes, 0)
    direction = wp.normalize(wp.cw_mul(ball.position - body.position, _KICK_SCALE))
    direction = wp.normalize(direction - forward * (_KICK_TURN_FROM_THE_NOSE * wp.dot(direction, forward)))
    speed = wp.min(wp.length(ball.velocity - body.velocity), _KICK_MAX_SPEED)
    ball.kick += direction * (speed * _kick_by_speed(speed))
