"""Looks for a way out of the arena: bodies are thrown at every part of its mesh. The tests use this too."""

from typing import NamedTuple

import numpy as np

from scrimmage.rocket_league.physics import hitboxes
from scrimmage.rocket_league.physics.geometry import BALL_MAX_SPEED, BALL_RADIUS, CAR_MAX_SPEED, unit
from scrimmage.rocket_league.physics.mesh import arena_mesh
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.placement import is_inside, what_is_wrong
from scrimmage.rocket_league.physics.setups import CAR, Setup

_ARENAS = 25
_TICKS = 90
_TOLERANCE = 3  # a centre may be this far behind a surface, on its way back


class Trial(NamedTuple):
    bodies: tuple[str, ...]  # in a row, from the surface outward. All are thrown at it
    physics: Physics = Physics()


TRIALS = {
    "a car at top speed": Trial(("car",)),
    "the ball at top speed": Trial(("ball",)),
    "a car pinches the ball": Trial(("ball", "car")),
    "the ball hits a car against the surface": Trial(("car", "ball")),
    "three cars ram a fourth": Trial(("car",) * 4, Physics(demolitions="disabled", boost_strength=10)),
    "the smallest ball at ten times its top speed": Trial(("ball",), Physics(ball_size=0.25, ball_max_speed=10)),
    "a car pinches the smallest ball": Trial(("ball", "car"), Physics(ball_size=0.25)),
    "the heaviest ball crushes a car": Trial(("car", "ball"), Physics(ball_size=3, ball_weight=10, ball_max_speed=2)),
}


def count_escapes(kind, trial, throws, seed):
    """Count the throws after which a body is outside. All cars boost, and press the other controls at random."""
    rng = np.random.default_rng(seed)
    simulator = kind(_ARENAS, 2)
    escapes = 0
    for _ in range(throws // _ARENAS):
        for row in range(_ARENAS):
            while what_is_wrong(setup := _throw(trial, rng)):
                pass
            simulator.set(row, setup, rng)
        controls = rng.integers(-1, 2, (_ARENAS, 4, _TICKS // 10, 8)).repeat(10, axis=2).astype(np.float32)
        controls[..., 5:] = controls[..., 5:] > 0
        controls[..., [0, 6]] = 1
        simulator.advance(controls, np.full(_ARENAS, _TICKS))
        escapes += sum(_is_anything_outside(simulator.get(row)) for row in range(_ARENAS))
    return escapes


def _throw(trial, rng):
    """A throw at a point of any triangle. The small ones of the posts and corners are as likely as the large."""
    mesh = arena_mesh()
    triangle = rng.integers(len(mesh.parts))
    target = rng.dirichlet(np.ones(3)) @ mesh.corners[triangle]
    outward = unit(mesh.normals[triangle] + rng.normal(0, 0.3, 3))
    ball = np.array([(0, 0, 500), (0, 0, 1), (0, 0, 0)], np.float32)
    cars = np.zeros(trial.bodies.count("car"), CAR)
    cars["team"] = np.arange(len(cars)) >= 2
    cars["hitbox"] = rng.integers(len(hitboxes.HALVES), size=len(cars))
    cars["boost"] = 100
    distance = rng.uniform(0, 30)
    waiting = iter(cars)
    for index, body in enumerate(trial.bodies):
        radius = BALL_RADIUS * trial.physics.ball_size if body == "ball" else 80
        position = target + outward * (distance + radius)
        distance += 2 * radius
        share = 1 if index == len(trial.bodies) - 1 else rng.random()  # so that the last catches up
        if body == "ball":
            ball[:] = position, -outward * share * BALL_MAX_SPEED * trial.physics.ball_max_speed, rng.normal(0, 3, 3)
            continue
        car = next(waiting)
        forward = unit(-outward + rng.normal(0, 0.2 if index else 3, 3))
        right = unit(np.cross(rng.normal(size=3), forward))
        car["axes"] = np.column_stack([forward, right, np.cross(forward, right)])
        car["position"] = position - car["axes"] @ hitboxes.CENTRES[car["hitbox"]]
        car["velocity"] = -outward * share * CAR_MAX_SPEED
        car["angular_velocity"] = rng.normal(0, 2, 3)
    return Setup(trial.physics, ball, cars, np.zeros(34, np.float32))


def _is_anything_outside(setup):
    cars = setup.cars[setup.cars["respawn_timer"] == 0]
    centres = cars["position"] + np.einsum("cij,cj->ci", cars["axes"], hitboxes.CENTRES[cars["hitbox"]])
    near_the_middle = lambda point: point + _TOLERANCE * unit((0, 0, 300) - point)  # noqa: E731
    return not all(is_inside(*near_the_middle(point)) for point in (setup.ball[0], *centres))
