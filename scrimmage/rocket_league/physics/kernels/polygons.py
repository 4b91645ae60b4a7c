"""Flat, convex polygons of a few corners."""

from typing import Any

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.kernels.vectors import FAR, across

_MOST_CORNERS = 8  # of one rectangle within another

Corners: Any = wp.types.matrix((_MOST_CORNERS, 3), wp.float32)


@wp.struct
class Polygon:
    corners: Corners
    count: int


@wp.func
def cut(polygon: Polygon, direction: vec3, limit: float) -> Polygon:
    """The part of it that is less than `limit` along this direction."""
    kept = Polygon()
    for index in range(polygon.count):
        corner = polygon.corners[index]
        following = polygon.corners[(index + 1) % polygon.count]
        beyond = wp.dot(corner, direction) - limit
        following_beyond = wp.dot(following, direction) - limit
        if beyond < 0.0:
            append(kept, corner)
        if (beyond < 0.0) != (following_beyond < 0.0):
            append(kept, wp.lerp(corner, following, beyond / (beyond - following_beyond)))
    return kept


@wp.func
def append(polygon: wp.ref[Polygon], corner: vec3) -> None:
    if polygon.count < _MOST_CORNERS:
        polygon.corners[polygon.count] = corner
        polygon.count += 1


@wp.func
def four_corners(polygon: Polygon, first: int, axis: vec3) -> Polygon:
    """This corner, and those that are nearest to a quarter, a half and three quarters of a turn on, about the axis."""
    centre = _centroid(polygon, axis)
    direction = across(polygon.corners[first] - centre, axis)
    kept = Polygon()
    append(kept, polygon.corners[first])
    taken = int(1 << first)  # a bit for each corner
    for _ in range(int(3)):
        direction = wp.cross(axis, direction)
        best = int(0)
        highest = float(-FAR)
        for index in range(polygon.count):
            alignment = wp.dot(direction, wp.normalize(across(polygon.corners[index] - centre, axis)))
            if (taken >> index) & 1 == 0 and alignment > highest:
                best = index
                highest = alignment
        taken |= 1 << best
        append(kept, polygon.corners[best])
    return kept


@wp.func
def _centroid(polygon: Polygon, axis: vec3) -> vec3:
    """Of its area, as seen along the axis."""
    first = polygon.corners[0]
    moment = vec3()
    area = float(1.0e-9)
    for index in range(2, polygon.count):
        a = polygon.corners[index - 1] - first
        b = polygon.corners[index] - first
        triangle = wp.abs(wp.dot(wp.cross(a, b), axis))
        moment += (a + b) * (triangle / 3.0)
        area += triangle
    return first + moment / area
