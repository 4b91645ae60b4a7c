"""Which genes are fitter than others beyond doubt, and their children."""

import math
from copy import deepcopy
from statistics import NormalDist

import numpy as np

from scrimmage.core.state import Array, State
from scrimmage.learners.config import EPOConfig

_HEATS_KEPT = 100  # the shared weights move on, so old results say little
_OPEN_HEATS_KEPT = 4096


class FitnessTable:
    """A row for each heat that every gene has finished, so that all are compared on the same episodes."""

    def __init__(self, genes: int) -> None:
        self._genes = genes
        self._open: dict[str, dict[str, list[float]]] = {}  # by heat, then by gene
        self._rows: list[list[float]] = []

    @property
    def rows(self) -> Array:
        return np.array(self._rows).reshape(-1, self._genes)

    def add(self, heat: int, gene: int, fitness: float, least_rows: int) -> None:
        results = self._open.setdefault(str(heat), {})
        results.setdefault(str(gene), []).append(fitness)
        if len(results) == self._genes:
            row = [float(np.mean(results[str(each)])) for each in range(self._genes)]
            self._rows = [*self._rows, row][-max(_HEATS_KEPT, least_rows) :]
            del self._open[str(heat)]
        elif len(self._open) > _OPEN_HEATS_KEPT:
            del self._open[next(iter(self._open))]

    def clear(self) -> None:
        self._open, self._rows = {}, []

    def state_dict(self) -> State:
        return {"open": deepcopy(self._open), "rows": self._rows}

    def load_state_dict(self, state: State) -> None:
        self._open, self._rows = deepcopy(state["open"]), state["rows"]


def is_spread_real(rows: Array, config: EPOConfig) -> bool:
    """Whether the best and the worst gene differ by enough, and by more than the extremes of equals would.

    `rows` is [heats, genes]. What a heat does to all genes alike is no noise, so it is taken out first.
    """
    heats, genes = rows.shape
    if heats < config.fitness_episodes:
        return False
    fitness = rows.mean(axis=0)
    residuals = rows - fitness - rows.mean(axis=1, keepdims=True) + rows.mean()
    error = math.sqrt(np.square(residuals).sum() / ((heats - 1) * (genes - 1)) / heats)
    range_of_equals = 2 * NormalDist().inv_cdf((genes - 0.375) / (genes + 0.25))  # Blom's estimate
    noise = (range_of_equals + config.min_standard_errors) * error
    return bool(np.ptp(fitness) > max(config.min_spread * abs(np.median(fitness)), noise))


def select(fitness: Array, config: EPOConfig, rng: np.random.Generator) -> list[list[int]]:
    """[gene to replace, parent, parent] for the worst. The parents come from the best half, and the best gene stays."""
    best, *rest = np.argsort(-fitness, kind="stable").tolist()
    replaceable = [gene for gene in rest if gene or not config.master]
    doomed = replaceable[-max(1, int(config.replaced_fraction * len(fitness))) :]
    elite = [gene for gene in [best, *rest] if gene not in doomed][: max(len(fitness) // 2, 1)]
    return [[gene, *rng.choice(elite, 2, replace=len(elite) < 2).tolist()] for gene in doomed]


def child(first: Array, second: Array, crossover: str, mutation: float, rng: np.random.Generator) -> Array:
    share = 1 / (1 + np.exp(-rng.standard_normal(len(first)))) if crossover == "blend" else 0.5
    gene: Array = share * first + (1 - share) * second + mutation * rng.standard_normal(len(first))
    return gene
