"""Contacts between a car's hitbox and the arena: one for each plane and each triangle that it meets."""

import warp as wp
from warp import mat33, vec3

from scrimmage.rocket_league.physics.kernels.arena import PLANES, find_next, height_above, plane_normal, search_mesh
from scrimmage.rocket_league.physics.kernels.bodies import Box, bounds_of, extent_along, lowest_corner, to_box
from scrimmage.rocket_league.physics.kernels.contacts import Manifold, Material, Touch, add_contact, add_mesh_contact
from scrimmage.rocket_league.physics.kernels.structs import Scene, Stadium, Triangle
from scrimmage.rocket_league.physics.kernels.triangles import is_over, smoothed_normal
from scrimmage.rocket_league.physics.kernels.vectors import FAR, clamp_to_box, signs, unit_axis

_FRICTION = 0.3
_RESTITUTION = 0.3
_LEAST_GAP = 0.05  # across a smaller one, two nearest points give no exact direction


@wp.struct
class Gap:
    normal: vec3
    size: float


@wp.func
def car_meets_world(stadium: wp.ref[Stadium], scene: wp.ref[Scene], slot: int, box: Box) -> None:
    material = Material(_FRICTION, _RESTITUTION, False)
    manifold = Manifold(-1, 0)
    low, high = bounds_of(box)
    search = search_mesh(stadium, low, high)
    while find_next(stadium, search):
        triangle = stadium.triangles[search.triangle]
        height = wp.abs(wp.dot(box.centre - triangle.corners[0], triangle.normal))
        if height < extent_along(box, triangle.normal) + box.skin:
            touch = _box_to_triangle(box, triangle)
            if touch.depth > -box.skin:
                scene.cars[slot].world_normal = touch.normal
                touch.normal = smoothed_normal(triangle, touch.point + touch.normal * touch.depth, touch.normal)
                add_mesh_contact(scene, manifold, triangle.part, slot, touch, material)
    for plane in range(PLANES):
        normal = plane_normal(plane)
        depth = -wp.min(height_above(plane, low), height_above(plane, high))
        if depth > -box.skin:
            scene.cars[slot].world_normal = normal
            add_contact(scene, slot, scene.world, Touch(lowest_corner(box, normal), normal, depth), material)


@wp.func
def _box_to_triangle(box: Box, triangle: wp.ref[Triangle]) -> Touch:
    """Its deepest or nearest point. The hitbox is all points within `rounding` of a core, which has sharp edges."""
    core = box.half - vec3(box.rounding)
    corners = wp.matrix_from_rows(
        to_box(box, triangle.corners[0]), to_box(box, triangle.corners[1]), to_box(box, triangle.corners[2])
    )
    face_normal = triangle.normal * box.axes
    normal, gap = _widest_gap(core, corners, face_normal)
    if gap > box.rounding + box.skin:
        return Touch(vec3(), vec3(), -FAR)

    # Where they overlap, the deepest points are those that are nearest once the two are drawn apart.
    apart = normal * wp.max(_LEAST_GAP - gap, 0.0)
    on_core, on_triangle = _nearest_points(core, corners - wp.matrix_from_rows(apart, apart, apart), face_normal)
    if gap > _LEAST_GAP:
        gap = wp.length(on_core - on_triangle)
        normal = (on_core - on_triangle) / gap
    return Touch(box.centre + box.axes * (on_core - normal * box.rounding), box.axes * normal, box.rounding - gap)


@wp.func
def _widest_gap(half: vec3, corners: mat33, face_normal: vec3) -> tuple[vec3, float]:
    """The separating axis test, for a box about the origin. The axis points to the box, and an overlap is below 0."""
    widest = _gap_along(half, corners, face_normal)
    for index in range(3):
        widest = _wider(widest, _gap_along(half, corners, unit_axis(index)))
        for edge in range(3):
            axis = wp.cross(unit_axis(index), corners[(edge + 1) % 3] - corners[edge])
            if wp.length_sq(axis) > 1.0e-4:
                widest = _wider(widest, _gap_along(half, corners, wp.normalize(axis)))
    return widest.normal, widest.size


@wp.func
def _gap_along(half: vec3, corners: mat33, axis: vec3) -> Gap:
    heights = corners * axis
    below = -wp.max(heights)
    above = wp.min(heights)
    return Gap(wp.where(below > above, axis, -axis), wp.max(below, above) - wp.dot(wp.abs(axis), half))


@wp.func
def _wider(gap: Gap, other: Gap) -> Gap:
    return wp.where(other.size > gap.size, other, gap)


@wp.func
def _nearest_points(half: vec3, corners: mat33, face_normal: vec3) -> tuple[vec3, vec3]:
    """On a box about the origin, and on a triangle that is apart from it."""
    toward_box = face_normal * -wp.sign(wp.dot(corners[0], face_normal))
    corner = -wp.cw_mul(signs(toward_box), half)
    height = wp.dot(corner - corners[0], toward_box)
    if height > 0.0 and is_over(corners, face_normal, corner, 0.0):
        return corner, corner - toward_box * height

    nearest = vec3(FAR)
    for edge in range(3):
        point = _nearest_on_segment(half, corners[edge], corners[(edge + 1) % 3] - corners[edge])
        if wp.length_sq(_outside(half, point)) < wp.length_sq(_outside(half, nearest)):
            nearest = point
    return clamp_to_box(nearest, half), nearest


@wp.func
def _nearest_on_segment(half: vec3, start: vec3, along: vec3) -> vec3:
    """To a box about the origin.

    The slope of the squared distance rises along the segment, in straight pieces that bend at the planes of the box's
    faces. So find the piece in which it passes 0.
    """
    before = float(0.0)
    after = float(1.0)
    slope_before = wp.dot(_outside(half, start), along)
    slope_after = wp.dot(_outside(half, start + along), along)
    if slope_before >= 0.0:
        return start
    if slope_after <= 0.0:
        return start + along
    for face in range(6):
        axis = face // 2
        bend = (wp.where(face % 2 == 0, half[axis], -half[axis]) - start[axis]) / along[axis]
        if bend > before and bend < after:
            slope = wp.dot(_outside(half, start + along * bend), along)
            if slope < 0.0:
                before = bend
                slope_before = slope
            else:
                after = bend
                slope_after = slope
    return start + along * wp.lerp(before, after, slope_before / (slope_before - slope_after))


@wp.func
def _outside(half: vec3, point: vec3) -> vec3:
    """From the box to the point."""
    return point - clamp_to_box(point, half)
