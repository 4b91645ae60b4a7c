"""Keeps one huge number in an observation or a reward from ruining the running statistics."""

import logging
from collections import deque

import numpy as np

from scrimmage.core.columns import Columns
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import LARGE, Tick, describe_number, numbers_in

log = logging.getLogger(__name__)

_NO_OUTLIER = -1
_TICKS_BETWEEN_SAMPLES = 15  # odd, so that two groups of games that take turns are both seen
_FEWEST_RECENT_EPISODES = 20
_FREQUENT_SHARE = 0.15

IF_IT_IS_TRUE = "If it is true, set game.outlier_factor = 0."
TAKEN_AS_TRUE = "Such numbers keep coming, so they are now taken as true."


def recent_episodes(games: int) -> int:
    """How many of the last episodes are looked at, to judge whether outliers keep coming."""
    return max(_FEWEST_RECENT_EPISODES, 2 * games)


def is_frequent(with_outlier: int, episodes: int) -> bool:
    return with_outlier >= _FREQUENT_SHARE * episodes


class OutlierGuard:
    """An outlier is beyond LARGE, and over `factor` times the largest number that its entry has held so far.

    Its episode is aborted, as for a NaN. But numbers that keep coming are the game's true scale, and are let in.
    """

    def __init__(self, factor: float, games: int, first_game: int = 0) -> None:
        self._first_game = first_game
        self._factor = factor
        self._largest: dict[str, Array] = {}  # by role and column: the largest size accepted in each entry
        # For each of the last episodes to end: its game, if an outlier ended it.
        self._recent: deque[int] = deque(maxlen=recent_episodes(games))

    def screen(self, tick: Tick, tick_number: int) -> Tick:
        """Returns the tick, with each episode that has an outlier aborted."""
        if not self._factor:
            return tick
        faults = self._find_faults(tick) if tick.seat_names else {}  # the games name each seat with a LARGE number
        if faults:
            tick = tick.with_aborted(faults)
        self._recent.extend(ending.game if ending.game in faults else _NO_OUTLIER for ending in tick.endings)
        # A reward may be rare, but a sample of the other columns shows their scale.
        is_sampled = tick_number % _TICKS_BETWEEN_SAMPLES == 0 or bool(tick.seat_names)
        for role, timesteps in tick.roles.items():
            self._record(role, numbers_in(timesteps) if is_sampled else {"reward": timesteps.reward})
        return tick

    def state_dict(self) -> State:
        return {"largest": dict(self._largest), "recent": list(self._recent)}

    def load_state_dict(self, state: State) -> None:
        self._largest = dict(state["largest"])
        self._recent.clear()
        self._recent.extend(state["recent"])

    def _find_faults(self, tick: Tick) -> dict[int, str]:
        faults: dict[int, str] = {}
        for role, timesteps in tick.roles.items():
            for name, values in numbers_in(timesteps).items() if timesteps.rows else ():
                sizes = np.abs(values).reshape(timesteps.rows, -1).astype(np.float64)
                usual = self._usual_sizes(f"{role}/{name}", sizes)
                is_outlier = sizes > np.maximum(LARGE, self._factor * usual)
                for row in np.flatnonzero(is_outlier.any(axis=1)):
                    game = int(timesteps.game[row])
                    index = int(is_outlier[row].argmax())
                    seat = tick.seat_names[game, int(timesteps.seat[row])]
                    finding = f"seat {seat} got the outlier {describe_number(name, values[row], index)}"
                    faults.setdefault(game, f"{finding}, where the largest so far was {usual[index]:g}.")
        recurring = [game for game in faults if self._is_recurring(game)]
        if recurring:
            game = recurring[0]
            number = self._first_game + game
            log.warning("In game %d, %s %s", number, faults[game], TAKEN_AS_TRUE)
            return {}
        return {game: f"{fault} {IF_IT_IS_TRUE}" for game, fault in faults.items()}

    def _usual_sizes(self, key: str, sizes: Array) -> Array:
        """What each entry of `sizes`, [rows, entries], is measured against."""
        largest = self._largest.get(key, np.zeros(0))
        if largest.size == sizes.shape[1] and largest.any():
            largest = largest.reshape(-1).astype(np.float64)
            return np.where(largest > 0, largest, largest.max())
        # All numbers so far were 0, so the tick's row with the smallest peak sets the scale.
        peaks = sizes.max(axis=1, initial=0)
        return np.full(sizes.shape[1], min(peaks[peaks > 0], default=0.0))

    def _is_recurring(self, game: int) -> bool:
        """One accident may hit all games at once, so the same game must also have had an outlier before."""
        assert self._recent.maxlen is not None
        with_outlier = len(self._recent) - self._recent.count(_NO_OUTLIER)
        return game in self._recent and is_frequent(with_outlier, self._recent.maxlen)

    def _record(self, role: str, numbers: Columns) -> None:
        for name, values in numbers.items():
            key = f"{role}/{name}"
            peaks = np.abs(values).max(axis=0, keepdims=True, initial=0)
            known = self._largest.get(key)
            is_same_column = known is not None and known.shape == peaks.shape
            self._largest[key] = np.maximum(self._largest[key], peaks) if is_same_column else peaks
