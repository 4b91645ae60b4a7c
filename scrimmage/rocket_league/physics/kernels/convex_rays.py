"""A ray against a hitbox or the ball, by van den Bergen's GJK ray cast.

An exact formula would be shorter. But the game finds a wheel's contact this way, and stops half a unit short of exact.
The normal is then often not the face's, and that decides how a car climbs onto another in a bump.
"""

from typing import Any

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.kernels.bodies import Box, to_box
from scrimmage.rocket_league.physics.kernels.triangles import is_over
from scrimmage.rocket_league.physics.kernels.vectors import FAR, signs

_TOLERANCE = 0.5
_MOST_ROUNDS = 32

Points: Any = wp.types.matrix((4, 3), wp.float32)


@wp.struct
class Simplex:
    """Up to four points, each of them a point of the ray less a point of the shape."""

    points: Points
    count: int


@wp.func
def ray_to_shape(box: Box, radius: float, origin: vec3, direction: vec3, length: float) -> tuple[float, vec3]:
    """The distance, or FAR, and the normal. The shape is all points within `radius` of the box."""
    start = to_box(box, origin)
    heading = direction * box.axes
    distance = float(0.0)
    normal = vec3()
    simplex = Simplex()
    gap = start - _farthest(box.half, radius, heading)  # from the shape to the ray's tip, as far as it is known
    for _ in range(int(_MOST_ROUNDS)):
        point = start + heading * distance - _farthest(box.half, radius, gap)
        if wp.dot(gap, point) > 0.0:  # a plane parts the tip from the shape, so the tip moves on to that plane
            distance -= wp.dot(gap, point) / wp.dot(gap, heading)
            normal = gap
            if wp.dot(gap, heading) >= 0.0 or distance > length:
                return FAR, vec3()
        if not _has(simplex, point):
            gap = _take_in(simplex, point)
        if wp.length_sq(gap) <= _TOLERANCE * _TOLERANCE:
            break
    return distance, box.axes * wp.normalize(normal)


@wp.func
def _farthest(half: vec3, radius: float, direction: vec3) -> vec3:
    return wp.cw_mul(signs(direction), half) + wp.normalize(direction) * radius


@wp.func
def _has(simplex: wp.ref[Simplex], point: vec3) -> bool:
    for index in range(simplex.count):
        if wp.length_sq(simplex.points[index] - point) <= _TOLERANCE * _TOLERANCE:
            return True
    return False


@wp.func
def _take_in(simplex: wp.ref[Simplex], point: vec3) -> vec3:
    """Add the point, keep only the corner, edge or face that is nearest to the origin, and return its nearest point."""
    whole = simplex
    whole.points[whole.count] = point
    whole.count += 1
    if whole.count == 4 and _holds_the_origin(whole.points):
        return vec3()
    nearest = vec3(FAR)
    for members in range(1, wp.min(1 << whole.count, 15)):  # a bit for each point; never all four
        part = Simplex()
        for index in range(whole.count):
            if (members >> index) & 1 == 1:
                part.points[part.count] = whole.points[index]
                part.count += 1
        foot = _foot_of_the_origin(part)
        if wp.length_sq(foot) < wp.length_sq(nearest):
            nearest = foot
            simplex = part
    return nearest


@wp.func
def _foot_of_the_origin(simplex: Simplex) -> vec3:
    """On a corner, an edge or a face. FAR if it falls outside."""
    a = simplex.points[0]
    b = simplex.points[1]
    c = simplex.points[2]
    if simplex.count == 1:
        return a
    if simplex.count == 2:
        share = wp.dot(a, a - b) / wp.length_sq(a - b)
        return wp.where(share > 0.0 and share < 1.0, wp.lerp(a, b, share), vec3(FAR))
    normal = wp.normalize(wp.cross(b - a, c - a))
    is_within = wp.length_sq(normal) > 0.0 and is_over(wp.matrix_from_rows(a, b, c), normal, vec3(), 0.0)
    return wp.where(is_within, normal * wp.dot(a, normal), vec3(FAR))


@wp.func
def _holds_the_origin(points: Points) -> bool:
    """Then the four tetrahedra between the origin and the faces all turn the same way."""
    first = wp.cross(points[0], points[1])
    second = wp.cross(points[2], points[3])
    volumes = wp.vec4(
        wp.dot(points[1], second), -wp.dot(points[0], second), wp.dot(points[3], first), -wp.dot(points[2], first)
    )
    return wp.min(volumes) >= 0.0 or wp.max(volumes) <= 0.0
