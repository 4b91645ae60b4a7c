"""Fitness shaping: pure functions from fitness, [candidates], to the utilities that weigh the update, [candidates].

Equal fitness gets equal utility. Below, n is the number of candidates and f is their fitness.
"""

from collections.abc import Callable

import numpy as np

from scrimmage.core.state import Array

Ranker = Callable[[Array], Array]


def ranks(fitness: Array) -> Array:
    """From 0 for the worst to n - 1 for the best. Ties share the mean of their places."""
    _, group_of, group_sizes = np.unique(fitness, return_inverse=True, return_counts=True)
    group_ends = group_sizes.cumsum()
    mean_places = group_ends - (group_sizes + 1) / 2
    places: Array = mean_places[group_of]
    return places


def centered(fitness: Array) -> Array:
    """Ranks spread evenly from -1/2 to 1/2: rank / (n - 1) - 1/2."""
    return ranks(fitness) / (len(fitness) - 1) - 0.5


def double_positive(fitness: Array) -> Array:
    """Centred ranks, in which the better half counts double."""
    utilities = centered(fitness)
    return np.where(utilities > 0, 2 * utilities, utilities)


def semi_centered(fitness: Array) -> Array:
    """Squared ranks, which favour the best: (rank / n + 0.29)^2 - 1/2."""
    return (ranks(fitness) / len(fitness) + 0.29) ** 2 - 0.5


def max_normalized(fitness: Array) -> Array:
    """Fitness scaled to run from -1 to 1: 2 (f - min) / (max - min) - 1. All 0 if all are equal."""
    span = np.ptp(fitness)
    if span == 0:
        return np.zeros(len(fitness))
    utilities: Array = 2 * (fitness - fitness.min()) / span - 1
    return utilities


def z_score(fitness: Array) -> Array:
    """Standardised fitness: (f - mean) / std."""
    shifted = fitness - fitness[0]  # so that equal values cancel exactly
    utilities: Array = (shifted - shifted.mean()) / (shifted.std() + 1e-8)
    return utilities


def elite_shares(fitness: Array, fraction: float) -> Array:
    """1 for the best max(1, floor(fraction * n)), and 0 for the rest. Ties at the border share the places left."""
    places = max(1, int(fraction * len(fitness) + 1e-9))  # 0.29 * 100 falls just short of 29
    border = np.sort(fitness)[-places]
    is_above = fitness > border
    is_tied = fitness == border
    places_left = places - is_above.sum()
    shares: Array = is_above + is_tied * places_left / is_tied.sum()
    return shares


def elite(fitness: Array, fraction: float) -> Array:
    """Centred ranks for the best m alone, times n / m, so that a mean over all is a mean over them."""
    shares = elite_shares(fitness, fraction)
    utilities: Array = centered(fitness) * shares / shares.mean()
    return utilities


def multi_objective(first: Array, second: Array, weight: float, ranker: Ranker = centered) -> Array:
    """A blend of two objectives, [candidates] each. They are ranked apart, so their units do not matter."""
    return weight * ranker(first) + (1 - weight) * ranker(second)


# By their names in the config. `elite` is not among them, because it also needs a fraction.
RANKERS: dict[str, Ranker] = {
    "centered": centered,
    "double_positive": double_positive,
    "semi_centered": semi_centered,
    "max_normalized": max_normalized,
    "z_score": z_score,
}
