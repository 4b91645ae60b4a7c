"""The episodes that ES asks for at one time, and what has come of them."""

from dataclasses import dataclass, field

import numpy as np

from scrimmage.core.lineups import MAIN
from scrimmage.core.state import Array, State


@dataclass
class Round:
    """It plays one member of the meta-population: unperturbed, or its candidates, or both."""

    number: int
    member: int
    unperturbed: int  # episodes
    population: int
    episodes: int  # for each candidate
    heat_size: int
    seed: int
    sigma: float
    action_noise: float
    heats_given: int = 0
    results: list[tuple[int, float | None, list[float] | None]] = field(
        default_factory=list
    )  # variant, fitness, behaviour

    @property
    def progress(self) -> float:
        return len(self.results) / (self.unperturbed + self.population * self.episodes)

    def next_variants(self) -> tuple[int, ...] | None:
        place = (self.heats_given - self.unperturbed) * self.heat_size
        if place >= self.population * self.episodes:
            return None
        self.heats_given += 1
        return (MAIN,) if place < 0 else tuple((place + each) % self.population for each in range(self.heat_size))

    def fitness(self) -> Array:
        """The mean for each candidate, and last that of the unperturbed policy. NaN for one that never had a seat."""
        totals, counts = np.zeros((2, self.population + 1))
        for variant, fitness, _ in self.results:
            if fitness is not None:
                totals[variant] += fitness
                counts[variant] += 1
        means: Array = np.divide(totals, counts, out=np.full(len(totals), np.nan), where=counts > 0)
        return means

    def behaviors(self) -> list[Array | None]:
        """Means, in the order of `fitness`."""
        seen: list[list[list[float]]] = [[] for _ in range(self.population + 1)]
        for variant, _, behavior in self.results:
            if behavior is not None and np.isfinite(behavior).all():
                seen[variant].append(behavior)
        return [np.mean(each, axis=0) if each else None for each in seen]

    def state_dict(self) -> State:
        return vars(self) | {"results": list(self.results)}
