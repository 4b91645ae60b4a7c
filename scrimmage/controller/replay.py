"""Brings open episodes back after a resume, by playing them again."""

import numpy as np

from scrimmage.controller.collector import Collector
from scrimmage.controller.episode_log import Digests
from scrimmage.core.state import Array
from scrimmage.core.timesteps import STEP, WAIT, EnvCommands, Tick


class Replay:
    """Stands in for the collector, and changes nothing in it."""

    def __init__(self, collector: Collector, *, is_possible: bool) -> None:
        self._log, self._standing, self._max_seats = collector.log, collector.standing, collector.spec.max_seats
        self._open: Array = collector.standing.kind == STEP
        self._on_track: Array = self._open & self._log.replayable() & is_possible
        self._position = np.zeros(len(self._open), np.int64)
        self._digests = Digests(collector.spec, len(self._open))

    @property
    def is_done(self) -> bool:
        return not self._is_playing().any()

    def commands(self, games: Array) -> EnvCommands:
        playing = self._is_playing()[games]
        commands = self._log.commands(games, np.where(playing, self._position[games], 0), self._standing.seed[games])
        commands.kind[~playing] = WAIT
        return commands

    def receive(self, tick: Tick) -> None:
        self._position[tick.games] += 1
        for rows in tick.roles.values():
            self._digests.fold(rows.game * self._max_seats + rows.seat, rows)
        for ending in tick.endings:
            self._on_track[ending.game] = False

    def outcome(self) -> tuple[list[int], list[int]]:
        """The games whose episodes go on, and those whose episodes are lost."""
        restored = self._on_track & (self._digests.by_game == self._log.digests.by_game).all(axis=1)
        return np.flatnonzero(restored).tolist(), np.flatnonzero(self._open & ~restored).tolist()

    def _is_playing(self) -> Array:
        return self._on_track & (self._position < self._log.length)
