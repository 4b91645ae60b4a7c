"""The interface that both simulators have: set some arenas, advance all, and the state's arrays."""

from typing import Literal, Protocol

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.physics.setups import Setup

SimulatorName = Literal["warp", "rocketsim"]


class Simulator(Protocol):
    """A batch of arenas. Each has slots for two teams of one size, blue's first, and any of them may be empty.

    `world` and `cars` always show the present. Their columns are in `columns.py`. The counts of events, and the tick of
    a car's latest touch, run from the arena's last `set`. All arrays are numpy's, but a `WarpSimulator` that was given
    a device takes and gives tensors on it. Only that class can also save its state.
    """

    world: Array  # [arenas, WORLD_COLUMNS]
    cars: Array  # [arenas, slots, CAR_COLUMNS]; an empty slot is all zeros

    def set(self, arena: int, setup: Setup, rng: np.random.Generator) -> None:
        """Begin anew from this setup. `rng` decides where demolished cars respawn."""

    def get(self, arena: int) -> Setup:
        """A copy of the arena as it is now, in more detail than the arrays have. Its cars are in the slots' order."""

    def advance(self, controls: Array, ticks: Array) -> None:
        """Play each arena's number of `ticks`, [arenas], which may be 0. `controls` is [arenas, slots, ticks, 8]."""
