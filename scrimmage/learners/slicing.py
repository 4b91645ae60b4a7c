"""Works through a large batch in slices that fit the cache, on several threads.

A slice for each thread scales better than threads within each operation, which wait for one another all the time.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.batch import Batch
from scrimmage.policies.network import Network

Result = TypeVar("Result")

CPU_SLICE_SIZE = 2048
GPU_SLICE_SIZE = 32768
_PRODUCTS_WORTH_A_THREAD = 30_000_000
_USUAL_SHARES = 4
_SIZE_STEP = 16  # oneDNN compiles kernels for each new size


class Term(NamedTuple):
    """One term of a loss. With a weight of 0 it is only logged."""

    values: Tensor  # [rows]
    weight: float


class Slicer:
    """Gives the results of one pass over the whole batch, but for rounding, which is the same in every run."""

    def __init__(self, network: Network, slice_size: int | None, threads: int) -> None:
        on_cpu = network.device.type == "cpu"
        weights = sum(parameter.numel() for parameter in network.parameters())
        self._largest_slice = slice_size or (CPU_SLICE_SIZE if on_cpu else GPU_SLICE_SIZE)
        self._threads = threads if on_cpu and network.is_thread_safe else 1
        self._rows_worth_a_thread = _PRODUCTS_WORTH_A_THREAD // max(weights, 1) + 1
        self._pool = ThreadPoolExecutor(self._threads, "slices", torch.set_num_threads, (1,))
        if on_cpu and sys.platform == "linux":
            _keep_freed_memory()

    def infer(self, function: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
        """`function(batch)`, with no gradient. It gives a result for each row."""
        return torch.cat(list(self._map(torch.no_grad()(function), batch)))

    def backward(
        self, terms_of: Callable[[Batch], dict[str, Term]], batch: Batch, parameters: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        """Add the gradient of sum(weight * mean(values)) to the parameters' `grad`, and return each term's mean."""

        def differentiate(part: Batch) -> tuple[list[str], Tensor, Sequence[Tensor | None]]:
            terms = terms_of(part)
            for name, term in terms.items():
                if term.values.shape != (part.size,):
                    raise ValueError(f"The term {name} has shape {tuple(term.values.shape)}, not one number a row.")
            shares = torch.stack([term.values for term in terms.values()]).detach().sum(1) / batch.size
            # Each row's share of the loss has this slope, so the sum need not be built only to be differentiated.
            roots = [term for term in terms.values() if term.weight and term.values.requires_grad]
            if not (roots and parameters):
                return list(terms), shares, [None] * len(parameters)
            slopes = [torch.full_like(term.values, term.weight / batch.size) for term in roots]
            gradients = torch.autograd.grad([term.values for term in roots], parameters, slopes, allow_unused=True)
            return list(terms), shares, gradients

        names: list[str] = []
        means = None
        for names, shares, gradients in self._map(differentiate, batch):  # noqa: B007
            means = shares if means is None else means + shares
            _add_gradients(parameters, gradients)
        assert means is not None
        return dict(zip(names, means.unbind(), strict=True))

    def _map(self, work: Callable[[Batch], Result], batch: Batch) -> Iterator[Result]:
        """The slices' results come in order, whichever thread is faster."""
        threads = max(min(self._threads, batch.size // self._rows_worth_a_thread), 1)
        slices = batch.split(self._slice_size(batch.size, threads))
        return self._pool.map(work, slices) if threads > 1 else map(work, slices)

    def _slice_size(self, rows: int, threads: int) -> int:
        """Equal shares let the threads finish together. A large batch is cut alike for most thread counts."""
        is_large = rows > _USUAL_SHARES * self._largest_slice
        shares = _USUAL_SHARES if is_large else threads
        count = max(shares * ceil(rows / (shares * self._largest_slice)), threads)
        return min(self._largest_slice, _SIZE_STEP * ceil(rows / (_SIZE_STEP * count)))


def _add_gradients(parameters: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> None:
    for parameter, gradient in zip(parameters, gradients, strict=True):
        if gradient is None:
            continue
        if parameter.grad is None:
            # A copy, since autograd may give two parameters one tensor, or a layout that a fused optimiser misreads.
            parameter.grad = torch.empty_like(parameter).copy_(gradient)
        else:
            parameter.grad += gradient


def _keep_freed_memory() -> None:
    """glibc returns freed memory to the system, so each slice would fault its pages in again.

    It holds on to twice the largest block that it has seen freed, if that block was under 32 MB.
    """
    np.empty(31 << 20, np.uint8)
