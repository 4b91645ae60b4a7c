"""What RLGym's parts would find in an env, for one arena."""

import random
from typing import Any

import numpy as np


class Env:
    """Its state, its agents and its `shared_info`, and the random numbers that are its own."""

    def __init__(self, row: int, *, lends_generators: bool = True) -> None:
        self._lends_generators = lends_generators  # not in the user's own program, whose generators they are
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

    def seat(self, slots: dict[Any, int]) -> None:
        """These agents play the next episode."""
        self.slots = slots
        self.agents = list(slots)

    def seed(self, seed: int) -> None:
        """Begin the streams of an episode, and lend them."""
        self._tick_seed = seed << 32  # the low bits count the lendings
        self.lend_generators()
        np.random.seed(seed)

    def lend_generators(self) -> None:
        """RLGym's parts draw from `random` and `numpy.random`. Make those this arena's own, until another's turn."""
        if self._lends_generators:
            np.random.set_bit_generator(self._numpy_bits)
            self._tick_seed += 1
            random.seed(self._tick_seed)
