"""The numbers that are logged for an episode, for both teams and for each; and the user's statistics."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.rocket_league.arrays import AnyArray, namespace_of, write_where, zeros
from scrimmage.rocket_league.game import fingerprints
from scrimmage.rocket_league.game.part_config import StatisticConfig
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.calling import TABLE
from scrimmage.rocket_league.parts.factory import Parts
from scrimmage.rocket_league.physics.geometry import COLOURS

SIDES = 3  # a number is kept for both teams together, for blue, and for orange
# A demolished car has no value for these, so their reductions skip its actions.
_MEASURES_OF_A_CAR = ("boost", "distance_to_ball", "speed", "forward_speed")


class Stat(NamedTuple):
    """A number that is logged for an episode. Both fields are [arenas, SIDES], and are read where one is over."""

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
        self._skips_wrecks = {
            name for name, config in configs.items() if config.spec(name).function in _MEASURES_OF_A_CAR
        }
        self._actions_away = zeros(state.present.shape, "int64", state.device)  # as a demolished car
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
        drives = has_stepped
        if self._skips_wrecks:
            is_alive = self._state.respawn_timer == 0
            self._actions_away += has_stepped[:, None] & ~is_alive
            drives = has_stepped[:, None] & is_alive
        for name, part in self._parts.items():
            values = xp.astype(by_car(part(has_stepped), self._state, f"statistics.{name}"), xp.float64)
            so_far = self._so_far[name]
            reduce = self._configs[name].reduce
            if reduce in ("sum", "mean"):
                values = so_far + values
            elif reduce == "max":
                values = xp.where(is_first, values, xp.maximum(so_far, values))
            write_where(so_far, drives if name in self._skips_wrecks else has_stepped, values)

    def clear(self, mask: AnyArray) -> None:
        """A new episode begins in these arenas."""
        write_where(self._actions, mask, 0)
        write_where(self._actions_away, mask, 0)
        for name, so_far in self._so_far.items():
            write_where(so_far, mask, 0)
            self._is_whole[name] |= mask

    def live_state(self) -> State:
        accounts = {
            key: {"so_far": self._so_far[name], "is_whole": self._is_whole[name]} for name, key in self._keys.items()
        }
        return {"actions": self._actions, "actions_away": self._actions_away, "accounts": accounts}

    def stats(self) -> dict[str, Stat]:
        if not self._configs:
            return {}
        state = self._state
        is_there = state.present > 0
        cars = sum_by_side(is_there)
        stats = {}
        for name, config in self._configs.items():
            values = self._so_far[name]
            if config.reduce == "mean":
                actions = self._actions[:, None] - (self._actions_away if name in self._skips_wrecks else 0)
                values = values / actions.clip(min=1)
            total = sum_by_side(state.xp.where(is_there, values, 0))
            stats[name] = Stat(total / cars.clip(min=1), self._is_whole[name][:, None] & (cars > 0))
            if config.by_team:
                stats |= by_colour(name, stats[name], state)
        return stats


class CostMeter:
    """The time that each part takes for a step of one car. It begins anew when other stages come into play."""

    def __init__(self, seconds_so_far: Callable[[], dict[str, float]]) -> None:
        self._seconds_so_far = seconds_so_far
        self._stages = [0]
        self._seconds_before: dict[str, float] = {}
        self._steps = 0.0

    def count(self, steps: float, stages_in_play: list[int]) -> None:
        """After a step of this many cars."""
        self._steps += steps
        if stages_in_play and stages_in_play != self._stages:
            self._stages = stages_in_play
            self._seconds_before = self._seconds_so_far()
            self._steps = 0

    def microseconds(self) -> dict[str, float]:
        seconds = {name: each - self._seconds_before.get(name, 0) for name, each in self._seconds_so_far().items()}
        return {name: 1e6 * each / self._steps for name, each in seconds.items() if each and self._steps}


def sum_by_side(values: AnyArray) -> AnyArray:
    """From [..., cars], with blue's first, to [..., SIDES]."""
    *leading, cars = values.shape
    by_team = values.reshape(*leading, 2, cars // 2).sum(axis=-1)
    return namespace_of(values).concat([values.sum(axis=-1, keepdims=True), by_team], axis=-1)


def by_colour(name: str, stat: Stat, state: ArenaState) -> dict[str, Stat]:
    """`NAME/blue` and `NAME/orange`. Each is that team's number, which the other team does not have."""
    stats = {}
    for side, colour in enumerate(COLOURS, 1):
        is_known = state.constant([each in (0, side) for each in range(SIDES)])
        if stat.is_known is not None:
            is_known = is_known & stat.is_known[:, side, None]
        value = stat.value[:, side, None]
        stats[f"{name}/{colour}"] = Stat(*(state.xp.broadcast_to(each, stat.value.shape) for each in (value, is_known)))
    return stats


def by_car(values: AnyArray, state: ArenaState, name: str) -> AnyArray:
    """A part's result for each arena or for each car, as [arenas, cars] or [arenas, 1]."""
    given = tuple(np.shape(values))
    shape = tuple(state.present.shape)
    if given not in (shape, shape[:1]):
        raise UserError(f"{TABLE}.{name} has shape {given}. Return [arenas] or [arenas, cars], here {shape}.")
    return state.xp.reshape(values, (shape[0], -1))
