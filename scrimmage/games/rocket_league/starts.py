"""Ready ways to begin an episode. Each changes a `Start`, which it is given set up as a kickoff."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scrimmage.core.state import Array

# Blue's kickoff places as x, y and yaw. Orange's are the same, turned by half a circle.
_KICKOFFS = np.array(
    [(-2048, -2560, 0.25), (2048, -2560, 0.75), (-256, -3840, 0.5), (256, -3840, 0.5), (0, -4608, 0.5)]
) * [1, 1, math.pi]
_CAR_HEIGHT = 17.0
_BALL_HEIGHT = 93.15
_OPEN_FIELD = np.array([3300.0, 4100.0])  # clear of the corners and the ramps
_CLEARANCE = 300.0  # the least distance between any two of the cars and the ball


@dataclass
class Start:
    """One arena's first state. Car arrays have a row for each car in the episode, blue first."""

    team: Array  # [cars]
    ball_position: Array  # [3]
    ball_velocity: Array
    ball_angular_velocity: Array
    position: Array  # [cars, 3]
    velocity: Array
    angular_velocity: Array
    angles: Array  # [cars, 3]: pitch, yaw and roll
    boost: Array  # [cars], from 0 to 100

    @classmethod
    def kickoff(cls, blue: int, orange: int, rng: np.random.Generator) -> "Start":
        """A kickoff with `blue` and `orange` cars, at places drawn from the game's five."""
        cars = blue + orange
        places = rng.permutation(_KICKOFFS)
        blue_places = places[:blue]
        orange_places = places[:orange] * [-1, -1, 1] - [0, 0, math.pi]
        x, y, yaw = np.concatenate([blue_places, orange_places]).T
        angles = np.zeros((cars, 3))
        angles[:, 1] = yaw
        return cls(
            team=np.repeat([0, 1], [blue, orange]),
            ball_position=np.array([0, 0, _BALL_HEIGHT]),
            ball_velocity=np.zeros(3),
            ball_angular_velocity=np.zeros(3),
            position=np.column_stack([x, y, np.full(cars, _CAR_HEIGHT)]),
            velocity=np.zeros((cars, 3)),
            angular_velocity=np.zeros((cars, 3)),
            angles=angles,
            boost=np.full(cars, 33.3),
        )


def kickoff(start: Start, rng: np.random.Generator) -> None:
    """As in the game: both teams take the same places."""


def random(start: Start, rng: np.random.Generator) -> None:
    """Cars drive anywhere on the floor with any boost, and the ball rolls or flies."""
    cars = len(start.team)
    spots = _spots_apart(cars + 1, rng)  # the last is the ball's

    start.ball_position[:2] = spots[-1]
    start.ball_position[2] = _BALL_HEIGHT + max(rng.uniform(-1000, 1000), 0)  # on the floor half of the time
    start.ball_velocity[:] = rng.uniform(-1, 1, 3) * [1000, 1000, 300]

    yaw = rng.uniform(-math.pi, math.pi, cars)
    heading = np.stack([np.cos(yaw), np.sin(yaw)], axis=1)
    speed = rng.uniform(0, 1200, (cars, 1))
    start.position[:, :2] = spots[:-1]
    start.angles[:, 1] = yaw
    start.velocity[:, :2] = heading * speed
    start.boost[:] = rng.uniform(0, 100, cars)


def _spots_apart(count: int, rng: np.random.Generator) -> Array:
    """Random points on the floor, [count, 2], of which no two are close."""
    pairs = np.triu_indices(count, 1)
    while True:
        spots: Array = rng.uniform(-_OPEN_FIELD, _OPEN_FIELD, (count, 2))
        distances = np.linalg.norm(spots[:, None] - spots, axis=2)
        if distances[pairs].min() > _CLEARANCE:
            return spots


STARTS: dict[str, Callable[[Start, np.random.Generator], None]] = {"kickoff": kickoff, "random": random}
