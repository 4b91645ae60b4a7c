"""Adds up the reward's terms, and keeps account of each one's part in an episode."""

from collections.abc import Mapping

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.references import resolve
from scrimmage.core.schedules import peak
from scrimmage.core.state import Array
from scrimmage.games.rocket_league.config import RewardConfig
from scrimmage.games.rocket_league.rewards import REWARDS, shared_out
from scrimmage.games.rocket_league.state import ArenaState


class RewardMix:
    def __init__(self, terms: Mapping[str, RewardConfig], arenas: int, slots: int) -> None:
        self._names = list(terms)
        self._functions = [
            resolve(term.function, f"rewards.{name}.function") if term.function else REWARDS[name]
            for name, term in terms.items()
        ]
        self._wrapped = {
            index: term.zero_sum for index, term in enumerate(terms.values()) if term.zero_sum or peak(term.team_spirit)
        }
        self._terms, self._totals, self._magnitudes = np.zeros((3, len(terms), arenas, slots), np.float32)

    def __call__(self, state: ArenaState, weights: Array, team_spirits: Array, counts: Array) -> Array:
        """[arenas, cars]. The weights and spirits are [arenas, terms]; `counts` marks the cars that have acted."""
        for index, function in enumerate(self._functions):
            term = function(state)
            if np.shape(term) != counts.shape:
                raise UserError(
                    f"The reward {self._names[index]!r} has shape {np.shape(term)}. "
                    f"Return one number for each car slot: [arenas, cars], here {counts.shape}."
                )
            self._terms[index] = np.where(counts, term, 0)  # an empty slot may well have made a NaN
        for index, zero_sum in self._wrapped.items():
            mixed = shared_out(self._terms[index], state.present, team_spirits[:, index], zero_sum=zero_sum)
            self._terms[index] = mixed * counts
        self._terms *= weights.T[:, :, None]
        self._totals += self._terms
        self._magnitudes += np.abs(self._terms)
        total: Array = self._terms.sum(axis=0)
        return total

    def clear(self, arena: int) -> None:
        self._totals[:, arena] = self._magnitudes[:, arena] = 0

    def stats(self, arena: int, cars: int) -> dict[str, float]:
        """Each term's total per car, and its share of all the reward that was given or taken."""
        totals, sizes = self._totals[:, arena].sum(axis=1).tolist(), self._magnitudes[:, arena].sum(axis=1).tolist()
        stats = {f"reward/{name}": total / cars for name, total in zip(self._names, totals, strict=True)}
        if whole := sum(sizes):
            stats |= {f"reward_share/{name}": size / whole for name, size in zip(self._names, sizes, strict=True)}
        return stats
