"""Sums up the user's statistics over each episode."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.rocket_league.arrays import AnyArray, write_where, zeros
from scrimmage.rocket_league.game import fingerprints
from scrimmage.rocket_league.game.part_config import StatisticConfig
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.calling import TABLE
from scrimmage.rocket_league.parts.factory import Parts


class Stat(NamedTuple):
    """A number that is logged for an episode. Both fields are [arenas], and are read where an episode is over."""

    value: AnyArray
    is_known: AnyArray | None = None  # None: every episode has it


class Statistics:
    """Each statistic is reduced over an episode's actions for every car, and then averaged over the cars."""

    def __init__(self, configs: Mapping[str, StatisticConfig], parts: Parts) -> None:
        self._configs = configs
        self._state = state = parts.state
        self._parts = {
            name: parts.load(kinds.STATISTIC, config.spec(name), f"statistics.{name}")
            for name, config in configs.items()
        }
        self._so_far = {name: zeros(state.present.shape, "float64", state.device) for name in configs}
        self._actions = zeros(len(state.ticks), "int64", state.device)
        # A statistic that a resume adds or changes has missed the start of the open episodes, so those do not log it.
        self._is_whole = {name: zeros(len(state.ticks), "bool", state.device) for name in configs}
        self._keys = {
            name: f"{name} {fingerprints.of_part(config.spec(name), config.reduce):x}"
            for name, config in configs.items()
        }

    def add(self, has_stepped: AnyArray) -> None:
        """Count an action in these arenas."""
        if not self._parts:
            return
        xp = self._state.xp
        is_first = (self._actions == 0)[:, None]
        self._actions += has_stepped
        for name, part in self._parts.items():
            values = xp.astype(by_car(part(has_stepped), self._state, f"statistics.{name}"), xp.float64)
            so_far = self._so_far[name]
            reduce = self._configs[name].reduce
            if reduce in ("sum", "mean"):
                values = so_far + values
            elif reduce == "max":
                values = xp.where(is_first, values, xp.maximum(so_far, values))
            write_where(so_far, has_stepped, values)

    def clear(self, mask: AnyArray) -> None:
        """A new episode begins in these arenas."""
        write_where(self._actions, mask, 0)
        for name, so_far in self._so_far.items():
            write_where(so_far, mask, 0)
            self._is_whole[name] |= mask

    def live_state(self) -> State:
        accounts = {
            key: {"so_far": self._so_far[name], "is_whole": self._is_whole[name]} for name, key in self._keys.items()
        }
        return {"actions": self._actions, "accounts": accounts}

    def stats(self) -> dict[str, Stat]:
        stats = {}
        state = self._state
        for name, config in self._configs.items():
            is_there = state.present > 0
            values = self._so_far[name]
            if config.reduce == "mean":
                values = values / self._actions.clip(min=1)[:, None]
            groups = {name: is_there}
            for team, colour in enumerate(("blue", "orange") if config.by_team else ()):
                groups[f"{name}/{colour}"] = is_there & (state.team == team)
            for key, counts in groups.items():
                cars = counts.sum(axis=1)
                total = state.xp.where(counts, values, 0).sum(axis=1)
                stats[key] = Stat(total / cars.clip(min=1), self._is_whole[name] & (cars > 0))
        return stats


def by_car(values: AnyArray, state: ArenaState, name: str) -> AnyArray:
    """A part's result for each arena or for each car, as [arenas, cars] or [arenas, 1]."""
    given = tuple(np.shape(values))
    shape = tuple(state.present.shape)
    if given not in (shape, shape[:1]):
        raise UserError(f"{TABLE}.{name} has shape {given}. Return [arenas] or [arenas, cars], here {shape}.")
    return state.xp.reshape(values, (shape[0], -1))
