"""The arena's surfaces: four planes, and a mesh for the ramps, the corners, the back walls and the goals."""

import warp as wp
from warp import vec3

from scrimmage.rocket_league.physics.geometry import SIDE_WALL
from scrimmage.rocket_league.physics.kernels.grid import CELL, CORNER, WIDEST_SEARCH
from scrimmage.rocket_league.physics.kernels.structs import Body, Stadium
from scrimmage.rocket_league.physics.kernels.triangles import ray_to_triangle
from scrimmage.rocket_league.physics.kernels.vectors import FAR, boxes_overlap, index_within
from scrimmage.rocket_league.physics.mesh import OPEN_CORNER, OPEN_FIELD, ROOF

PLANES = 4

_OPEN_FIELD = vec3(*OPEN_FIELD)
_CORNER = vec3(*CORNER)
_BACK_OFF = 1.0  # from a surface that a body's centre was about to cross


@wp.func
def plane_normal(plane: int) -> vec3:
    """The planes are the floor, the ceiling and the two side walls."""
    sign = wp.where(plane % 2 == 0, 1.0, -1.0)
    return wp.where(plane < 2, vec3(0.0, 0.0, sign), vec3(sign, 0.0, 0.0))


@wp.func
def height_above(plane: int, point: vec3) -> float:
    offset = wp.where(plane == 0, 0.0, wp.where(plane == 1, ROOF, SIDE_WALL))
    return wp.dot(plane_normal(plane), point) + offset


@wp.struct
class Search:
    """For the triangles whose boxes overlap this box. `find_next` moves on to each."""

    low: vec3
    high: vec3
    node: int
    end: int  # of the tree
    triangle: int


@wp.func
def search_mesh(stadium: wp.ref[Stadium], low: vec3, high: vec3) -> Search:
    farthest = wp.max(high, -low)
    is_in_the_open = wp.max(vec3(farthest[0], farthest[1], high[2]) - _OPEN_FIELD) < 0.0
    if is_in_the_open and farthest[0] + farthest[1] < OPEN_CORNER:
        return Search(low, high, 0, 0, 0)
    if wp.max(high - low) > WIDEST_SEARCH:
        return Search(low, high, 0, stadium.cells[0, 0, 0][0], 0)  # the whole tree ends where the first cell's begins
    place = (low - _CORNER) / CELL
    x = index_within(place[0], stadium.cells.shape[0])
    y = index_within(place[1], stadium.cells.shape[1])
    z = index_within(place[2], stadium.cells.shape[2])
    span = stadium.cells[x, y, z]
    return Search(low, high, span[0], span[1], 0)


@wp.func
def find_next(stadium: wp.ref[Stadium], search: wp.ref[Search]) -> bool:
    """Whether there is another."""
    while search.node < search.end:
        node = stadium.nodes[search.node]
        if not boxes_overlap(search.low, search.high, node.low, node.high):
            search.node = node.skip_to
            continue
        search.node += 1
        if node.triangle >= 0:
            search.triangle = node.triangle
            return True
    return False


@wp.func
def keep_inside(stadium: wp.ref[Stadium], body: wp.ref[Body], start: vec3, end: vec3, thickness: float) -> None:
    """The body's centre has moved from `start` to `end`. If that is out of the arena, stop it at the surface.

    The mesh has no thickness, so its contacts would push such a body further out. RocketSim lets that happen, to a
    small ball or to one that is squeezed. `thickness` is the least distance from the centre to the body's surface.
    """
    step = end - start
    if not body.touches_mesh and wp.length_sq(step) < thickness * thickness:
        return
    share = float(FAR)  # of the step, up to the first surface
    for plane in range(PLANES):
        if height_above(plane, end) < 0.0 and height_above(plane, start) >= 0.0:
            share = wp.min(share, height_above(plane, start) / -wp.dot(step, plane_normal(plane)))
    search = search_mesh(stadium, wp.min(start, end), wp.max(start, end))
    while find_next(stadium, search):
        if wp.dot(step, stadium.triangles[search.triangle].normal) < 0.0:
            share = wp.min(share, ray_to_triangle(stadium.triangles[search.triangle], start, step, 1.001))
    if share < FAR:
        body.position -= step * (1.0 - wp.max(share - _BACK_OFF / wp.length(step), 0.0))
