"""Finds what is under a car's wheels. Each wheel is a ray, straight down from its mount."""

from typing import Any

import warp as wp
from warp import vec3, vec4

from scrimmage.rocket_league.physics.hitboxes import CAR_REACH
from scrimmage.rocket_league.physics.kernels.arena import PLANES, find_next, height_above, plane_normal, search_mesh
from scrimmage.rocket_league.physics.kernels.bodies import Box, are_within, box_of, is_in_play
from scrimmage.rocket_league.physics.kernels.convex_rays import ray_to_shape
from scrimmage.rocket_league.physics.kernels.structs import Scene, Stadium
from scrimmage.rocket_league.physics.kernels.triangles import ray_to_triangle

WHEELS = 4  # front right, front left, back right, back left
NOTHING = -1

ByWheel: Any = wp.types.matrix((WHEELS, 3), wp.float32)


@wp.struct
class Rays:
    origins: ByWheel
    direction: vec3
    lengths: vec4  # each is cut short at the nearest thing that it hits
    normals: ByWheel
    hits: wp.vec4i  # each one's body, or NOTHING


@wp.func
def cast(stadium: wp.ref[Stadium], scene: wp.ref[Scene], own: int, ball_radius: float, rays: wp.ref[Rays]) -> None:
    """Fill in what the rays of the car in slot `own` hit."""
    rays.hits = wp.vec4i(NOTHING)
    _cast_at_planes(rays, scene.world)
    _cast_at_mesh(stadium, rays, scene.world)
    if are_within(scene.bodies[own], scene.bodies[scene.ball], CAR_REACH + ball_radius):
        centre = Box(scene.bodies[scene.ball].position, wp.identity(3, float), vec3(), 0.0, 0.0)
        _cast_at_shape(rays, centre, ball_radius, scene.ball)
    for other in range(scene.ball):
        is_near = are_within(scene.bodies[own], scene.bodies[other], 2.0 * CAR_REACH)
        if is_near and other != own and is_in_play(scene.cars[other]):
            _cast_at_shape(rays, box_of(stadium, scene.cars[other], scene.bodies[other]), 0.0, other)


@wp.func
def _note_hit(rays: wp.ref[Rays], wheel: int, distance: float, normal: vec3, body: int) -> None:
    if distance > 0.0 and distance < rays.lengths[wheel]:
        rays.lengths[wheel] = distance
        rays.normals[wheel] = normal
        rays.hits[wheel] = body


@wp.func
def _cast_at_planes(rays: wp.ref[Rays], world: int) -> None:
    for plane in range(PLANES):
        approach = -wp.dot(plane_normal(plane), rays.direction)
        if approach > 0.0 and height_above(plane, rays.origins[0]) < 2.0 * CAR_REACH:
            for wheel in range(WHEELS):
                distance = height_above(plane, rays.origins[wheel]) / approach
                _note_hit(rays, wheel, distance, plane_normal(plane), world)


@wp.func
def _cast_at_mesh(stadium: wp.ref[Stadium], rays: wp.ref[Rays], world: int) -> None:
    low = rays.origins[0]
    high = rays.origins[0]
    for wheel in range(WHEELS):
        end = rays.origins[wheel] + rays.direction * rays.lengths[wheel]
        low = wp.min(low, wp.min(rays.origins[wheel], end))
        high = wp.max(high, wp.max(rays.origins[wheel], end))
    search = search_mesh(stadium, low, high)
    while find_next(stadium, search):
        triangle = stadium.triangles[search.triangle]
        normal = triangle.normal * -wp.sign(wp.dot(triangle.normal, rays.direction))
        for wheel in range(WHEELS):
            distance = ray_to_triangle(triangle, rays.origins[wheel], rays.direction, rays.lengths[wheel])
            _note_hit(rays, wheel, distance, normal, world)


@wp.func
def _cast_at_shape(rays: wp.ref[Rays], box: Box, radius: float, body: int) -> None:
    for wheel in range(int(WHEELS)):
        distance, normal = ray_to_shape(box, radius, rays.origins[wheel], rays.direction, rays.lengths[wheel])
        _note_hit(rays, wheel, distance, normal, body)
