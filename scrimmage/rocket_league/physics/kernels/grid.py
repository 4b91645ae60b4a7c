"""A grid over the arena, in which each cell has a small tree of only the triangles near it.

A search in it meets the same triangles in the same order as one in the whole tree, and visits about half as many nodes.
"""

import numpy as np

from scrimmage.core.state import Array

CELL = 256.0  # its side
CORNER = (-4352.0, -6144.0, -256.0)  # the grid's lowest
WIDEST_SEARCH = 200.0  # a cell serves the boxes up to this size whose low corners are in it

_SHAPE = (34, 48, 10)


def with_small_trees(nodes: Array) -> tuple[Array, Array]:
    """The nodes of the whole tree and then those of each cell's; and each cell's first node and end, [x, y, z, 2]."""
    count = len(nodes)
    cells, leaves = _cells_of_leaves(nodes)
    is_a_pair = cells[:-1] == cells[1:]
    forks = _common_ancestors(nodes["skip_to"], leaves[:-1][is_a_pair], leaves[1:][is_a_pair])
    keys = np.sort(np.concatenate([cells * count + leaves, (cells[1:][is_a_pair] * count + forks)[forks >= 0]]))

    small = nodes[keys % count]
    small["skip_to"] = count + np.searchsorted(keys, keys // count * count + small["skip_to"])
    firsts = count + np.searchsorted(keys, np.arange(np.prod(_SHAPE) + 1) * count)
    spans = np.stack([firsts[:-1], firsts[1:]], axis=1).reshape(*_SHAPE, 2)
    return np.concatenate([nodes, small]), spans.astype(np.int32)


def _cells_of_leaves(nodes: Array) -> tuple[Array, Array]:
    """Each cell's number, with each leaf that a search from it can meet. They are sorted by cell, and then by leaf."""
    leaves = np.flatnonzero(nodes["triangle"] >= 0)
    bounds = nodes["low"][leaves] - WIDEST_SEARCH - 1, nodes["high"][leaves] + 1  # 1 is for rounding
    low, high = (((bound - CORNER) // CELL).astype(int).clip(0, np.subtract(_SHAPE, 1)) for bound in bounds)
    sizes = high - low + 1
    counts = sizes.prod(axis=1)
    owners = np.arange(len(leaves)).repeat(counts)
    number = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]  # among its leaf's cells
    _, length, height = sizes[owners].T
    places = low[owners].T + np.array([number // (length * height), number // height % length, number % height])
    cells = np.ravel_multi_index(tuple(places), _SHAPE)
    order = cells.argsort(kind="stable")
    return cells[order], leaves[owners][order]


def _common_ancestors(skip_to: Array, earlier: Array, later: Array) -> Array:
    """The lowest node above both of two leaves, or -1 if they are in the trees of two parts."""
    parents = np.full(len(skip_to), -1)
    forks = np.flatnonzero(skip_to > np.arange(len(skip_to)) + 1)
    parents[forks + 1] = parents[skip_to[forks + 1]] = forks
    ancestors = earlier.copy()
    while (must_climb := (ancestors >= 0) & (skip_to[ancestors] <= later)).any():
        ancestors[must_climb] = parents[ancestors[must_climb]]
    return ancestors
