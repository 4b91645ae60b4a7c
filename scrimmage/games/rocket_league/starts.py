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
_CAR_HEIGHT, _BALL_HEIGHT = 17.0, 93.15
_OPEN_FIELD = np.array([3300.0, 4100.0])  # clear of the corners and the ramps
_CLEARANCE = 300.0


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
        team, places = np.repeat([0, 1], [blue, orange]), rng.permutation(_KICKOFFS)
        x, y, yaw = np.concatenate([places[:blue], places[:orange] * [-1, -1, 1] - [0, 0, math.pi]]).T
        position, velocity, angular_velocity, angles = np.zeros((4, len(team), 3))
        position[:, 0], position[:, 1], position[:, 2], angles[:, 1] = x, y, _CAR_HEIGHT, yaw
        ball = np.array([0, 0, _BALL_HEIGHT]), np.zeros(3), np.zeros(3)
        return cls(team, *ball, position, velocity, angular_velocity, angles, np.full(len(team), 33.3))


def kickoff(start: Start, rng: np.random.Generator) -> None:
    """As in the game: both teams take the same places."""


def random(start: Start, rng: np.random.Generator) -> None:
    """Cars drive anywhere on the floor with any boost, and the ball rolls or flies."""
    cars = len(start.team)
    while True:
        spots = rng.uniform(-_OPEN_FIELD, _OPEN_FIELD, (cars + 1, 2))
        if np.linalg.norm(spots[:, None] - spots, axis=2)[np.triu_indices(cars + 1, 1)].min() > _CLEARANCE:
            break
    start.ball_position[:] = *spots[-1], _BALL_HEIGHT + max(rng.uniform(-1000, 1000), 0)
    start.ball_velocity[:] = rng.uniform(-1, 1, 3) * [1000, 1000, 300]
    start.position[:, :2] = spots[:-1]
    yaw = start.angles[:, 1] = rng.uniform(-math.pi, math.pi, cars)
    start.velocity[:, :2] = np.stack([np.cos(yaw), np.sin(yaw)], axis=1) * rng.uniform(0, 1200, (cars, 1))
    start.boost[:] = rng.uniform(0, 100, cars)


STARTS: dict[str, Callable[[Start, np.random.Generator], None]] = {"kickoff": kickoff, "random": random}
