"""One triangle of the arena's mesh: its nearest points, rays through it, and the normals at its edges."""

import warp as wp
from warp import mat33, vec3

from scrimmage.rocket_league.physics.kernels.structs import Triangle
from scrimmage.rocket_league.physics.kernels.vectors import FAR
from scrimmage.rocket_league.physics.mesh import NO_NEIGHBOUR

_EDGE_WIDTH = 5.0  # a contact this near to an edge counts as on it
_RAY_TOLERANCE = 1.0e-4  # of the triangle's area, so that no ray slips between two


@wp.func
def is_over(corners: mat33, normal: vec3, point: vec3, tolerance: float) -> bool:
    """Whether the point's foot on the triangle's plane is within the triangle."""
    a = corners[0] - point
    b = corners[1] - point
    c = corners[2] - point
    areas = vec3(wp.dot(wp.cross(a, b), normal), wp.dot(wp.cross(b, c), normal), wp.dot(wp.cross(c, a), normal))
    return wp.min(areas) >= -tolerance * (areas[0] + areas[1] + areas[2])


@wp.func
def nearest_on_edge(corners: mat33, edge: int, point: vec3) -> vec3:
    start = corners[edge]
    along = corners[(edge + 1) % 3] - start
    return start + along * wp.clamp(wp.dot(point - start, along) / wp.length_sq(along), 0.0, 1.0)


@wp.func
def nearest_on_triangle(triangle: wp.ref[Triangle], point: vec3) -> vec3:
    if is_over(triangle.corners, triangle.normal, point, 0.0):
        return point - triangle.normal * wp.dot(point - triangle.corners[0], triangle.normal)
    nearest = nearest_on_edge(triangle.corners, 0, point)
    for edge in range(1, 3):
        other = nearest_on_edge(triangle.corners, edge, point)
        if wp.length_sq(other - point) < wp.length_sq(nearest - point):
            nearest = other
    return nearest


@wp.func
def ray_to_triangle(triangle: wp.ref[Triangle], origin: vec3, direction: vec3, length: float) -> float:
    """How far along the ray it is, in units of `direction`. FAR unless that is within `length`."""
    distance = wp.dot(triangle.corners[0] - origin, triangle.normal) / wp.dot(direction, triangle.normal)
    is_in_reach = distance > 0.0 and distance < length
    if is_in_reach and is_over(triangle.corners, triangle.normal, origin + direction * distance, _RAY_TOLERANCE):
        return distance
    return FAR


@wp.func
def smoothed_normal(triangle: wp.ref[Triangle], point: vec3, normal: vec3) -> vec3:
    """The normal of a contact at this point of the triangle, so that nothing trips over an edge between two."""
    edge = int(-1)
    least = float(_EDGE_WIDTH)
    for each in range(3):
        distance = wp.length(nearest_on_edge(triangle.corners, each, point) - point)
        if triangle.bends[each] != NO_NEIGHBOUR and distance < least:
            edge = each
            least = distance
    if edge < 0:
        return normal

    bend = triangle.bends[edge]
    along = wp.normalize(triangle.corners[(edge + 1) % 3] - triangle.corners[edge])
    outward = wp.cross(along, triangle.normal)
    neighbours = triangle.normal * wp.cos(bend) + outward * wp.sin(bend)
    rise = wp.dot(normal, triangle.normal)
    if bend <= 0.0:
        return wp.where(rise > 0.0 and wp.dot(normal, neighbours) > 0.0, triangle.normal, normal)

    # At a ridge, it may lean as far as the neighbour's normal.
    lean = wp.dot(normal, outward)
    if wp.atan2(lean, rise) <= bend or (rise < 0.0 and wp.dot(normal, neighbours) < 0.0):
        return normal
    return along * wp.dot(normal, along) + neighbours * wp.sqrt(rise * rise + lean * lean)
