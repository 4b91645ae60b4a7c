"""Contacts between two cars' hitboxes. Here their edges are sharp, and there is no contact across a gap."""

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.kernels.bodies import Box, extent_along, lowest_corner, to_box
from scrimmage.rocket_league.physics.kernels.contacts import Material, Touch, add_contact
from scrimmage.rocket_league.physics.kernels.polygons import Polygon, append, cut, four_corners
from scrimmage.rocket_league.physics.kernels.structs import Scene
from scrimmage.rocket_league.physics.kernels.vectors import FAR, column, unit_axis

_FRICTION = 0.09
_RESTITUTION = 0.1
_EDGES_HANDICAP = 1.05  # a face holds steadier than two edges, so it wins a near tie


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
    face = _face_within(box, best % 3, wp.where(is_as_face, b, a), outward)
    sunk = _sunk_corners(face, outward * box.axes, box.half[best % 3], best % 3)
    for index in range(sunk.count):
        point = box.centre + box.axes * sunk.corners[index]
        its_depth = box.half[best % 3] - wp.dot(point - box.centre, outward)
        on_a = wp.where(is_as_face, point + outward * its_depth, point)
        add_contact(scene, first, second, Touch(on_a, normal, its_depth), material)


@wp.func
def _sunk_corners(face: Polygon, outward: vec3, height: float, axis: int) -> Polygon:
    """Those that are below this height: at most four, and the deepest among them."""
    sunk = Polygon()
    deepest = int(0)
    for index in range(face.count):
        if wp.dot(face.corners[index], outward) <= height:
            append(sunk, face.corners[index])
            if wp.dot(face.corners[index] - sunk.corners[deepest], outward) < 0.0:
                deepest = sunk.count - 1
    if sunk.count <= 4:
        return sunk
    return four_corners(sunk, deepest, unit_axis(axis) * wp.where(axis == 1, -1.0, 1.0))  # the way that Bullet turns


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
            polygon = cut(polygon, unit_axis(side // 2) * wp.where(side % 2 == 0, -1.0, 1.0), box.half[side // 2])
    return polygon
