"""Small functions of numbers, vectors and rotations."""

from typing import Any

import numpy as np
import warp as wp
from warp import mat33, vec3

FAR = 1.0e9
UP = vec3(0.0, 0.0, 1.0)


def curve(*points: tuple[float, float]) -> Any:
    """A function that joins these (x, y) points by straight lines, and is level before and after them."""
    x, y = np.transpose(points)
    segments = len(points) - 1
    knots = wp.types.vector(len(points), wp.float32)(*x)
    slopes = wp.types.vector(segments, wp.float32)(*(np.diff(y) / np.diff(x)))
    first = float(y[0])

    @wp.func
    def value_at(place: float) -> float:
        value = float(first)
        for segment in range(segments):
            value += slopes[segment] * (wp.clamp(place, knots[segment], knots[segment + 1]) - knots[segment])
        return value

    return value_at


@wp.func
def column(axes: mat33, index: int) -> vec3:
    return vec3(axes[0, index], axes[1, index], axes[2, index])


@wp.func
def unit_axis(index: int) -> vec3:
    axis = vec3()
    axis[index] = 1.0
    return axis


@wp.func
def signs(vector: vec3) -> vec3:
    """Each is 1 or -1, and never 0."""
    return vec3(wp.sign(vector[0]), wp.sign(vector[1]), wp.sign(vector[2]))


@wp.func
def index_within(place: float, count: int) -> int:
    """Rounded down, and kept from 0 to count - 1."""
    if place >= 0.0:  # which NaN is not
        return int(wp.min(place, float(count - 1)))
    return 0


@wp.func
def limited(vector: vec3, most: float) -> vec3:
    """No longer than `most`."""
    if wp.length_sq(vector) > most * most:
        return wp.normalize(vector) * most
    return vector


@wp.func
def across(vector: vec3, axis: vec3) -> vec3:
    """Without its part along the axis."""
    return vector - axis * wp.dot(vector, axis)


@wp.func
def clamp_to_box(point: vec3, half: vec3) -> vec3:
    """The nearest point of a box about the origin."""
    return wp.max(wp.min(point, half), -half)


@wp.func
def boxes_overlap(low: vec3, high: vec3, other_low: vec3, other_high: vec3) -> bool:
    """Of two boxes along the axes, each given by two corners."""
    return wp.max(wp.max(low - other_high, other_low - high)) <= 0.0


@wp.func
def rotated(axes: mat33, rotation: vec3) -> mat33:
    """Turned about `rotation` by its length, which is a small angle."""
    # The series of tan(a / 2) / a costs less than a sine and a cosine, and gives the same bits on every system.
    squared = wp.length_sq(rotation)
    half = rotation * (0.5 + squared * (1.0 / 24.0 + squared * (1.0 / 240.0)))
    turned = wp.quat_to_matrix(wp.normalize(wp.quat(half[0], half[1], half[2], 1.0))) * axes
    # Rounding would else skew the axes, tick by tick.
    forward = wp.normalize(column(turned, 0))
    up = wp.normalize(wp.cross(forward, column(turned, 1)))
    return wp.matrix_from_cols(forward, wp.cross(up, forward), up)
