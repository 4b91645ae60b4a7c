"""The global random generators, which games draw from."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def seed_global_generators(seed: int) -> None:
    """Seed `random`, `numpy.random` and torch's generators."""
    seed_python_and_numpy(seed)
    seed_torch(seed)


def seed_python_and_numpy(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)


def seed_torch(seed: int) -> None:
    """Seed torch's generators, if something in this process has loaded torch."""
    for generator in _torch_generators():
        generator.manual_seed(seed)


@contextmanager
def global_generators_restored() -> Iterator[None]:
    """Put the generators back as they were, since the games in this block seed them."""
    python_state = random.getstate()
    numpy_bits = np.random.get_bit_generator()
    torch_states = [(generator, generator.get_state()) for generator in _torch_generators()]
    np.random.set_bit_generator(np.random.MT19937(0))
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_bit_generator(numpy_bits)
        for generator, state in torch_states:
            generator.set_state(state)


def _torch_generators() -> list[Any]:
    """The CPU's generator, and each GPU's once this process has used CUDA."""
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "default_generator"):
        return []
    return [torch.default_generator, *torch.cuda.default_generators]
