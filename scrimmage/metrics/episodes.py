"""Sums up the episodes that end during an iteration."""

import math
from copy import deepcopy

from scrimmage.metrics.log import Metrics
from scrimmage.state import State

SPREADS = ("episode_return", "episode_length")


class EpisodeTally:
    """Keeps a count, a sum, a sum of squares and the extremes under each name, so its size is fixed."""

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}
        self._counts = {"episodes": 0, "episodes_aborted": 0}

    def count(self, *, aborted: bool) -> None:
        self._counts["episodes_aborted" if aborted else "episodes"] += 1

    def add(self, name: str, value: float) -> None:
        if math.isfinite(value):
            count, total, squares, low, high = self._sums.get(name) or (0, 0.0, 0.0, value, value)
            self._sums[name] = [count + 1, total + value, squares + value * value, min(low, value), max(high, value)]

    def take(self) -> Metrics:
        """The means since the last call, with the spread of returns and lengths."""
        metrics: Metrics = dict.fromkeys(SPREADS)
        for name, (count, total, squares, low, high) in self._sums.items():
            mean = metrics[name] = total / count
            if name.endswith(SPREADS):
                std = math.sqrt(max(squares / count - mean * mean, 0.0))
                metrics |= {f"{name}_std": std, f"{name}_min": low, f"{name}_max": high}
        metrics |= self._counts
        self._sums, self._counts = {}, dict.fromkeys(self._counts, 0)
        return metrics

    def state_dict(self) -> State:
        return deepcopy({"sums": self._sums, "counts": self._counts})

    def load_state_dict(self, state: State) -> None:
        self._sums, self._counts = state["sums"], state["counts"]
