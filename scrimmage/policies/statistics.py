"""Running mean and variance."""

import numpy as np

from scrimmage.core.state import Array, State

_CHUNK_ROWS = 4096  # keeps the float64 copy in cache


class RunningMoments:
    """The mean and the variance of each of `size` entries, over all rows so far. Its arrays are never written to."""

    def __init__(self, size: int) -> None:
        self.count = 0
        self.mean = np.zeros(size)
        self.variance = np.ones(size)

    def add(self, rows: Array) -> None:
        """Take in [rows, size]."""
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = rows[start : start + _CHUNK_ROWS].astype(np.float64)
            self.merge(len(chunk), chunk.mean(axis=0), chunk.var(axis=0))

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
