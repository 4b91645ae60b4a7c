"""Rows of a rollout, as tensors on the learning device."""

from collections.abc import Iterator, Mapping
from math import ceil

import numpy as np
import torch
from torch import Tensor

from scrimmage.core.state import Array
from scrimmage.devices.transfers import upload

PADDING = -1  # in a table of sequences, after one has ended


class Batch(Mapping[str, Tensor]):
    """Columns by name, each [size, ...]: `batch["obs"]`.

    It holds only the numbers of its rows, and gathers a column when that is read. So a column that no loss term reads
    costs nothing, and the observations are copied a slice at a time.
    """

    def __init__(self, source: dict[str, Tensor], rows: Tensor, own: dict[str, Tensor] | None = None) -> None:
        self.size = len(rows)
        self.sequences: Array | None = None  # see `take_sequences`
        self._source = source
        self._rows = rows
        self._own = own or {}  # columns that already have the batch's rows

    @classmethod
    def of(cls, columns: dict[str, Tensor]) -> "Batch":
        """All the rows of these columns."""
        first = next(iter(columns.values()))
        return cls(columns, torch.arange(len(first), device=first.device))

    @classmethod
    def join(cls, first: Mapping[str, Tensor], second: "Batch") -> "Batch":
        """The rows of both, in the columns of the second."""
        return cls.of({name: torch.cat([first[name], second[name]]) for name in second})

    def __getitem__(self, name: str) -> Tensor:
        if name in self._own:
            return self._own[name]
        if name not in self._source:
            raise KeyError(f"There is no column {name!r}. There are: {', '.join(self)}.")
        return self._source[name].index_select(0, self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._source | self._own)

    def __len__(self) -> int:
        return len(self._source | self._own)

    def with_columns(self, **columns: Tensor) -> "Batch":
        """The same rows, with these columns added or replaced."""
        batch = Batch(self._source, self._rows, self._own | columns)
        batch.sequences = self.sequences
        return batch

    def take(self, rows: Tensor | Array | slice) -> "Batch":
        """These of its rows."""
        index = upload(rows, self._rows.device) if isinstance(rows, np.ndarray) else rows
        return Batch(self._source, self._rows[index], {name: column[index] for name, column in self._own.items()})

    def take_sequences(self, tables: list[Array]) -> list["Batch"]:
        """A batch of the rows in each table of [sequences, time], whose longest sequences come first.

        It has every sequence's first row, then every second one, and so on. Its `sequences` is the same table, in its
        own row numbers.
        """
        in_order = self.take(np.concatenate([table.T[table.T != PADDING] for table in tables]))  # one upload for all
        batches = []
        start = 0
        for table in tables:
            is_step = table.T != PADDING
            batch = in_order.take(slice(start, start + int(is_step.sum())))
            numbers = np.full(is_step.shape, PADDING)
            numbers[is_step] = np.arange(batch.size)
            batch.sequences = numbers.T
            batches.append(batch)
            start += batch.size
        return batches

    def split(self, size: int) -> list["Batch"]:
        """Slices of at most `size` rows. Sequences stay whole, so a slice of those may be one sequence larger."""
        if self.size <= size:
            return [self]
        table = self.sequences
        if table is None:
            return [self.take(slice(start, start + size)) for start in range(0, self.size, size)]
        # Dealt out in turn, the slices get long and short sequences alike, and so nearly equal sizes.
        count = min(ceil(self.size / size), len(table))
        return self.take_sequences([table[first::count] for first in range(count)])

    def successors(self) -> "Batch":
        """The row that follows each of these steps in their rollout. A joined batch has lost these links."""
        return Batch(self._source, self["successor"].long())
