"""The global random generators, which games draw from."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def seed_global_generators(seed: int) -> None:
    """Seed `random`, `numpy.random` and torch's generator."""
    random.seed(seed)
    np.random.seed(seed)
    seed_torch(seed)


def seed_torch(seed: int) -> None:
    """Seed torch's generator, if something in this process has loaded torch."""
    if generator := _torch_generator():
        generator.manual_seed(seed)


@contextmanager
def global_generators_restored() -> Iterator[None]:
    """Put the generators back as they were, since the games in this block seed them."""
    python_state = random.getstate()
    numpy_bits = np.random.get_bit_generator()
    torch_generator = _torch_generator()
    torch_state = torch_generator and torch_generator.get_state()
    np.random.set_bit_generator(np.random.MT19937(0))
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_bit_generator(numpy_bits)
        if torch_generator:
            torch_generator.set_state(torch_state)


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)
