"""EPO's genetic step: measure the genes' fitness, test whether they really differ, and breed new ones."""

import math
from copy import deepcopy
from statistics import NormalDist

import numpy as np

from scrimmage.core.state import Array, State
from scrimmage.learners.config import EPOConfig

_ROWS_KEPT = 100  # the shared weights move on, so old results say little
_OPEN_REQUESTS_KEPT = 4096


class FitnessTable:
    """The genes' recent fitness, with a row for each episode request that every gene has finished.

    The genes of a request play the same seed, side and opponent, so all are compared on the same episodes.
    """

    def __init__(self, genes: int) -> None:
        self._genes = genes
        # The results of unfinished requests, by request and then by gene. The keys are text, as JSON's must be.
        self._open: dict[str, dict[str, list[float]]] = {}
        self._rows: list[list[float]] = []

    @property
    def rows(self) -> Array:
        """Fitness, [requests, genes], from the oldest request to the newest."""
        return np.array(self._rows).reshape(-1, self._genes)

    def add(self, request: int, gene: int, fitness: float, least_rows: int) -> None:
        """Take one episode's fitness. Old rows are dropped, but never so that fewer than `least_rows` are left."""
        key = str(request)
        results = self._open.setdefault(key, {})
        results.setdefault(str(gene), []).append(fitness)
        if len(results) == self._genes:
            row = [float(np.mean(results[str(each)])) for each in range(self._genes)]
            kept = max(_ROWS_KEPT, least_rows)
            self._rows = [*self._rows, row][-kept:]  # a new list, because an earlier `state_dict` shares the old one
            del self._open[key]
        elif len(self._open) > _OPEN_REQUESTS_KEPT:
            oldest = next(iter(self._open))
            del self._open[oldest]

    def clear(self) -> None:
        """Forget every result, those of unfinished requests too."""
        self._open = {}
        self._rows = []

    def state_dict(self) -> State:
        return {"open": deepcopy(self._open), "rows": self._rows}

    def load_state_dict(self, state: State) -> None:
        self._open = deepcopy(state["open"])
        self._rows = state["rows"]


def is_spread_real(rows: Array, config: EPOConfig) -> bool:
    """Whether the best and the worst gene differ by enough to matter, and by more than chance would make them.

    `rows` is fitness, [requests, genes].
    """
    requests, genes = rows.shape
    if requests < config.fitness_episodes:
        return False
    fitness = rows.mean(axis=0)
    enough_to_matter = config.min_spread * abs(np.median(fitness))
    # Even among equal genes, the best and the worst are about this many standard errors apart (Blom's estimate).
    range_of_equals = 2 * NormalDist().inv_cdf((genes - 0.375) / (genes + 0.25))
    beyond_chance = (range_of_equals + config.min_standard_errors) * _standard_error(rows)
    return bool(np.ptp(fitness) > max(enough_to_matter, beyond_chance))


def _standard_error(rows: Array) -> float:
    """The standard error of a gene's mean fitness, from a two-way analysis of variance.

    An episode that is hard for all genes alike does not blur their order, so that effect is taken out first.
    """
    requests, genes = rows.shape
    gene_means = rows.mean(axis=0)
    request_means = rows.mean(axis=1, keepdims=True)
    residuals = rows - gene_means - request_means + rows.mean()
    degrees_of_freedom = (requests - 1) * (genes - 1)
    variance = np.square(residuals).sum() / degrees_of_freedom
    return math.sqrt(variance / requests)


def select(fitness: Array, config: EPOConfig, rng: np.random.Generator) -> list[list[int]]:
    """Choose the genes to replace by their fitness, [genes]. Returns [gene, parent, parent] for each.

    The worst are replaced, but never the best gene or the master. The parents come from the best half.
    """
    best_first = np.argsort(-fitness, kind="stable").tolist()
    replaceable = best_first[1:]
    if config.master:
        replaceable = [gene for gene in replaceable if gene != 0]
    count = max(1, int(config.replaced_fraction * len(fitness)))
    replaced = replaceable[-count:]

    survivors = [gene for gene in best_first if gene not in replaced]
    elite = survivors[: max(len(fitness) // 2, 1)]
    replacements = []
    for gene in replaced:
        parents = rng.choice(elite, 2, replace=len(elite) < 2).tolist()
        replacements.append([gene, *parents])
    return replacements


def child(first: Array, second: Array, crossover: str, mutation: float, rng: np.random.Generator) -> Array:
    """A new gene from two parents, [gene_size] each: their mean or a random blend, plus Gaussian noise."""
    share: Array | float = 0.5
    if crossover == "blend":
        logits = rng.standard_normal(len(first))
        share = 1 / (1 + np.exp(-logits))
    crossed = share * first + (1 - share) * second
    gene: Array = crossed + mutation * rng.standard_normal(len(first))
    return gene
