"""The metrics of an update's batches."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from scrimmage.learners import losses

Terms = Mapping[str, Tensor]  # each has a number for each row of a slice, or for each optimiser step

_ENTRIES_PER_SUM = 64


class MetricsAccumulator:
    """Adds terms up many entries at a time, since on a small batch each operation costs more than its arithmetic."""

    def __init__(self, clip: float) -> None:
        self._clip = clip
        self._entries: list[Terms] = []
        self._sums: dict[str, Tensor | float] = defaultdict(float)
        self._counts: dict[str, int] = defaultdict(int)

    def add(self, entries: Iterable[Terms]) -> None:
        self._entries += entries
        if len(self._entries) >= _ENTRIES_PER_SUM:
            self._add_up()

    def means(self) -> dict[str, float]:
        self._add_up()
        return {name: float(total) / self._counts[name] for name, total in self._sums.items()}

    def _add_up(self) -> None:
        columns, self._entries = joined(self._entries), []
        if (log_ratio := columns.pop("log_ratio", None)) is not None:
            columns |= {"kl": losses.kl_estimate(log_ratio), "clip_fraction": log_ratio.expm1().abs() > self._clip}
        for name, column in columns.items():
            self._sums[name] = column.sum() + self._sums[name]
            self._counts[name] += len(column)


def joined(entries: Iterable[Terms]) -> dict[str, Tensor]:
    pieces = defaultdict(list)
    for entry in entries:
        for name, piece in entry.items():
            pieces[name].append(piece)
    return {name: torch.cat(column) for name, column in pieces.items()}
