"""Works through a large batch in slices that fit the cache, on several threads.

A slice for each thread scales better than threads within each operation, which wait for one another all the time.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from scrimmage.learners.accumulator import Terms
from scrimmage.policies.network import Network

Result = TypeVar("Result")

CPU_SLICE_SIZE = 2048
GPU_SLICE_SIZE = 32768
_PRODUCTS_WORTH_A_THREAD = 30_000_000
_USUAL_SHARES = 4
_SIZE_STEP = 16  # oneDNN compiles kernels for each new size


class GradientSum:
    """The gradients of many losses, added up in one vector."""

    def __init__(self, parameters: Sequence[Tensor], device: torch.device) -> None:
        self.parameters = parameters
        sizes = [parameter.numel() for parameter in parameters]
        self.vector = torch.zeros(sum(sizes), device=device)
        self._views = [part.view_as(each) for part, each in zip(self.vector.split(sizes), parameters, strict=True)]

    def pieces_of(self, loss: Tensor) -> Sequence[Tensor | None]:
        """Any thread may call this. A parameter that the loss does not depend on has None."""
        if not (self.parameters and loss.requires_grad):
            return ()
        return torch.autograd.grad(loss, self.parameters, allow_unused=True)

    def add(self, pieces: Sequence[Tensor | None]) -> None:
        if pairs := [(view, piece) for view, piece in zip(self._views, pieces, strict=False) if piece is not None]:
            torch._foreach_add_(*zip(*pairs, strict=True))


class Slicer:
    def __init__(self, network: Network, slice_size: int | None, threads: int) -> None:
        on_cpu = network.device.type == "cpu"
        self._size = slice_size or (CPU_SLICE_SIZE if on_cpu else GPU_SLICE_SIZE)
        self._threads = threads if on_cpu else 1
        self._rows_worth_a_thread = _PRODUCTS_WORTH_A_THREAD // sum(each.numel() for each in network.parameters()) + 1
        self._pool = ThreadPoolExecutor(self._threads, "slices", torch.set_num_threads, (1,))
        if on_cpu and sys.platform == "linux":
            _keep_freed_memory()

    def map(self, work: Callable[[slice], Result], rows: range, *, last_first: bool = False) -> Iterator[Result]:
        """Slices begin in order and their results come in order, whichever thread is faster."""
        threads = max(min(self._threads, len(rows) // self._rows_worth_a_thread), 1)
        # Equal shares let the threads finish together. A large batch is cut alike for most thread counts.
        shares = _USUAL_SHARES if len(rows) > _USUAL_SHARES * self._size else threads
        count = max(shares * ceil(len(rows) / (shares * self._size)), threads)
        size = min(self._size, _SIZE_STEP * ceil(len(rows) / (_SIZE_STEP * count))) or 1
        slices = [slice(start, min(start + size, rows.stop)) for start in rows[::size]][:: -1 if last_first else 1]
        return self._pool.map(work, slices) if threads > 1 else map(work, slices)

    def differentiate(
        self,
        loss_of: Callable[[slice], tuple[Tensor, Terms]],
        rows: range,
        total: GradientSum,
        *,
        last_first: bool = False,
    ) -> list[Terms]:
        """Add the gradient of each slice's loss to `total`, and return the slices' terms."""

        def gradient_of(part: slice) -> tuple[Sequence[Tensor | None], Terms]:
            loss, terms = loss_of(part)
            return total.pieces_of(loss), {name: term.detach() for name, term in terms.items()}

        entries = []
        for pieces, terms in self.map(gradient_of, rows, last_first=last_first):
            total.add(pieces)
            entries.append(terms)
        return entries


def _keep_freed_memory() -> None:
    """glibc returns freed memory to the system, so each slice would fault its pages in again.

    It holds on to twice the largest block that it has seen freed, if that block was under 32 MB.
    """
    np.empty(31 << 20, np.uint8)
