"""Statistics of match results: win rates, confidence intervals and cycles."""

import math
from collections import deque
from collections.abc import Mapping, Sequence

from scrimmage.core.state import State

Z_95 = 1.959964  # standard errors on each side of a 95% interval


def wilson_interval(successes: float, trials: float, z: float = Z_95) -> list[float]:
    """Wilson's 95% confidence interval for the chance of a success, as [low, high].

    With p = successes / n and k = z^2 / n, it is (p + k / 2 +- sqrt(k p (1 - p) + k^2 / 4)) / (1 + k).
    """
    p = successes / trials
    k = z**2 / trials
    centre = p + k / 2
    half_width = math.sqrt(k * p * (1 - p) + k**2 / 4)
    low = (centre - half_width) / (1 + k)
    high = (centre + half_width) / (1 + k)
    return [0.0 if p == 0 else low, 1.0 if p == 1 else high]  # rounding would miss these ends


def record(wins: int, draws: int, losses: int, different: int | None = None) -> State:
    """One player's results for a report: the counts, the win rate, and an interval for each as a share of the games.

    A draw counts half toward `win_rate`, whose interval is therefore on the wide side.
    If some games repeat others, the intervals are those of the `different` ones.
    """
    games = wins + draws + losses
    points = wins + draws / 2
    trials = different or games
    counts = {"win_rate": points, "wins": wins, "draws": draws, "losses": losses}
    return {
        "win_rate": points / games,
        "wins": wins,
        "draws": draws,
        "losses": losses,
        "intervals": {name: wilson_interval(count * trials / games, trials) for name, count in counts.items()},
    }


def goal_share(
    scores: Sequence[tuple[int, int]], different: int | None = None, z: float = Z_95
) -> tuple[float, list[float]]:
    """One side's share of the goals, from each match's goals for and against, and its 95% interval.

    Goals in one match may be correlated. So if the variance between matches is larger than for independent goals, the
    number of goals is divided by that ratio (the design effect). With no goals, the result is 0.5 in [0, 1].
    If some matches repeat others, only the `different` ones' share of the goals counts.
    """
    goals = sum(map(sum, scores))
    if not goals:
        return 0.5, [0.0, 1.0]
    share = sum(scored for scored, _ in scores) / goals
    spread = sum((scored - share * (scored + conceded)) ** 2 for scored, conceded in scores)
    if_independent = goals * share * (1 - share) * (len(scores) - 1) / len(scores)
    effective = goals / max(spread / if_independent, 1) if if_independent else goals
    effective *= (different or len(scores)) / len(scores)
    return share, wilson_interval(share * effective, effective, z)


def cycles(beats: Mapping[str, list[str]]) -> list[list[str]]:
    """Rings like rock, scissors, paper, in which each player beats the next and the last beats the first.

    `beats` lists whom each player beats. Returns the shortest ring through each player, without repeats.
    """
    rings: dict[frozenset[str], list[str]] = {}
    for player in beats:
        ring = _shortest_ring(player, beats)
        if ring is not None:
            rings.setdefault(frozenset(ring), ring)
    return list(rings.values())


def _shortest_ring(first: str, beats: Mapping[str, list[str]]) -> list[str] | None:
    """A breadth-first search from `first` for a player who beats it."""
    paths = deque([[first]])
    seen = {first}
    while paths:
        path = paths.popleft()
        beaten = beats[path[-1]]
        if first in beaten:
            return path
        for player in beaten:
            if player not in seen:
                paths.append([*path, player])
        seen.update(beaten)
    return None
