"""Ready ways to begin an episode. Each changes a `Start`, which it is given set up as a kickoff."""

import math
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.physics.geometry import (
    BALL_MAX_SPEED,
    BALL_RADIUS,
    BALL_RESTING_HEIGHT,
    CAR_MAX_SPEED,
    CAR_MAX_SPIN,
    CAR_RESTING_HEIGHT,
    GRAVITY,
    PADS,
    pad_mirror,
    unit,
)
from scrimmage.rocket_league.physics.mutators import Physics

# Blue's kickoff places as x, y and yaw. Orange's are the same, turned by half a circle.
_KICKOFFS = np.array(
    [(-2048, -2560, 0.25), (2048, -2560, 0.75), (-256, -3840, 0.5), (256, -3840, 0.5), (0, -4608, 0.5)]
) * [1, 1, math.pi]
_ORANGE_KICKOFFS = _KICKOFFS * [-1, -1, 1] - [0, 0, math.pi]
OPEN_FIELD = np.array([3300.0, 4100.0])  # clear of the corners and the ramps
_THROWN_HEIGHTS = (150.0, 1800.0)  # clear of the floor and the ceiling, however the car is turned
_CLEARANCE = 300.0  # the least distance between any two of the cars and a standard ball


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
    has_flip: Array = field(init=False)  # [cars]: whether a car in the air can still flip or jump
    hitbox: Array = field(init=False)  # [cars], by RLGym's numbers
    pad_timers: Array = field(init=False)  # [34]: seconds until each pad is back
    score: Array = field(init=False)  # [2]: where a match begins
    clock: Array = field(init=False)  # []: its seconds left
    # Each [], after the mutators, and only to be read.
    ball_radius: Array = field(init=False)
    ball_max_speed: Array = field(init=False)
    gravity: Array = field(init=False)

    def __post_init__(self) -> None:
        self.has_flip = np.ones(len(self.team), np.bool_)
        self.hitbox = np.zeros(len(self.team), np.int64)
        self.pad_timers = np.zeros(PADS)
        self.score = np.zeros(2)
        self.clock = np.zeros(())
        self.ball_radius = np.array(BALL_RADIUS)
        self.ball_max_speed = np.array(BALL_MAX_SPEED)
        self.gravity = np.array(GRAVITY)

    @property
    def ball_growth(self) -> float:
        """How much larger the ball's radius is than the standard one."""
        return float(self.ball_radius) - BALL_RADIUS

    @property
    def ball_resting_height(self) -> float:
        return BALL_RESTING_HEIGHT + self.ball_growth

    @property
    def clearance(self) -> float:
        """Two bodies that are this far apart do not touch."""
        return _CLEARANCE + max(self.ball_growth, 0)

    def follow(self, physics: Physics) -> None:
        """Give a kickoff the ball and the gravity of these mutators."""
        self.ball_radius[...] = BALL_RADIUS * physics.ball_size
        self.ball_max_speed[...] = BALL_MAX_SPEED * physics.ball_max_speed
        self.gravity[...] = GRAVITY * physics.gravity
        self.ball_position[2] = self.ball_resting_height

    @classmethod
    def kickoff(cls, blue: int, orange: int, rng: np.random.Generator) -> "Start":
        """A kickoff with `blue` and `orange` cars, at places drawn from the game's five."""
        cars = blue + orange
        order = rng.permutation(len(_KICKOFFS))
        places = np.concatenate([_KICKOFFS[order[:blue]], _ORANGE_KICKOFFS[order[:orange]]])
        position = np.full((cars, 3), float(CAR_RESTING_HEIGHT))
        position[:, :2] = places[:, :2]
        angles = np.zeros((cars, 3))
        angles[:, 1] = places[:, 2]
        return cls(
            team=np.array([0] * blue + [1] * orange, np.int64),
            ball_position=np.array([0, 0, BALL_RESTING_HEIGHT]),
            ball_velocity=np.zeros(3),
            ball_angular_velocity=np.zeros(3),
            position=position,
            velocity=np.zeros((cars, 3)),
            angular_velocity=np.zeros((cars, 3)),
            angles=angles,
            boost=np.full(cars, 33.3),
        )

    def turn_round(self) -> None:
        """Turn everything by half a circle about the centre spot. The cars keep their teams."""
        for vectors in (*self._positions_and_velocities(), self.ball_angular_velocity, self.angular_velocity):
            vectors[..., :2] *= -1
        self.angles[:, 1] += math.pi
        self.pad_timers[:] = self.pad_timers[::-1]

    def mirror(self) -> None:
        """Swap left and right."""
        for vectors in self._positions_and_velocities():
            vectors[..., 0] *= -1
        for spins in (self.ball_angular_velocity, self.angular_velocity):
            spins[..., 1:] *= -1
        self.angles[:, 1] = math.pi - self.angles[:, 1]
        self.angles[:, 2] *= -1
        self.pad_timers[:] = self.pad_timers[pad_mirror()]

    def _positions_and_velocities(self) -> tuple[Array, ...]:
        return self.ball_position, self.ball_velocity, self.position, self.velocity


