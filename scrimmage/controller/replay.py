"""Restores open episodes after a resume: from their games' saved states, or else by playing them again."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np

from scrimmage.controller.collector import Collector
from scrimmage.controller.episode_log import SeatHashes
from scrimmage.core.state import Array, State, take_rows
from scrimmage.core.timesteps import LOAD, STEP, WAIT, EnvCommands, Tick

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 2.0


def log_open_episodes(continued: int, aborted: int, causes: Iterable[str]) -> None:
    """Log what became of a checkpoint's open episodes. Each cause is a sentence."""
    if aborted:
        note = " ".join(["Their steps are still learned from.", *sorted(causes)])
        log.info("Open episodes: %d continued, %d aborted. %s", continued, aborted, note)
    elif continued:
        log.info("Open episodes: %d continued, 0 aborted.", continued)


class Restoration(ABC):
    """Gives the commands until the open episodes are restored. A game that is restored waits for the others."""

    def __init__(self, collector: Collector, commands_needed: Array) -> None:
        """`commands_needed` is by game, and 0 where an episode cannot be restored."""
        self.causes: set[str] = set()  # a sentence for each known cause of a loss
        self._log = collector.log
        self._standing = collector.standing
        # All four by game.
        self._is_open: Array = collector.standing.kind == STEP
        self._can_continue: Array = self._is_open & (commands_needed > 0)
        self._needed = commands_needed
        self._position = np.zeros(len(commands_needed), np.int64)

    @property
    def is_done(self) -> bool:
        return not self._is_busy().any()

    @abstractmethod
    def commands(self, games: Array) -> EnvCommands:
        """What these games must do next."""

    def receive(self, tick: Tick) -> None:
        self._position[tick.games] += 1
        for ending in tick.endings:
            self._can_continue[ending.game] = False

    def finish(self, displaced: int) -> list[int]:
        """Log the outcome, and return the games whose episodes are lost. `displaced` ones have no game any more."""
        is_restored = self._is_restored()
        lost_games: list[int] = np.flatnonzero(self._is_open & ~is_restored).tolist()
        log_open_episodes(int(is_restored.sum()), len(lost_games) + displaced, self.causes)
        return lost_games

    def _is_restored(self) -> Array:
        return self._can_continue

    def _is_busy(self) -> Array:
        return self._can_continue & (self._position < self._needed)


class Reload(Restoration):
    """Each game gets its rows of the saved `states`. With none, every open episode is lost.

    An empty LOAD goes first. A large message would block the trainer until its worker had started.
    """

    def __init__(self, collector: Collector, states: State | None) -> None:
        super().__init__(collector, np.full(len(collector.lineups), 2 if states else 0))
        self._states = states or {}

    def commands(self, games: Array) -> EnvCommands:
        is_busy = self._is_busy()[games]
        commands = self._standing.take(games)
        commands.kind[:] = np.where(is_busy, LOAD, WAIT)
        commands.state = {}
        if self._position[games][is_busy].any():
            rows = np.minimum(games, len(self._states["lengths"]) - 1)  # games that the run has gained only wait
            commands.state = take_rows(self._states, rows) | {"answered": self._log.length[games]}
        return commands

    def receive(self, tick: Tick) -> None:
        super().receive(tick)
        self.causes |= {ending.fault for ending in tick.endings if ending.fault}


class Replay(Restoration):
    """Each game gets the commands that it once answered, and must answer as it did then."""

    def __init__(self, collector: Collector) -> None:
        super().__init__(collector, collector.log.length * collector.log.replayable())
        self._max_seats = collector.spec.max_seats
        self._hashes = SeatHashes(collector.spec, len(collector.lineups))
        self._last_line_at = time.monotonic()

    def commands(self, games: Array) -> EnvCommands:
        is_busy = self._is_busy()[games]
        entries = np.where(is_busy, self._position[games], 0)
        commands = self._log.commands(games, entries, self._standing)
        commands.kind[~is_busy] = WAIT
        return commands

    def receive(self, tick: Tick) -> None:
        super().receive(tick)
        for role, rows in tick.roles.items():
            self._hashes.add(rows.game * self._max_seats + rows.seat, rows, tick.obs_hashes.get(role))
        if time.monotonic() - self._last_line_at > _SECONDS_BETWEEN_LINES:
            self._log_progress()

    def _log_progress(self) -> None:
        self._last_line_at = time.monotonic()
        longest = int(self._log.length[self._can_continue].max(initial=0))
        done = int(self._position[self._can_continue].max(initial=0))
        log.info("Replaying the open episodes: tick %s of %s.", f"{done:,}", f"{longest:,}")

    def _is_restored(self) -> Array:
        is_same: Array = (self._hashes.by_game == self._log.hashes.by_game).all(axis=1)
        return self._can_continue & is_same
