"""The field's measures, in RLGym's units, and arithmetic on vectors, [..., 3], which are numpy's or torch's."""

from functools import cache

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.arrays import AnyArray, namespace_of
from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim

TICKS_PER_SECOND = 120
GRAVITY = 650.0

SIDE_WALL = 4096.0
BACK_WALL = 5120.0
BACK_OF_NET = 6000.0
CEILING = 2044.0
CORNER = 8064.0  # |x| + |y| along the corner walls
RAMP_HEIGHT = 256.0  # where the curve from the floor meets the wall
GOAL_LINE = 5215.5  # how far along y the standard ball's centre must be, for all of the ball to be over the line
GOAL_HEIGHT = 642.775
GOAL_POST = 892.755  # along x
PADS = 34
MOST_CARS_A_TEAM = 4
COLOURS = ("blue", "orange")  # by team

BALL_RADIUS = 91.25
BALL_RESTING_HEIGHT = 93.15
BALL_MAX_SPEED = 6000.0
CAR_RESTING_HEIGHT = 17.0
CAR_MAX_SPEED = 2300.0
CAR_MAX_SPIN = 5.5
FLIP_SECONDS = 0.65
FLOOR_NORMAL = 0.9  # a surface counts as floor if the z of its normal is above this
SECOND_JUMP_SECONDS = 1.25  # how long after its first jump a car may jump again, or flip


@cache
def pad_positions() -> Array:
    """[34, 3], in the order of `pad_timers`."""
    load_rocketsim()
    from rlgym.rocket_league.common_values import BOOST_LOCATIONS

    return np.array(BOOST_LOCATIONS, np.float32)


@cache
def is_big_pad() -> Array:
    """[34]. RLGym lists the big pads a little higher."""
    return pad_positions()[:, 2] > 71


@cache
def pad_mirror() -> Array:
    """[34]: for each pad, the one on the other side of the field's long axis."""
    images = pad_positions() * [-1, 1, 1]
    nearest: Array = length(images[:, None] - pad_positions()).argmin(axis=1)
    return nearest


def recharge_seconds() -> Array:
    """[34]: how long each pad is away after a pickup."""
    return np.where(is_big_pad(), 10.0, 4.0)


def dot(first: AnyArray, second: AnyArray) -> AnyArray:
    if isinstance(first, np.ndarray):
        return np.einsum("...i,...i->...", first, second)
    return (first * second).sum(axis=-1)  # torch's einsum is a product of tiny matrices, which is slow on a GPU


def cross(first: AnyArray, second: AnyArray) -> AnyArray:
    """The cross product of two arrays with the same shape."""
    return namespace_of(first).linalg.cross(first, second)


def length(vectors: AnyArray) -> AnyArray:
    if isinstance(vectors, np.ndarray):
        return np.sqrt(dot(vectors, vectors))
    return vectors.norm(dim=-1)


def unit(vectors: AnyArray) -> AnyArray:
    """The vectors scaled to length 1. A zero vector stays zero."""
    return vectors / (length(vectors)[..., None] + 1e-6)


def cosine(first: AnyArray, second: AnyArray) -> AnyArray:
    """The cosine of the angle between the vectors."""
    return dot(unit(first), unit(second))


def in_frame(vectors: AnyArray, axes: AnyArray) -> AnyArray:
    """`vectors @ axes`, for [..., n, 3] and [..., 3, 3]."""
    if isinstance(vectors, np.ndarray):
        return vectors @ axes
    # On a GPU, a product of tiny matrices is slow, and may be rounded to TF32.
    x, y, z = vectors[..., None].unbind(-2)
    along_x, along_y, along_z = axes[..., None, :].unbind(-3)
    return (x * along_x).addcmul_(y, along_y).addcmul_(z, along_z)


def angles_of(forward: Array, up: Array) -> Array:
    """Pitch, yaw and roll, from a car's nose and roof."""
    right = np.cross(up, forward)
    pitch = np.arctan2(forward[..., 2], np.hypot(forward[..., 0], forward[..., 1]))
    yaw = np.arctan2(forward[..., 1], forward[..., 0])
    roll = np.arctan2(-right[..., 2], up[..., 2])
    return np.stack([pitch, yaw, roll], axis=-1)
