"""What a set of games says about who is better."""

import math
from collections import deque
from collections.abc import Mapping

from scrimmage.core.state import State

_Z = 1.959964  # for 95%


def wilson_interval(successes: float, trials: int) -> list[float]:
    share, spread = successes / trials, _Z**2 / trials
    half_width = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return [min(max((share + spread / 2 + sign * half_width) / (1 + spread), 0.0), 1.0) for sign in (-1, 1)]


def record(wins: int, draws: int, losses: int) -> State:
    """A draw counts half toward `win_rate`, whose interval is therefore on the wide side."""
    games, counts = wins + draws + losses, {"wins": wins, "draws": draws, "losses": losses}
    shares = {"win_rate": wins + draws / 2, **counts}
    intervals = {name: wilson_interval(count, games) for name, count in shares.items()}
    return {"win_rate": shares["win_rate"] / games, **counts, "intervals": intervals}


def cycles(beats: Mapping[str, list[str]]) -> list[list[str]]:
    """The shortest ring through each player, in which each beats the next and the last beats the first."""
    rings: dict[frozenset[str], list[str]] = {}
    for first in beats:
        paths, seen = deque([[first]]), {first}
        while paths and first not in beats[paths[0][-1]]:
            path = paths.popleft()
            paths.extend([*path, beaten] for beaten in beats[path[-1]] if beaten not in seen)
            seen.update(beats[path[-1]])
        if paths:
            rings.setdefault(frozenset(paths[0]), paths[0])
    return list(rings.values())
