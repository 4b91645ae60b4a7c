"""Does the work on a batch as one CUDA graph.

A graph has fixed shapes and addresses. So a batch is padded to one of a few sizes, and copied into that size's tensors.
The size follows from the batch alone, so a resumed run pads, and so rounds, as the unbroken one does.
"""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import torch
from torch import Tensor

from scrimmage.buffers.batch import IS_REAL, Batch, Sequences
from scrimmage.devices.graphs import Graph
from scrimmage.devices.scalars import Scalars
from scrimmage.learners.hyperparameters import Hyperparameters

Work = Callable[[Batch, Hyperparameters], Any]  # it returns a Batch, or nothing

_SHAPES_KEPT = 3  # for each kind of work. Each has its own memory for activations
_LEAST_STEP_IN_ROWS = 64
_LEAST_STEP_IN_SEQUENCES = 8


def with_margin(size: int) -> int:
    """An even split gives batches a little over or under `batch_size`. This much more holds them all."""
    return size + size // 64


def padded_size(size: int, least_step: int) -> int:
    """The next of eight sizes for each doubling. They lie just above round numbers, such as 32,768."""
    step = max(1 << size.bit_length() >> 4, least_step)
    below = size // step * step
    return with_margin(below if size <= with_margin(below) else below + step)


class BatchGraphs:
    """`run(work, batch)` is `work(batch, hp)`. With `is_used`, the batch is padded, and hp's numbers are tensors."""

    def __init__(self, device: torch.device, sequence_length: int, *, is_used: bool) -> None:
        self._is_used = is_used
        self._sequence_length = sequence_length
        self._scalars = Scalars(device)
        self._hp: Hyperparameters
        self._branches: list[object] = []  # the Python values that the graphs were captured with
        self._graphs: dict[Work, dict[Hashable, _BatchGraph]] = {}  # by shape, with the last used at the end

    def follow(self, hp: Hyperparameters) -> None:
        """Call this before an update's first batch."""
        self._hp = hp
        if not self._is_used:
            return
        numbers = {name: value for name, value in hp._asdict().items() if not isinstance(value, bool | Mapping | None)}
        scalars: dict[str, Any] = {name: self._scalars.set(name, value) for name, value in numbers.items()}
        settings = {
            name: self._scalars.set(f"settings.{name}", value) if isinstance(value, float) else value
            for name, value in hp.settings.items()
        }
        self._hp = hp._replace(**scalars, settings=settings)
        values = (*self._hp._replace(settings={}), *settings.values())
        branches = [Tensor if isinstance(value, Tensor) else value for value in values]
        if branches != self._branches:
            self._branches = branches
            self.clear()

    def clear(self) -> None:
        """Drop the graphs. Call this when they may be stale."""
        self._graphs.clear()

    def run(self, work: Work, batch: Batch) -> Any:
        """A Batch that it returns holds until the next call with the same work."""
        if not self._is_used:
            return work(batch, self._hp)
        is_real = self._real_rows(batch)
        key = (is_real.shape, tuple(batch))
        graphs = self._graphs.setdefault(work, {})
        graph = graphs.pop(key, None)
        if len(graphs) == _SHAPES_KEPT:
            del graphs[next(iter(graphs))]
        graphs[key] = graph or _BatchGraph(work, batch, is_real.shape, self._hp)
        return graphs[key].run(batch, is_real)

    def _real_rows(self, batch: Batch) -> Tensor:
        """Where its rows stand once it is padded: [rows], or [time, sequences]."""
        if batch.sequences is None:
            rows = batch.size if IS_REAL in batch else padded_size(batch.size, _LEAST_STEP_IN_ROWS)
            return torch.arange(rows, device=batch.device) < batch.size
        time, sequences = batch.sequences.has_row.shape
        padded_time = min(1 << (time - 1).bit_length(), self._sequence_length)
        is_real = batch.sequences.has_row.new_zeros(padded_time, padded_size(sequences, _LEAST_STEP_IN_SEQUENCES))
        is_real[:time, :sequences] = batch.sequences.has_row
        return is_real


class _BatchGraph:
    """One kind of work on batches of one shape."""

    def __init__(self, work: Work, example: Batch, shape: torch.Size, hp: Hyperparameters) -> None:
        rows = shape.numel()
        device = example.device
        inputs = {name: row.new_empty(rows, *row.shape[1:]) for name, row in example.take(slice(1)).items()}
        inputs[IS_REAL] = torch.empty(rows, dtype=torch.float32, device=device)
        padded = Batch.holding(inputs)
        if example.sequences is not None:
            time, sequences = shape
            padded.sequences = Sequences(torch.ones(shape, dtype=torch.bool, device=device), [sequences] * time)
        outputs: dict[str, Tensor] = {}

        def work_in_place() -> None:
            for name, column in (work(padded, hp) or {}).items():
                if name not in outputs:
                    outputs[name] = torch.empty_like(column)
                outputs[name].copy_(column)

        self._inputs = inputs
        self._outputs = outputs
        self._graph = Graph(work_in_place, "a batch", device)

    def run(self, batch: Batch, is_real: Tensor) -> Batch | None:
        is_real = is_real.flatten()
        self._inputs[IS_REAL].copy_(is_real)  # a batch that is padded already has its own, which replaces this
        batch.take_into(is_real.cumsum(0) - 1, self._inputs)  # padding repeats the row before it, so it is finite
        self._graph()
        return Batch.holding(self._outputs) if self._outputs else None
