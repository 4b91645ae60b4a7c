"""Works through a large batch in slices that fit the cache, on several threads.

A slice for each thread scales better than threads within each operation, which wait for one another all the time.
"""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.batch import IS_REAL, Batch
from scrimmage.devices.scalars import Scalar
from scrimmage.learners.batch_graphs import with_margin
from scrimmage.learners.config import CPU_SLICE_SIZE, GPU_SLICE_SIZE
from scrimmage.learners.terms import Term, weighted_sum
from scrimmage.policies.network import Network

_PRODUCTS_WORTH_A_THREAD = 30_000_000
_USUAL_SHARES = 4
_SIZE_STEP = 16  # oneDNN compiles kernels for each new size


class Slicer:
    """Gives the results of one pass over the whole batch, but for rounding, which is the same in every run."""

    def __init__(self, network: Network, slice_size: int | None, threads: int) -> None:
        on_cpu = network.device.type == "cpu"
        weights = sum(parameter.numel() for parameter in network.parameters())
        self._network = network
        self._largest_slice = slice_size or (CPU_SLICE_SIZE if on_cpu else GPU_SLICE_SIZE)
        if not on_cpu:
            self._largest_slice = with_margin(self._largest_slice)  # so that padding makes no further slice
        self._has_a_slice_size = slice_size is not None
        self._threads = threads if on_cpu and network.is_thread_safe else 1
        self._rows_worth_a_thread = _PRODUCTS_WORTH_A_THREAD // max(weights, 1) + 1
        self._pool = ThreadPoolExecutor(self._threads, "slices", torch.set_num_threads, (1,))
        if on_cpu and sys.platform == "linux":
            _keep_freed_memory()

    def infer(self, function: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
        """`function(batch)`, with no gradient. It gives a result for each row."""
        apply = self._pool.map if self._threads_for(batch) > 1 else map
        return torch.cat(list(apply(torch.no_grad()(function), self._slices(batch))))

    def backward(self, terms_of: Callable[[Batch], dict[str, Term]], batch: Batch) -> Batch:
        """Add the gradient of sum(weight * mean(values)) to the network's. Returns each term's values."""
        rows = batch[IS_REAL].sum() if IS_REAL in batch else batch.size
        if self._threads_for(batch) == 1:
            results = [self._backward(terms_of(part), part, rows) for part in self._slices(batch)]
        else:
            results = self._backward_on_threads(terms_of, batch, rows)
        if len(results) == 1:
            return Batch.holding(results[0])
        return Batch.holding({name: torch.cat([values[name] for values in results]) for name in results[0]})

    def _backward(self, terms: dict[str, Term], part: Batch, rows_in_batch: Scalar) -> dict[str, Tensor]:
        loss = _share_of_the_loss(terms, part, rows_in_batch)
        if loss is not None:
            loss.backward()
        return _values_of(terms, part)

    def _backward_on_threads(
        self, terms_of: Callable[[Batch], dict[str, Term]], batch: Batch, rows_in_batch: Scalar
    ) -> list[dict[str, Tensor]]:
        """The threads' gradients are added in the order of their slices, so that the rounding is always the same."""
        parameters = [parameter for parameter in self._network.parameters() if parameter.requires_grad]

        def differentiate(part: Batch) -> tuple[dict[str, Tensor], Sequence[Tensor | None]]:
            terms = terms_of(part)
            loss = _share_of_the_loss(terms, part, rows_in_batch)
            gradients = () if loss is None else torch.autograd.grad(loss, parameters, allow_unused=True)
            return _values_of(terms, part), gradients

        results = []
        for values, gradients in self._pool.map(differentiate, self._slices(batch)):
            results.append(values)
            for parameter, gradient in zip(parameters, gradients, strict=False):
                if gradient is not None:
                    parameter.grad = gradient.clone() if parameter.grad is None else parameter.grad.add_(gradient)
        return results

    def _threads_for(self, batch: Batch) -> int:
        return max(min(self._threads, batch.size // self._rows_worth_a_thread), 1)

    def _slices(self, batch: Batch) -> list[Batch]:
        # Beside a vector game torch has threads of its own. They share out a batch that is too small to give ours.
        is_small = batch.device.type == "cpu" and batch.size < 2 * self._rows_worth_a_thread
        if is_small and torch.get_num_threads() > 1 and not self._has_a_slice_size:
            return [batch]
        return batch.split(self._slice_size(batch.size, self._threads_for(batch)))

    def _slice_size(self, rows: int, threads: int) -> int:
        """Equal shares let the threads finish together. A large batch is cut alike for most thread counts."""
        is_large = rows > _USUAL_SHARES * self._largest_slice
        shares = _USUAL_SHARES if is_large else threads
        count = max(shares * ceil(rows / (shares * self._largest_slice)), threads)
        return min(self._largest_slice, _SIZE_STEP * ceil(rows / (_SIZE_STEP * count)))


def _share_of_the_loss(terms: dict[str, Term], part: Batch, rows_in_batch: Scalar) -> Tensor | None:
    """A slice's part of the batch's loss. None if it depends on no weight that is trained."""
    share = part[IS_REAL] / rows_in_batch if IS_REAL in part else 1 / rows_in_batch  # of each row in a mean
    return weighted_sum(terms, part.size, share)


def _values_of(terms: dict[str, Term], part: Batch) -> dict[str, Tensor]:
    values = {name: term.values.detach() for name, term in terms.items()}
    return values | {IS_REAL: part[IS_REAL]} if IS_REAL in part else values


def _keep_freed_memory() -> None:
    """glibc returns freed memory to the system, so each slice would fault its pages in again.

    It holds on to twice the largest block that it has seen freed, if that block was under 32 MB.
    """
    np.empty(31 << 20, np.uint8)
