"""Adds up the reward's terms, and keeps account of each one's part in an episode."""

from collections.abc import Mapping

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.schedules import peak
from scrimmage.core.state import Array, State
from scrimmage.rocket_league.game.part_config import RewardConfig
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.factory import TABLE, ArrayPart, Parts


class RewardMix:
    """The weighted sum of the reward's terms."""

    def __init__(self, terms: Mapping[str, RewardConfig], parts: Parts) -> None:
        self._configs = list(terms.values())
        self._state = parts.state
        self.parts = {
            name: parts.load(kinds.REWARD, term.spec(name), f"rewards.{name}") for name, term in terms.items()
        }
        for name, term in terms.items():
            if term.potential and not isinstance(self.parts[name], ArrayPart):
                raise UserError(f"{TABLE}.rewards.{name} is RLGym's, which gives no value at a reset. Drop potential.")
        self._is_shared_out = [term.opponents_share != 0 or peak(term.team_spirit) > 0 for term in self._configs]
        shape = (len(terms), *self._state.present.shape)
        self.terms = np.zeros(shape, np.float32)  # of this tick, each as its function and its own keys make it
        self._potentials = np.zeros(shape)  # of the tick before
        self._totals = np.zeros(shape, np.float32)  # of the episode so far
        self._magnitudes = np.zeros(shape, np.float32)  # the same, of absolute values

    def __call__(self, weights: Array, team_spirits: Array, has_stepped: Array, has_played: Array) -> Array:
        """This tick's reward, [arenas, cars], which is 0 unless an arena has stepped. It may also have been reset.

        `weights` and `team_spirits` are [arenas, terms].
        """
        present = self._state.present
        counts = (present > 0) & has_stepped[:, None]
        for index, (name, part) in enumerate(self.parts.items()):
            config = self._configs[index]
            term = part(has_played if config.potential else has_stepped)
            if np.shape(term) != counts.shape:
                raise UserError(
                    f"The reward {name!r} has shape {np.shape(term)}. "
                    f"Return one number for each car slot: [arenas, cars], here {counts.shape}."
                )
            if config.potential:
                term = self._change_of_potential(index, term, has_played)
            if config.per_second:
                term = term * self._state.action_seconds[:, None]
            self.terms[index] = np.where(counts, term, 0)  # an empty slot may well have made a NaN
            if self._is_shared_out[index]:
                mixed = shared_out(self.terms[index], present, team_spirits[:, index], config.opponents_share)
                self.terms[index] = mixed * counts
        weighted = np.multiply(self.terms, weights.T[:, :, None], out=np.empty_like(self.terms))
        self._totals += weighted
        self._magnitudes += np.abs(weighted)
        total: Array = weighted.sum(axis=0)
        return total

    def clear(self, arena: int) -> None:
        """Begin the account of a new episode in this arena."""
        self._totals[:, arena] = 0
        self._magnitudes[:, arena] = 0

    def live_state(self) -> State:
        """By name, so that terms can come, go and change places between a save and a resume."""
        accounts = zip(self.parts, self._totals, self._magnitudes, self._potentials, strict=True)
        return {name: {"total": total, "magnitude": size, "potential": last} for name, total, size, last in accounts}

    def stats(self, arena: int, cars: int) -> dict[str, float]:
        """Each term's total per car, and its share of all the reward that was given or taken."""
        totals = self._totals[:, arena].sum(axis=1).tolist()
        sizes = self._magnitudes[:, arena].sum(axis=1).tolist()
        stats = {f"reward/{name}": total / cars for name, total in zip(self.parts, totals, strict=True)}
        whole = sum(sizes)
        if whole:
            stats |= {f"reward_share/{name}": size / whole for name, size in zip(self.parts, sizes, strict=True)}
        return stats

    def _change_of_potential(self, index: int, potential: Array, has_played: Array) -> Array:
        change: Array = self._configs[index].potential_gamma * potential - self._potentials[index]
        np.copyto(self._potentials[index], potential, where=has_played[:, None])
        return change


def shared_out(reward: Array, present: Array, team_spirit: Array, opponent_scale: float) -> Array:
    """(1 - spirit) * own + spirit * the team's mean - opponent_scale * the other team's mean.

    `reward`, `present` and the result are [arenas, cars]. `team_spirit` is [arenas].
    """
    by_team = reward.reshape(len(reward), 2, -1)  # [arenas, teams, cars of a team]
    is_there = present.reshape(len(reward), 2, -1)
    totals = (by_team * is_there).sum(axis=2, keepdims=True)
    cars = is_there.sum(axis=2, keepdims=True)
    means = totals / np.maximum(cars, 1)
    mixed = by_team + team_spirit[:, None, None] * (means - by_team)
    if opponent_scale:
        mixed = mixed - opponent_scale * means[:, ::-1]
    return mixed.reshape(reward.shape)
