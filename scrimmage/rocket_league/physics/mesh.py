"""The arena's collision mesh, from RLGym's files. The floor, the ceiling and the side walls are planes instead."""

from functools import cache
from typing import NamedTuple

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.physics.geometry import dot, length
from scrimmage.rocket_league.physics.rocketsim_library import meshes_folder

ROOF = 2048.0  # the ceiling's plane
NO_NEIGHBOUR = 10.0  # in place of an edge's angle

# No triangle is within these bounds of |x|, |y| and z, and of |x| + |y|.
OPEN_FIELD = (3712.0, 4800.0, 1420.0)
OPEN_CORNER = 7160.0

_FILES_UNIT = 50  # uu
_LEAST_BEND = 0.01  # a smaller angle counts as flat


class Mesh(NamedTuple):
    """Each array has a row for each triangle."""

    corners: Array  # [n, 3, 3], anticlockwise from inside the arena
    normals: Array  # [n, 3], into the arena
    offsets: Array  # [n]: the normal's product with any point of the triangle
    bends: Array  # [n, 3]: the angle to the neighbour beyond the edge that begins at each corner. A ridge's is above 0
    parts: Array  # [n]: the file that it is from


@cache
def arena_mesh() -> Mesh:
    files = sorted((meshes_folder() / "soccar").glob("*.cmf"))
    parts = [_part(np.fromfile(path, "<i4"), number) for number, path in enumerate(files)]
    return Mesh(*map(np.concatenate, zip(*parts, strict=True)))


def _part(words: Array, number: int) -> Mesh:
    """A file has the numbers of triangles and of vertices, each triangle's three indices, and then the vertices."""
    indices_end = 2 + 3 * words[0]
    vertices = words[indices_end:].view("<f4").reshape(-1, 3).astype(np.float64) * _FILES_UNIT
    corners = vertices[words[2:indices_end].reshape(-1, 3)]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= length(normals)[:, None]
    return Mesh(corners, normals, dot(normals, corners[:, 0]), _bends(corners, normals), np.full(len(corners), number))


def _bends(corners: Array, normals: Array) -> Array:
    """A triangle's neighbour has the same edge, the other way round."""
    starts = corners.reshape(-1, 3)
    ends = np.roll(corners, -1, axis=1).reshape(-1, 3)
    edges = list(zip(map(bytes, starts + 0.0), map(bytes, ends + 0.0), strict=True))  # the sum turns -0 into 0
    owners = {edge: index // 3 for index, edge in enumerate(edges)}
    neighbours = np.array([owners.get((end, start), -1) for start, end in edges])

    own = normals.repeat(3, axis=0)
    outward = np.cross(ends - starts, own)
    outward /= length(outward)[:, None]
    bends = np.arctan2(dot(normals[neighbours], outward), dot(normals[neighbours], own))
    bends[np.abs(bends) < _LEAST_BEND] = 0
    bends[neighbours < 0] = NO_NEIGHBOUR
    by_triangle: Array = bends.reshape(-1, 3)
    return by_triangle
