"""CUDA graphs: many small kernels, launched as one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_is_allowed = True


@contextmanager
def allowed(is_allowed: bool) -> Iterator[None]:
    """Whether graphs are captured inside this block, in any thread of the process."""
    global _is_allowed
    outer, _is_allowed = _is_allowed, is_allowed
    try:
        yield
    finally:
        _is_allowed = outer


class Graph:
    """Work that is done again and again, on tensors that outlive it. Each call does it exactly once."""

    def __init__(self, work: Callable[[], None], name: str, device: torch.device) -> None:
        self._work = work
        self._name = name
        self._device = device

    @property
    def is_captured(self) -> bool:
        return False

    def __call__(self) -> None:
        self._work()
