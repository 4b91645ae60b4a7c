"""Builds the tree of boxes around the mesh's triangles.

A body keeps only four contacts with each part of the mesh, and which four depends on the order in which it meets the
triangles. So the tree splits as Bullet's does: at the mean of the centres, along the axis on which they vary most.
"""

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.kernels.structs import Node
from scrimmage.rocket_league.physics.kernels.vectors import FAR

wp.set_module_options({"enable_backward": False})


@wp.kernel
def build_trees(
    part_starts: wp.array[int],  # each part's first triangle, and then the number of all
    leaves: wp.array[Node],  # one for each triangle. They are put in the tree's order
    spans: wp.array[wp.vec2i],  # room for each node's first leaf and the one after its last
    nodes: wp.array[Node],
) -> None:
    """One tree for each part, one after the other. A tree of n leaves has 2n - 1 nodes."""
    part = wp.tid()
    root = 2 * part_starts[part] - part
    spans[root] = wp.vec2i(part_starts[part], part_starts[part + 1])
    for index in range(root, 2 * part_starts[part + 1] - part - 1):
        start = spans[index][0]
        end = spans[index][1]
        node = Node(vec3(FAR), vec3(-FAR), leaves[start].triangle, index + 2 * (end - start) - 1)
        for leaf in range(start, end):
            node.low = wp.min(node.low, leaves[leaf].low)
            node.high = wp.max(node.high, leaves[leaf].high)
        if end - start > 1:
            node.triangle = -1
            middle = _split(leaves, start, end)
            spans[index + 1] = wp.vec2i(start, middle)
            spans[index + 2 * (middle - start)] = wp.vec2i(middle, end)
        nodes[index] = node


@wp.func
def _centre(leaf: Node) -> vec3:
    return 0.5 * (leaf.low + leaf.high)


@wp.func
def _split(leaves: wp.array[Node], start: int, end: int) -> int:
    """Bring the leaves above the mean to the front, and return where the second half begins."""
    count = end - start
    mean = vec3()
    for leaf in range(start, end):
        mean += _centre(leaves[leaf])
    mean /= float(count)
    spread = vec3()
    for leaf in range(start, end):
        spread += wp.cw_mul(_centre(leaves[leaf]) - mean, _centre(leaves[leaf]) - mean)
    axis = int(wp.argmax(spread))

    middle = int(start)
    for leaf in range(start, end):
        moved = leaves[leaf]
        if _centre(moved)[axis] > mean[axis]:
            leaves[leaf] = leaves[middle]
            leaves[middle] = moved
            middle += 1
    is_lopsided = middle <= start + count // 3 or middle >= end - 1 - count // 3
    return wp.where(is_lopsided, start + count // 2, middle)