def kickoff(start: Start, rng: np.random.Generator) -> None:
    """As in the game: both teams take the same places."""


def jittered_kickoff(start: Start, rng: np.random.Generator, distance: float = 100.0, yaw: float = 0.2) -> None:
    """A kickoff that cannot be memorised. Each car is off by up to `distance` each way, and `yaw` radians."""
    cars = len(start.team)
    start.position[:, :2] += distance * rng.uniform(-1, 1, (cars, 2))
    start.angles[:, 1] += yaw * rng.uniform(-1, 1, cars)


def random(start: Start, rng: np.random.Generator, in_air: float = 0.0) -> None:
    """Cars are anywhere with any boost, and the ball rolls or flies. `in_air` is a car's chance to be in the air."""
    cars = len(start.team)
    spots = _spots_apart(cars + 1, start.clearance, rng)  # the last is the ball's

    start.ball_position[:2] = spots[-1]
    start.ball_position[2] = start.ball_resting_height + max(rng.uniform(-1000, 1000), 0)  # on the floor half the time
    start.ball_velocity[:] = rng.uniform(-1, 1, 3) * [1000, 1000, 300]

    yaw = rng.uniform(-math.pi, math.pi, cars)
    heading = np.stack([np.cos(yaw), np.sin(yaw)], axis=1)
    speed = rng.uniform(0, 1200, (cars, 1))
    start.position[:, :2] = spots[:-1]
    start.angles[:, 1] = yaw
    start.velocity[:, :2] = heading * speed
    start.boost[:] = rng.uniform(0, 100, cars)
    if in_air:  # saved episodes are replayed from their seeds, so the default draws nothing more
        _throw(start, rng.random(cars) < in_air, rng)


def _throw(start: Start, is_thrown: Array, rng: np.random.Generator) -> None:
    """These cars tumble through the air."""
    count = np.count_nonzero(is_thrown)
    start.position[is_thrown, 2] = rng.uniform(*_THROWN_HEIGHTS, count)
    start.angles[is_thrown] = rng.uniform(-1, 1, (count, 3)) * [math.pi / 2, math.pi, math.pi]
    start.velocity[is_thrown] = unit(rng.normal(size=(count, 3))) * rng.uniform(0, CAR_MAX_SPEED, (count, 1))
    start.angular_velocity[is_thrown] = unit(rng.normal(size=(count, 3))) * rng.uniform(0, CAR_MAX_SPIN, (count, 1))


def _spots_apart(count: int, clearance: float, rng: np.random.Generator) -> Array:
    """Random points on the floor, [count, 2], of which no two are close."""
    while True:
        spots: Array = rng.uniform(-OPEN_FIELD, OPEN_FIELD, (count, 2))
        if all(math.dist(*pair) > clearance for pair in combinations(spots.tolist(), 2)):
            return spots
