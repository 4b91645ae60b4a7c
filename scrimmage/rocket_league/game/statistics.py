"""Sums up the user's statistics over each episode."""

from collections.abc import Mapping

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array, State
from scrimmage.rocket_league.game import fingerprints
from scrimmage.rocket_league.game.part_config import StatisticConfig
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.factory import TABLE, Parts


class Statistics:
    """Each is reduced over an episode's actions for every car, and then averaged over the cars."""

    def __init__(self, configs: Mapping[str, StatisticConfig], parts: Parts) -> None:
        self._configs = configs
        self._state = parts.state
        self._parts = {
            name: parts.load(kinds.STATISTIC, config.spec(name), f"statistics.{name}")
            for name, config in configs.items()
        }
        self._so_far = {name: np.zeros(self._state.present.shape) for name in configs}
        self._actions = np.zeros(len(self._state.ticks), np.int64)
        # One that is added or changed at a resume has missed the start of the open episodes, and is left out of them.
        self._is_whole = {name: np.zeros(len(self._actions), np.bool_) for name in configs}
        self._keys = {
            name: f"{name} {fingerprints.of_part(config.spec(name), config.reduce):x}"
            for name, config in configs.items()
        }

    def add(self, has_stepped: Array) -> None:
        """Count an action in these arenas."""
        if not self._parts:
            return
        is_first = (self._actions == 0)[:, None]
        self._actions += has_stepped
        for name, part in self._parts.items():
            values = by_car(part(has_stepped), self._state.present.shape, f"statistics.{name}")
            so_far = self._so_far[name]
            reduce = self._configs[name].reduce
            if reduce in ("sum", "mean"):
                values = so_far + values
            elif reduce == "max":
                values = np.where(is_first, values, np.maximum(so_far, values))
            np.copyto(so_far, values, where=has_stepped[:, None])

    def clear(self, arena: int) -> None:
        """A new episode begins in this arena."""
        self._actions[arena] = 0
        for name, so_far in self._so_far.items():
            so_far[arena] = 0
            self._is_whole[name][arena] = True

    def live_state(self) -> State:
        accounts = {
            key: {"so_far": self._so_far[name], "is_whole": self._is_whole[name]} for name, key in self._keys.items()
        }
        return {"actions": self._actions, "accounts": accounts}

    def stats(self, arena: int) -> dict[str, float]:
        """Of the episode that has ended there."""
        stats = {}
        is_there = self._state.present[arena] > 0
        for name, config in self._configs.items():
            if not self._is_whole[name][arena]:
                continue
            values = self._so_far[name][arena] / (self._actions[arena] if config.reduce == "mean" else 1)
            stats[name] = float(values[is_there].mean())
            for team, colour in enumerate(("blue", "orange") if config.by_team else ()):
                if (of_the_team := is_there & (self._state.team == team)).any():
                    stats[f"{name}/{colour}"] = float(values[of_the_team].mean())
        return stats


def by_car(values: Array, shape: tuple[int, ...], name: str) -> Array:
    """What a part has given for each arena or for each car, as [arenas, cars] or [arenas, 1]."""
    if np.shape(values) not in (shape, shape[:1]):
        raise UserError(
            f"{TABLE}.{name} has shape {np.shape(values)}. Return [arenas] or [arenas, cars], here {shape}."
        )
    return np.reshape(values, (shape[0], -1))
