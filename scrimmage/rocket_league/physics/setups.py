"""All of one arena at one moment, as plain data that either simulator takes and gives."""

from typing import NamedTuple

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
        ("bump_victim", "i4"),  # that car's slot. Neither of these two is taken by `set`
    ]
)


class Setup(NamedTuple):
    """A team's cars take its slots in the order that they have here."""

    physics: Physics
    ball: Array  # [3, 3], float32: position, velocity and spin
    cars: Array  # [cars], of dtype CAR
    pad_timers: Array  # [34]


def slots_of(setup: Setup, team_size: int) -> list[int]:
    """The slot that each of its cars takes, where a team has this many."""
    next_slot = [0, team_size]  # by team
    slots = []
    for team in setup.cars["team"].tolist():
        slots.append(next_slot[team])
        next_slot[team] += 1
    return slots
