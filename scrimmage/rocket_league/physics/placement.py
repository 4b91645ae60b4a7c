"""Whether a setup's bodies are in places from which play can begin."""

from itertools import combinations
from math import dist

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.physics import hitboxes
from scrimmage.rocket_league.physics.geometry import BACK_OF_NET, BALL_RADIUS, COLOURS, SIDE_WALL, dot, length
from scrimmage.rocket_league.physics.mesh import OPEN_CORNER, OPEN_FIELD, ROOF, arena_mesh
from scrimmage.rocket_league.physics.setups import Setup

# Bodies that touch in real play overlap a little, as does a ball that a start places roughly on a roof.
_MOST_OVERLAP_OF_CARS = 25.0
_MOST_OVERLAP_WITH_THE_BALL = 35.0

_MOST_SKEW = 0.1
_MIDDLE = np.array([0.0, 0.0, 300.0])  # of the arena


def what_is_wrong(setup: Setup) -> str | None:
    """A phrase such as "the ball is outside the arena", or None. All of the setup's numbers are finite."""
    cars = setup.cars
    ball = setup.ball[0].tolist()
    if not is_inside(*ball):
        return "the ball is outside the arena"
    radius = BALL_RADIUS * setup.physics.ball_size
    offsets = np.einsum("cij,cj->ci", cars["axes"], hitboxes.CENTRES[cars["hitbox"]])
    centres = (cars["position"] + offsets).tolist()
    in_play = np.flatnonzero(cars["respawn_timer"] <= 0).tolist()
    skews = np.abs(np.einsum("cki,ckj->cij", cars["axes"], cars["axes"]) - np.eye(3)).max(axis=(1, 2)).tolist()
    determinants = np.linalg.det(cars["axes"]).tolist()  # a mirror's is below 0
    for car in in_play:
        if skews[car] > _MOST_SKEW or determinants[car] < 0:
            return f"{_name(cars, car)} has a rotation matrix that is no rotation"
        if not is_inside(*centres[car]):
            return f"{_name(cars, car)} is outside the arena"
        is_near = dist(centres[car], ball) < hitboxes.CAR_REACH + radius
        if is_near and _gap_to_point(cars[car], np.subtract(ball, centres[car])) <= max(
            radius - _MOST_OVERLAP_WITH_THE_BALL, 0
        ):
            return f"{_name(cars, car)} is inside the ball"
    for a, b in combinations(in_play, 2):
        is_near = dist(centres[a], centres[b]) < 2 * hitboxes.CAR_REACH
        if is_near and _overlap(cars[a], cars[b], np.subtract(centres[a], centres[b])) > _MOST_OVERLAP_OF_CARS:
            return f"{_name(cars, a)} is inside {_name(cars, b)}"
    return None


def is_inside(x: float, y: float, z: float) -> bool:
    """Whether this point is in the arena, its goals included."""
    if abs(x) > SIDE_WALL or abs(y) > BACK_OF_NET or not 0 <= z <= ROOF:
        return False
    if abs(x) < OPEN_FIELD[0] and abs(y) < OPEN_FIELD[1] and z < OPEN_FIELD[2] and abs(x) + abs(y) < OPEN_CORNER:
        return True
    return not _first_hit_is_a_back_face(np.array([x, y, z]), _MIDDLE)


def _first_hit_is_a_back_face(start: Array, end: Array) -> bool:
    """Whether the first triangle on the way is met from outside the arena."""
    mesh = arena_mesh()
    way = end - start
    heights = dot(mesh.normals, start) - mesh.offsets  # `@` would wake BLAS's threads, for milliseconds
    rises = dot(mesh.normals, way)
    crossed = np.flatnonzero(heights * (heights + rises) < 0)  # their planes, that is
    shares = -heights[crossed] / rises[crossed]
    corners = mesh.corners[crossed] - (start + shares[:, None] * way)[:, None]
    areas = dot(np.cross(corners, np.roll(corners, -1, axis=1)), mesh.normals[crossed, None])
    is_hit = (areas >= -1e-3).all(axis=1)
    return bool(is_hit.any() and heights[crossed][is_hit][shares[is_hit].argmin()] < 0)


def _gap_to_point(car: Array, offset: Array) -> float:
    """From its hitbox to the point at this offset from the hitbox's centre."""
    return float(length(np.maximum(np.abs(offset @ car["axes"]) - hitboxes.HALVES[car["hitbox"]], 0)))


def _overlap(a: Array, b: Array, offset: Array) -> float:
    """How deeply two cars' hitboxes overlap, by the separating axis test."""
    axes = np.vstack([a["axes"].T, b["axes"].T, np.cross(a["axes"].T[:, None], b["axes"].T).reshape(-1, 3)])
    axes = axes[length(axes) > 1e-3]
    extents = sum(np.abs(axes @ car["axes"]) @ hitboxes.HALVES[car["hitbox"]] for car in (a, b))
    return float(((extents - np.abs(axes @ offset)) / length(axes)).min())


def _name(cars: Array, index: int) -> str:
    team = cars["team"][index]
    return f"{COLOURS[team]}'s car {np.count_nonzero(cars['team'][:index] == team)}"
