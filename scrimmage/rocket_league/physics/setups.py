"""The state of one arena at one moment, as plain data that either simulator takes and gives."""

import math
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.physics.mutators import Physics

# Units are RLGym's, times are seconds, and flags are 0 or 1.
CAR = np.dtype(
    [
        ("team", "i4"),
        ("hitbox", "i4"),  # an index of HITBOXES
        ("position", "f4", 3),
        ("velocity", "f4", 3),
        ("angular_velocity", "f4", 3),
        ("axes", "f4", (3, 3)),  # the columns are forward, right and up
        ("boost", "f4"),
        ("respawn_timer", "f4"),  # above 0 while it is demolished
        ("wheels_with_contact", "f4", 4),
        ("on_ground", "f4"),
        ("boosting_time", "f4"),
        ("supersonic_time", "f4"),
        ("handbrake", "f4"),
        ("is_holding_jump", "f4"),
        ("has_jumped", "f4"),
        ("is_jumping", "f4"),
        ("jump_time", "f4"),
        ("has_double_jumped", "f4"),
        ("air_time_since_jump", "f4"),
        ("has_flipped", "f4"),
        ("is_flipping", "f4"),
        ("flip_time", "f4"),
        ("flip_torque", "f4", 3),
        ("is_autoflipping", "f4"),
        ("autoflip_timer", "f4"),
        ("autoflip_direction", "f4"),
        ("bump_timer", "f4"),  # until it can bump its last victim again
        ("bump_victim", "i4"),  # that car's slot. `set` ignores these last two fields
    ]
)


class Setup(NamedTuple):
    """A team's cars take its slots in the order that they have here."""

    physics: Physics
    ball: Array  # [3, 3], float32: position, velocity and spin
    cars: Array  # [cars], of dtype CAR
    pad_timers: Array  # [34]


def slots_of(teams: list[int], team_size: int) -> list[int]:
    """The slot of each car, given each one's team. A team has `team_size` slots, and its cars take them in order."""
    next_slot = [0, team_size]  # by team
    slots = []
    for team in teams:
        slots.append(next_slot[team])
        next_slot[team] += 1
    return slots


def car_fields(cars: Array) -> list[dict[str, Any]]:
    """Each car's fields by name: Python's numbers, or arrays that are views of `cars`."""
    return [dict(zip(CAR.names or (), car, strict=True)) for car in cars.tolist()]


def what_is_not_finite(setup: Setup) -> str | None:
    """A phrase such as "a car's velocity is not finite", or None."""
    if not np.isfinite(setup.ball).all():
        return "the ball's position, velocity or spin is not finite"
    if not all(math.isfinite(value) for value in setup.physics if not isinstance(value, str)):
        return "a factor of the physics is not finite"
    if not np.isfinite(setup.pad_timers).all():
        return "a pad's timer is not finite"
    if np.isfinite(np.frombuffer(setup.cars.tobytes(), np.float32)).all():  # one quick look at all fields
        return None
    fields = [name for name in CAR.names or () if not np.isfinite(setup.cars[name]).all()]
    return f"a car's {fields[0]} is not finite" if fields else None
