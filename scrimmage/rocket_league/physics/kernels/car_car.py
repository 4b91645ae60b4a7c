"""Contacts between two cars' hitboxes. Here their edges are sharp, and there is no contact across a gap."""

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.kernels.bodies import Box, extent_along, lowest_corner, to_box
from scrimmage.rocket_league.physics.kernels.contacts import Material, Touch, add_contact
from scrimmage.rocket_league.physics.kernels.structs import Scene
from scrimmage.rocket_league.physics.kernels.vectors import FAR, column, unit_axis

_FRICTION = 0.09
_RESTITUTION = 0.1
_EDGES_HANDICAP = 1.05  # a face holds steadier than two edges, so it wins a near tie
_MOST_CORNERS = 8  # of one rectangle within another

Corners = wp.types.matrix((_MOST_CORNERS, 3), wp.float32)


@wp.struct
class Polygon:
    corners: Corners
    count: int


@wp.func
def car_meets_car(scene: wp.ref[Scene], first: int, second: int, a: Box, b: Box) -> None:
    """The separating axis test. Axes 0 to 2 are of a's faces, 3 to 5 of b's, and the rest are across two edges."""
    best = int(0)
    depth = float(FAR)
    normal = vec3()
    for index in range(int(15)):
        axis = column(wp.where(index < 3, a.axes, b.axes), index % 3)
        if index >= 6:
            axis = wp.cross(column(a.axes, index // 3 - 2), axis)
        if wp.length_sq(axis) > 1.0e-6:
            axis = wp.normalize(axis)
            offset = wp.dot(axis, a.centre - b.centre)
            overlap = extent_along(a, axis) + extent_along(b, axis) - wp.abs(offset)
            if not overlap >= 0.0:
                return
            if overlap * wp.where(index < 6, 1.0, _EDGES_HANDICAP) < depth:
                best = index
                depth = overlap
                normal = axis * wp.sign(offset)

    material = Material(_FRICTION, _RESTITUTION, False)
    if best >= 6:
        on_b = _crossing_of_edges(a, b, column(a.axes, best // 3 - 2), column(b.axes, best % 3), normal)
        add_contact(scene, first, second, Touch(on_b - normal * depth, normal, depth), material)
        return

    # The contacts are the corners of the part of the other car's face that is sunk into this face.
    is_as_face = best < 3
    box = wp.where(is_as_face, a, b)
    outward = wp.where(is_as_face, -normal, normal)
    polygon = _face_within(box, best % 3, wp.where(is_as_face, b, a), outward)
    for index in range(polygon.count):
        point = box.centre + box.axes * polygon.corners[index]
        sunk = box.half[best % 3] - wp.dot(point - box.centre, outward)
        if sunk >= 0.0:
            on_a = wp.where(is_as_face, point + outward * sunk, point)
            add_contact(scene, first, second, Touch(on_a, normal, sunk), material)


@wp.func
def _crossing_of_edges(a: Box, b: Box, along_a: vec3, along_b: vec3, normal: vec3) -> vec3:
    """The point of b's edge that is nearest to a's."""
    on_b = lowest_corner(b, -normal)
    between = lowest_corner(a, normal) - on_b
    cosine = wp.dot(along_a, along_b)
    distance = (wp.dot(along_b, between) - cosine * wp.dot(along_a, between)) / wp.max(1.0 - cosine * cosine, 1.0e-4)
    return on_b + along_b * distance


@wp.func
def _face_within(box: Box, axis: int, other: Box, outward: vec3) -> Polygon:
    """The face of `other` that looks at this face of the box, cut to the box's outline. It is in the box's axes."""
    facing = outward * other.axes
    its_axis = int(wp.argmax(wp.abs(facing)))
    middle = unit_axis(its_axis) * -wp.sign(facing[its_axis])
    polygon = Polygon()
    polygon.count = 4
    for index in range(4):
        corner = middle + unit_axis(wp.where(its_axis == 0, 1, 0)) * wp.where(index < 2, -1.0, 1.0)
        corner += unit_axis(wp.where(its_axis == 2, 1, 2)) * wp.where(index % 3 == 0, -1.0, 1.0)
        polygon.corners[index] = to_box(box, other.centre + other.axes * wp.cw_mul(corner, other.half))
    for side in range(int(6)):
        if side // 2 != axis:
            polygon = _cut(polygon, unit_axis(side // 2) * wp.where(side % 2 == 0, -1.0, 1.0), box.half[side // 2])
    return polygon


@wp.func
def _cut(polygon: Polygon, direction: vec3, limit: float) -> Polygon:
    """The part of it that is less than `limit` along this direction."""
    kept = Polygon()
    for index in range(polygon.count):
        corner = polygon.corners[index]
        following = polygon.corners[(index + 1) % polygon.count]
        beyond = wp.dot(corner, direction) - limit
        following_beyond = wp.dot(following, direction) - limit
        if beyond < 0.0:
            _append(kept, corner)
        if (beyond < 0.0) != (following_beyond < 0.0):
            _append(kept, wp.lerp(corner, following, beyond / (beyond - following_beyond)))
    return kept


@wp.func
def _append(polygon: wp.ref[Polygon], corner: vec3) -> None:
    if polygon.count < _MOST_CORNERS:
        polygon.corners[polygon.count] = corner
        polygon.count += 1
