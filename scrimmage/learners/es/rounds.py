"""A round of ES: a fixed list of episodes, and their results."""

from dataclasses import dataclass, field

import numpy as np

from scrimmage.core.lineups import MAIN
from scrimmage.core.state import Array, State

# One episode's variant, fitness and behaviour. The last two are None if the episode gave none.
Result = tuple[int, float | None, list[float] | None]


@dataclass
class Round:
    """The episodes of one member of the meta-population: of its unperturbed policy, of its candidates, or of both.

    They are handed out as episode requests, whose variants play the same seed, side and opponent.
    The fields' names are keys in checkpoints.
    """

    number: int
    member: int
    unperturbed: int  # episodes of the unperturbed policy
    population: int  # candidates
    episodes: int  # for each candidate
    request_size: int  # candidates in one episode request
    seed: int  # of the candidates' noise
    sigma: float
    action_noise: float
    requests_given: int = 0  # episode requests handed out so far
    results: list[Result] = field(default_factory=list)

    @property
    def progress(self) -> float:
        """The share of the round's episodes that have ended."""
        total_episodes = self.unperturbed + self.population * self.episodes
        return len(self.results) / total_episodes

    def next_variants(self) -> tuple[int, ...] | None:
        """The variants of the next episode request, or None once all have been handed out.

        The unperturbed policy comes first, one episode a request. Then the candidates go round `episodes` times.
        """
        if self.requests_given < self.unperturbed:
            self.requests_given += 1
            return (MAIN,)
        candidate_requests = self.requests_given - self.unperturbed
        first = candidate_requests * self.request_size
        if first >= self.population * self.episodes:
            return None
        self.requests_given += 1
        return tuple(episode % self.population for episode in range(first, first + self.request_size))

    def fitness(self) -> Array:
        """Each variant's mean fitness, [population + 1]. NaN for one that never had a seat.

        The unperturbed policy comes last, so that `MAIN`, which is -1, indexes it.
        """
        variants = np.array([variant for variant, fitness, _ in self.results if fitness is not None], np.intp)
        scores = np.array([fitness for _, fitness, _ in self.results if fitness is not None])
        return self._means(variants, scores[:, None])[:, 0]

    def behaviors(self) -> Array:
        """Each variant's mean behaviour, [population + 1, size]. NaN for one that showed no finite behaviour."""
        shown = [(variant, behavior) for variant, _, behavior in self.results if behavior is not None]
        if not shown:
            return np.full((self.population + 1, 1), np.nan)
        variants, behaviors = map(np.array, zip(*shown, strict=True))
        is_finite = np.isfinite(behaviors).all(axis=1)
        return self._means(variants[is_finite], behaviors[is_finite])

    def _means(self, variants: Array, values: Array) -> Array:
        """From [episodes, size] to [population + 1, size]."""
        totals = np.zeros((self.population + 1, values.shape[1]))
        counts = np.zeros((self.population + 1, 1))
        np.add.at(totals, variants, values)
        np.add.at(counts, variants, 1)
        means: Array = np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)
        return means

    def state_dict(self) -> State:
        """The fields, from which `Round(**state)` makes the round again."""
        return vars(self) | {"results": list(self.results)}
