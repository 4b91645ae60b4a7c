"""Fitness to utilities, as pure functions of arrays of shape [candidates]. Equal fitness gets equal utility."""

from collections.abc import Callable

import numpy as np

from scrimmage.core.state import Array

Ranker = Callable[[Array], Array]


def ranks(fitness: Array) -> Array:
    """From 0 for the worst. Ties share the mean of their places."""
    _, group, sizes = np.unique(fitness, return_inverse=True, return_counts=True)
    places: Array = (sizes.cumsum() - (sizes + 1) / 2)[group]
    return places


def centered(fitness: Array) -> Array:
    """rank / (n - 1) - 1/2"""
    return ranks(fitness) / (len(fitness) - 1) - 0.5


def double_positive(fitness: Array) -> Array:
    utilities = centered(fitness)
    return np.where(utilities > 0, 2 * utilities, utilities)


def semi_centered(fitness: Array) -> Array:
    """(rank / n + 0.29)^2 - 1/2"""
    return (ranks(fitness) / len(fitness) + 0.29) ** 2 - 0.5


def max_normalized(fitness: Array) -> Array:
    """2 (f - min) / (max - min) - 1"""
    span = np.ptp(fitness)
    utilities: Array = 2 * (fitness - fitness.min()) / span - 1 if span else np.zeros(len(fitness))
    return utilities


def z_score(fitness: Array) -> Array:
    """(f - mean) / std"""
    shifted = fitness - fitness[0]  # so that equal values cancel exactly
    utilities: Array = (shifted - shifted.mean()) / (shifted.std() + 1e-8)
    return utilities


def elite_shares(fitness: Array, fraction: float) -> Array:
    """1 for the best max(1, floor(fraction * n)), and 0 for the rest. Ties at the border share the places left."""
    kept = max(1, int(fraction * len(fitness) + 1e-9))
    border = np.sort(fitness)[-kept]
    above, tied = fitness > border, fitness == border
    shares: Array = above + tied * (kept - above.sum()) / tied.sum()
    return shares


def elite(fitness: Array, fraction: float) -> Array:
    """Centred ranks for the best m alone, times n / m, so that a mean over all is a mean over them."""
    shares = elite_shares(fitness, fraction)
    utilities: Array = centered(fitness) * shares / shares.mean()
    return utilities


def multi_objective(first: Array, second: Array, weight: float, ranker: Ranker = centered) -> Array:
    """weight * u(first) + (1 - weight) * u(second)"""
    return weight * ranker(first) + (1 - weight) * ranker(second)


RANKERS: dict[str, Ranker] = {
    ranker.__name__: ranker for ranker in (centered, double_positive, semi_centered, max_normalized, z_score)
}
