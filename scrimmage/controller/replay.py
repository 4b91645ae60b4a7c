"""Brings open episodes back after a resume, by playing them again."""

import logging
import time

import numpy as np

from scrimmage.controller.collector import Collector
from scrimmage.controller.episode_log import Digests
from scrimmage.core.state import Array
from scrimmage.core.timesteps import STEP, WAIT, EnvCommands, Tick

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 2.0


class Replay:
    """Stands in for the collector, and changes nothing in it. Each game gets the commands that it once answered."""

    def __init__(self, collector: Collector, displaced: int, *, is_possible: bool) -> None:
        self._log = collector.log
        self._standing = collector.standing  # for the seed and the views of each episode
        self._max_seats = collector.spec.max_seats
        self._displaced = displaced  # open episodes that have no game any more
        # All three by game.
        self._is_open: Array = collector.standing.kind == STEP
        self._is_on_track: Array = self._is_open & self._log.replayable() & is_possible
        self._position = np.zeros(len(self._is_open), np.int64)
        self._digests = Digests(collector.spec, len(self._is_open))
        self._last_line_at = time.monotonic()

    @property
    def is_done(self) -> bool:
        return not self._is_playing().any()

    def commands(self, games: Array) -> EnvCommands:
        """A game that has caught up waits for the others."""
        is_playing = self._is_playing()[games]
        entries = np.where(is_playing, self._position[games], 0)
        commands = self._log.commands(games, entries, self._standing)
        commands.kind[~is_playing] = WAIT
        return commands

    def receive(self, tick: Tick) -> None:
        self._position[tick.games] += 1
        for role, rows in tick.roles.items():
            self._digests.fold(rows.game * self._max_seats + rows.seat, rows, tick.obs_hashes.get(role))
        for ending in tick.endings:
            self._is_on_track[ending.game] = False
        if time.monotonic() - self._last_line_at > _SECONDS_BETWEEN_LINES:
            self._say_how_far()

    def _say_how_far(self) -> None:
        self._last_line_at = time.monotonic()
        longest = int(self._log.length[self._is_on_track].max(initial=0))
        done = int(self._position[self._is_on_track].max(initial=0))
        log.info("Replaying the open episodes: tick %s of %s.", f"{done:,}", f"{longest:,}")

    def finish(self) -> list[int]:
        """Say how it went, and return the games whose episodes did not come out as they had."""
        is_restored = self._is_on_track & (self._digests.by_game == self._log.digests.by_game).all(axis=1)
        lost_games: list[int] = np.flatnonzero(self._is_open & ~is_restored).tolist()
        restored = int(is_restored.sum())
        aborted = len(lost_games) + self._displaced
        if restored or aborted:
            note = " Their steps are still learned from." if aborted else ""
            log.info("Open episodes: %d continued, %d aborted.%s", restored, aborted, note)
        return lost_games

    def _is_playing(self) -> Array:
        return self._is_on_track & (self._position < self._log.length)
