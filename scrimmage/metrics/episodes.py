"""Sums up the episodes that end during an iteration."""

import math
from copy import deepcopy

from scrimmage.core.state import State
from scrimmage.metrics.log import Metrics

SPREADS = ("episode_return", "episode_length")
_NO_EPISODES = {"episodes": 0, "episodes_aborted": 0}


class EpisodeTally:
    """Keeps a count, a sum, a sum of squares and the extremes under each name, so its size is fixed."""

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}
        self._counts = dict(_NO_EPISODES)

    def count(self, *, aborted: bool) -> None:
        self._counts["episodes_aborted" if aborted else "episodes"] += 1

    def add_up(self, name: str, count: int) -> None:
        self._counts[name] = self._counts.get(name, 0) + count

    def add(self, name: str, value: float) -> None:
        if math.isfinite(value):
            count, total, squares, low, high = self._sums.get(name) or (0, 0.0, 0.0, value, value)
            self._sums[name] = [count + 1, total + value, squares + value * value, min(low, value), max(high, value)]

    def take(self, games: int) -> Metrics:
        """The means since they were last taken, with the spread of returns and lengths.

        The game's own numbers wait for half as many episodes as there are games. Games that began together time out
        together, and the few episodes that end in between are the unusual ones.
        """
        metrics: Metrics = dict.fromkeys(SPREADS)
        held = {name: sums for name, sums in self._sums.items() if name.startswith("game/")}
        if 2 * max((sums[0] for sums in held.values()), default=0) >= games:
            held = {}
        for name, (count, total, squares, low, high) in self._sums.items():
            if name in held:
                continue
            mean = metrics[name] = total / count
            if name.endswith(SPREADS):
                std = math.sqrt(max(squares / count - mean * mean, 0.0))
                metrics |= {f"{name}_std": std, f"{name}_min": low, f"{name}_max": high}
        metrics |= self._counts
        self._sums, self._counts = held, dict(_NO_EPISODES)
        return metrics

    def state_dict(self) -> State:
        return deepcopy({"sums": self._sums, "counts": self._counts})

    def load_state_dict(self, state: State) -> None:
        self._sums, self._counts = state["sums"], state["counts"]
