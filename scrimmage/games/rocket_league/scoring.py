"""Adds up the reward's terms, and keeps account of each one's part in an episode."""

from collections.abc import Mapping

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.schedules import peak
from scrimmage.core.state import Array
from scrimmage.games.rocket_league.config import RewardConfig
from scrimmage.games.rocket_league.rewards import REWARDS, shared_out
from scrimmage.games.rocket_league.state import ArenaState
from scrimmage.games.rocket_league.user_functions import load_function


class RewardMix:
    """The weighted sum of the reward's terms, for `arenas` arenas with `slots` car slots each."""

    def __init__(self, terms: Mapping[str, RewardConfig], arenas: int, slots: int) -> None:
        self._names = list(terms)
        self._functions = []
        self._shared_terms: list[tuple[int, bool]] = []  # the index and `zero_sum` of each that mixes cars' rewards
        for index, (name, term) in enumerate(terms.items()):
            function = load_function(term.function, f"rewards.{name}.function") if term.function else REWARDS[name]
            self._functions.append(function)
            if term.zero_sum or peak(term.team_spirit):
                self._shared_terms.append((index, term.zero_sum))
        shape = (len(terms), arenas, slots)
        self._terms = np.zeros(shape, np.float32)  # of this tick
        self._totals = np.zeros(shape, np.float32)  # of the episode so far
        self._magnitudes = np.zeros(shape, np.float32)  # the same, of absolute values

    def __call__(self, state: ArenaState, weights: Array, team_spirits: Array, counts: Array) -> Array:
        """This tick's reward, [arenas, cars].

        `weights` and `team_spirits` are [arenas, terms]. `counts`, [arenas, cars], marks the cars that have acted.
        """
        for index, function in enumerate(self._functions):
            term = function(state)
            if np.shape(term) != counts.shape:
                raise UserError(
                    f"The reward {self._names[index]!r} has shape {np.shape(term)}. "
                    f"Return one number for each car slot: [arenas, cars], here {counts.shape}."
                )
            self._terms[index] = np.where(counts, term, 0)  # an empty slot may well have made a NaN
        for index, zero_sum in self._shared_terms:
            mixed = shared_out(self._terms[index], state.present, team_spirits[:, index], zero_sum=zero_sum)
            self._terms[index] = mixed * counts
        self._terms *= weights.T[:, :, None]
        self._totals += self._terms
        self._magnitudes += np.abs(self._terms)
        total: Array = self._terms.sum(axis=0)
        return total

    def clear(self, arena: int) -> None:
        """Begin the account of a new episode in this arena."""
        self._totals[:, arena] = 0
        self._magnitudes[:, arena] = 0

    def stats(self, arena: int, cars: int) -> dict[str, float]:
        """Each term's total per car, and its share of all the reward that was given or taken."""
        totals = self._totals[:, arena].sum(axis=1).tolist()
        sizes = self._magnitudes[:, arena].sum(axis=1).tolist()
        stats = {f"reward/{name}": total / cars for name, total in zip(self._names, totals, strict=True)}
        whole = sum(sizes)
        if whole:
            stats |= {f"reward_share/{name}": size / whole for name, size in zip(self._names, sizes, strict=True)}
        return stats
