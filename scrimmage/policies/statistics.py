"""Means and variances. A device sums an iteration's rows, and the host keeps the run's totals in float64."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scrimmage.core.state import Array, State

_NUMBERS_AT_ONCE_ON_A_CPU = 1 << 18  # they stay in the cache
_NUMBERS_AT_ONCE_ON_A_GPU = 1 << 25


class Moments(NamedTuple):
    """Of some rows, for each of their entries. The arrays have one shape."""

    rows: Array
    mean: Array
    variance: Array

    def pooled(self, entries: Array) -> "Moments":
        """For a table of entries, [alike, n]: the moments of each of its n columns, taken as one sample."""
        rows, mean, variance = (array[entries] for array in self)
        shares = rows / np.maximum(rows.sum(axis=0), 1)
        pooled_mean = (shares * mean).sum(axis=0)
        pooled_variance = (shares * (variance + (mean - pooled_mean) ** 2)).sum(axis=0)
        return Moments(rows.sum(axis=0), pooled_mean, pooled_variance)


def moments_of(column: Tensor, rows: Tensor, is_counted: Callable[[Tensor], Tensor] | None = None) -> Moments:
    """Of these rows of a column, [all rows, size], with one download. `is_counted` says which entries of rows count.

    It sums the differences from the first row. So float32 is enough, and a constant's variance is exactly 0.
    """
    at_once = _NUMBERS_AT_ONCE_ON_A_CPU if column.is_cpu else _NUMBERS_AT_ONCE_ON_A_GPU
    origin = column.index_select(0, rows[:1]).float()
    if is_counted is not None:
        origin = origin.where(is_counted(origin), 0)
    counts, sums, squares = origin.new_zeros(3, column.shape[1])
    for own_rows in rows.split(max(at_once // column.shape[1], 1)):
        chunk = column.index_select(0, own_rows).float()
        if is_counted is None:
            counts += len(chunk)
            differences = chunk.sub_(origin)
        else:
            counted = is_counted(chunk)
            counts += counted.sum(0)
            differences = chunk.sub_(origin).where(counted, 0)
        sums += differences.sum(0)
        squares += differences.square_().sum(0)

    totals = torch.stack([origin[0], counts, sums, squares]).cpu().numpy()
    first, count, total, total_square = np.nan_to_num(totals).astype(np.float64)  # a sum that overflowed stays finite
    shift = total / np.maximum(count, 1)
    return Moments(count, first + shift, np.maximum(total_square / np.maximum(count, 1) - shift**2, 0))


class RunningMoments:
    """The mean and the variance of each of `size` entries, over all rows so far. Its arrays are never written to."""

    def __init__(self, size: int) -> None:
        self.count = 0
        self.mean = np.zeros(size)
        self.variance = np.ones(size)

    def merge(self, count: int, mean: Array | float, variance: Array | float) -> None:
        """Take in the moments of `count` more rows, by Chan's formula."""
        self.count += count
        weight = count / self.count
        shift = mean - self.mean
        self.variance = (1 - weight) * (self.variance + weight * shift**2) + weight * variance
        self.mean = self.mean + weight * shift

    def state_dict(self) -> State:
        return {"count": np.array([self.count], np.int64), "mean": self.mean, "variance": self.variance}

    def load_state_dict(self, state: State) -> None:
        self.count = int(state["count"][0])
        self.mean = state["mean"]
        self.variance = state["variance"]
