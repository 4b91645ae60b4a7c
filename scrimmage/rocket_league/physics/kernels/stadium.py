"""Builds what all arenas share: the mesh with its tree, the hitboxes and the pads."""

from functools import cache
from typing import Any

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.physics import hitboxes
from scrimmage.rocket_league.physics.geometry import BACK_WALL, SIDE_WALL, length, pad_positions
from scrimmage.rocket_league.physics.kernels import tree
from scrimmage.rocket_league.physics.kernels.bodies import CAR_MASS
from scrimmage.rocket_league.physics.kernels.boost import PAD_SQUARE
from scrimmage.rocket_league.physics.kernels.grid import with_small_trees
from scrimmage.rocket_league.physics.kernels.structs import Hitbox, Node, Triangle
from scrimmage.rocket_league.physics.kernels.wheels import SPRING_TRAVEL
from scrimmage.rocket_league.physics.launching import dtype_of, run_kernel
from scrimmage.rocket_league.physics.mesh import Mesh, arena_mesh

_SKIN_SHARE = 0.02  # of a shape's radius


@cache
def stadium_arrays() -> tuple[Array, ...]:
    """The fields of `Stadium`, in its order. A struct is a row of int32."""
    mesh = arena_mesh()
    pads = _pads()
    triangles = _structs(Triangle, corners=mesh.corners, normal=mesh.normals, bends=mesh.bends, part=mesh.parts)
    nodes, cells = with_small_trees(_tree(mesh).view(dtype_of(Node))[:, 0])
    nodes = nodes[:, None].view(np.int32)
    return triangles, nodes, cells, _hitboxes(), pads.astype(np.float32), _nearest_pads(pads).astype(np.int32)


def _structs(struct: Any, **fields: Array) -> Array:
    """From an array for each field."""
    structs = np.zeros(len(next(iter(fields.values()))), dtype_of(struct))
    for name, values in fields.items():
        structs[name] = values.reshape(structs[name].shape)
    return structs[:, None].view(np.int32)


def _tree(mesh: Mesh) -> Array:
    """Always on the CPU, so that every device has the same tree."""
    count = len(mesh.parts)
    parts = int(mesh.parts[-1]) + 1
    part_starts = np.searchsorted(mesh.parts, np.arange(parts + 1)).astype(np.int32)
    boxes = _structs(Node, low=mesh.corners.min(axis=1), high=mesh.corners.max(axis=1), triangle=np.arange(count))
    nodes = np.zeros((2 * count - parts, boxes.shape[1]), np.int32)
    spans = np.zeros((len(nodes), 2), np.int32)
    run_kernel(tree.build_trees, parts, [part_starts], [boxes, spans, nodes])
    return nodes


def _hitboxes() -> Array:
    squares = hitboxes.HALVES**2
    inertia = CAR_MASS / 3 * (squares.sum(axis=1, keepdims=True) - squares)
    return _structs(
        Hitbox,
        centre=hitboxes.CENTRES,
        half=hitboxes.HALVES,
        rounding=hitboxes.ROUNDINGS,
        skin=_SKIN_SHARE * (length(hitboxes.CENTRES) + length(hitboxes.HALVES)),
        inverse_inertia=1 / inertia,
        front_mount=hitboxes.FRONT_WHEELS[:, :3],
        back_mount=hitboxes.BACK_WHEELS[:, :3],
        front_reach=hitboxes.FRONT_WHEELS[:, 3:].sum(axis=1) - SPRING_TRAVEL,
        back_reach=hitboxes.BACK_WHEELS[:, 3:].sum(axis=1) - SPRING_TRAVEL,
    )


def _pads() -> Array:
    """RLGym's list has one of them 2 uu too far out. Its twin at the other end is right."""
    listed = pad_positions()
    pads: Array = np.sign(listed) * np.minimum(np.abs(listed), np.abs(listed[::-1]))
    return pads


def _nearest_pads(pads: Array) -> Array:
    x = np.arange(-SIDE_WALL, SIDE_WALL, PAD_SQUARE) + PAD_SQUARE / 2
    y = np.arange(-BACK_WALL, BACK_WALL, PAD_SQUARE) + PAD_SQUARE / 2
    nearest: Array = np.hypot(x[:, None, None] - pads[:, 0], y[:, None] - pads[:, 1]).argmin(axis=2)
    return nearest
