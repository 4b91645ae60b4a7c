"""Works through a large batch in slices that fit the cache, on several threads.

A slice for each thread scales better than threads within each operation, which wait for one another all the time.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

from scrimmage.policies.network import Network

Result = TypeVar("Result")

CPU_SLICE_SIZE = 1024
GPU_SLICE_SIZE = 32768
_PRODUCTS_WORTH_A_THREAD = 30_000_000


class Slicer:
    def __init__(self, network: Network, slice_size: int | None, threads: int) -> None:
        on_cpu = network.device.type == "cpu"
        self._size = slice_size or (CPU_SLICE_SIZE if on_cpu else GPU_SLICE_SIZE)
        self._threads = threads if on_cpu else 1
        self._rows_worth_a_thread = _PRODUCTS_WORTH_A_THREAD // sum(each.numel() for each in network.parameters()) + 1
        self._pool = ThreadPoolExecutor(self._threads, "slices", torch.set_num_threads, (1,))

    def map(self, work: Callable[[slice], Result], rows: int) -> Iterator[Result]:
        """The results come in the slices' order, whichever thread is faster."""
        threads = max(min(self._threads, rows // self._rows_worth_a_thread), 1)
        size = min(self._size, -(-rows // threads))
        slices = [slice(start, start + size) for start in range(0, rows, size)]
        return self._pool.map(work, slices) if threads > 1 else map(work, slices)

    def gradient(
        self, loss_of: Callable[[slice], tuple[Tensor, Tensor]], rows: int, parameters: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The gradient of the slices' summed loss as one vector, and the sum of their second results."""

        def gradient_of(part: slice) -> tuple[Tensor, Tensor]:
            loss, extra = loss_of(part)
            if not parameters:
                return loss.new_zeros(0), extra
            pieces = torch.autograd.grad(loss, parameters, materialize_grads=True)
            return torch.cat([piece.reshape(-1) for piece in pieces]), extra

        results = self.map(gradient_of, rows)
        gradient, total = next(results)
        for more, extra in results:
            gradient += more
            total += extra
        return gradient, total
