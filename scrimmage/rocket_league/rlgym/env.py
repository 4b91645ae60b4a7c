"""One arena's stand-in for an RLGym env: the values that an env passes to its parts."""

import random
from typing import Any

import numpy as np


class ArenaEnv:
    """An arena's `GameState`, agents and `shared_info`, and its own random streams."""

    def __init__(self, row: int, *, installs_generators: bool = True) -> None:
        self._installs_generators = installs_generators  # false in a user's program, which owns the global generators
        self.row = row
        self.state: Any = None  # RLGym's GameState
        self.slots: dict[Any, int] = {}  # by agent
        self.agents: list[Any] = []
        self.shared_info: dict[str, Any] = {}
        self.obs: dict[Any, Any] = {}  # as a builder has made them
        self.is_terminated = False
        self.is_truncated = False
        self._numpy_bits = np.random.MT19937(0)
        self._tick_seed = 0

    def set_agents(self, slots: dict[Any, int]) -> None:
        """These agents play the next episode."""
        self.slots = slots
        self.agents = list(slots)

    def seed(self, seed: int) -> None:
        """Seed the arena's streams for a new episode, and install them."""
        self._tick_seed = seed << 32  # the low bits count the calls of `install_generators`
        self.install_generators()
        np.random.seed(seed)

    def install_generators(self) -> None:
        """RLGym's parts draw from `random` and `numpy.random`. Point both at this arena's streams."""
        if self._installs_generators:
            np.random.set_bit_generator(self._numpy_bits)
            self._tick_seed += 1
            random.seed(self._tick_seed)
