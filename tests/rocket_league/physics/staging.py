"""Sets up arenas by hand, for either simulator."""

import numpy as np

from benchmarks.twins import state_of
from scrimmage.rocket_league.game.setups import setup_of_start
from scrimmage.rocket_league.parts.starts import basic
from scrimmage.rocket_league.physics.columns import CONTROLS
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.rocketsim_states import axes_of
from scrimmage.rocket_league.physics.setups import CAR, Setup

STILL = (0, 0, 0)


def car(position, team=0, pitch=0, yaw=0, roll=0, **fields):
    record = np.zeros(1, CAR)
    record["axes"] = axes_of(np.array([[pitch, yaw, roll]]))
    for name, value in {"position": position, "team": team, **fields}.items():
        record[name] = value
    return record


def setup(*cars, ball=((0, 0, 93.15), STILL, STILL), **mutators):
    records = np.concatenate([np.zeros(0, CAR), *cars])
    return Setup(Physics(**mutators), np.array(ball, np.float32), records, np.zeros(34, np.float32))


def crowd(sizes, rng):
    """The cars stand around the ball, and face it."""
    start = basic.Start.kickoff(*sizes, rng)
    start.position[:, :2] *= 0.2
    start.position[:, 0] *= 3
    start.angles[:, 1] = np.arctan2(-start.position[:, 1], -start.position[:, 0])
    start.hitbox[:] = rng.integers(6, size=sum(sizes))
    return setup_of_start(start, Physics(gravity=round(rng.uniform(0.5, 2), 1)))


def holding(ticks, **pressed):
    """[ticks, 8]"""
    return np.tile([pressed.get(name, 0) for name in CONTROLS], (ticks, 1)).astype(np.float32)


def played(kind, setups, controls, team_size=2, seed=0):
    """The state after all cars have had these controls, [ticks, 8]."""
    simulator = kind(len(setups), team_size)
    rng = np.random.default_rng(seed)
    for row, each in enumerate(setups):
        simulator.set(row, each, rng)
    for chunk in np.split(controls, range(60, len(controls), 60)):
        by_car = np.broadcast_to(chunk, (*simulator.cars.shape[:2], *chunk.shape))
        simulator.advance(by_car, np.full(len(setups), len(chunk)))
    return state_of(simulator)
