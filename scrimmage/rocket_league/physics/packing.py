"""Setups as rows of plain arrays, which can be kept in a pool, uploaded, and set into many arenas at once.

- physics: the fields of `Physics`, with `demolitions` as an index of DEMOLITION_RULES
- world: as a simulator's `world`
- cars: for each slot, the numbers of `setups.CAR`, and then 1 if it has a car
- seed: for the places where demolished cars respawn
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.physics.columns import BALL_COLUMNS, WORLD_COLUMNS
from scrimmage.rocket_league.physics.mutators import DEMOLITION_RULES, Physics
from scrimmage.rocket_league.physics.setups import CAR, Setup, slots_of

_CAR_IN_FLOATS = np.dtype([(name, "f4", CAR[name].shape) for name in CAR.names or ()])
_CAR_NUMBERS = _CAR_IN_FLOATS.itemsize // 4


def layout(team_size: int) -> dict[str, tuple[tuple[int, ...], str]]:
    """The shape of each array's row, and its dtype."""
    return {
        "physics": ((len(Physics._fields),), "float32"),
        "world": ((WORLD_COLUMNS,), "float32"),
        "cars": ((2 * team_size, _CAR_NUMBERS + 1), "float32"),
        "seed": ((), "int32"),
    }


def pack(setups: Sequence[Setup], team_size: int, rng: np.random.Generator) -> dict[str, Array]:
    """A row for each setup. Each row's seed is drawn from `rng`."""
    world = np.zeros((len(setups), WORLD_COLUMNS), np.float32)
    cars = np.zeros((len(setups), 2 * team_size, _CAR_NUMBERS + 1), np.float32)
    for row, setup in enumerate(setups):
        world[row, :BALL_COLUMNS] = setup.ball.ravel()
        world[row, BALL_COLUMNS:] = setup.pad_timers
        numbers = setup.cars.astype(_CAR_IN_FLOATS).view(np.float32).reshape(-1, _CAR_NUMBERS)
        for slot, car in zip(slots_of(setup.cars["team"].tolist(), team_size), numbers, strict=True):
            cars[row, slot, :-1] = car
            cars[row, slot, -1] = 1
    seeds = np.array([rng.integers(2**30) for _ in setups], np.int32)
    return {"physics": pack_physics([setup.physics for setup in setups]), "world": world, "cars": cars, "seed": seeds}


def pack_physics(physics: Sequence[Physics]) -> Array:
    return np.array([_numbers(each) for each in physics], np.float32).reshape(-1, len(Physics._fields))


@lru_cache(maxsize=64)
def physics_of(numbers: tuple[float, ...]) -> Physics:
    """From a packed row. The floats get their short decimals back, which float32 has lost."""
    decimals = [float(str(np.float32(number))) for number in numbers]
    values: dict[str, Any] = dict(zip(Physics._fields, decimals, strict=True))
    values["demolitions"] = DEMOLITION_RULES[int(values["demolitions"])]
    values["unlimited_flips"] = bool(values["unlimited_flips"])
    return Physics(**values)


@lru_cache(maxsize=64)
def _numbers(physics: Physics) -> Array:
    values = physics._asdict() | {"demolitions": DEMOLITION_RULES.index(physics.demolitions)}
    return np.array(list(values.values()), np.float32)
