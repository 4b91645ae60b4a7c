"""Restores open episodes after a resume: from their games' saved states, or else by playing them again."""

import logging
import time
from collections.abc import Iterable

import numpy as np

from scrimmage.controller.collector import Collector
from scrimmage.controller.episode_log import add_to_hashes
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


class Replay:
    """Gives the commands until the open episodes are restored. A game that is restored waits for the others.

    With saved `states`, each game loads its rows of them. Without, each game gets the commands that it once answered,
    and must answer as it did then.
    """

    def __init__(self, collector: Collector, states: State | None, *, can_replay: bool) -> None:
        obstacle = _obstacle(collector, states, can_replay=can_replay)
        self.states = None if obstacle else states
        self._causes = {obstacle} if obstacle else set()  # a sentence for each known cause of a loss
        self._log = collector.log
        self._standing = collector.standing
        self._hashes = np.zeros_like(self._log.hashes)
        self._last_line_at = time.monotonic()
        # The rest is by game.
        self._needed: Array = self._log.length * self._log.replayable()  # commands
        if self.states:  # an empty LOAD goes first, since a large message would block until its worker had started
            self._needed[:] = 2
        self._position = np.zeros_like(self._needed)
        self._is_open: Array = collector.standing.kind == STEP
        self._can_continue: Array = self._is_open & (self._needed > 0) & (obstacle is None)

    @property
    def is_done(self) -> bool:
        return not self._is_busy().any()

    def commands(self, games: Array) -> EnvCommands:
        """What these games must do next."""
        is_busy = self._is_busy()[games]
        position = np.where(is_busy, self._position[games], 0)
        if not self.states:
            commands = self._log.commands(games, position, self._standing)
            commands.kind[~is_busy] = WAIT
            return commands
        commands = self._standing.take(games)
        commands.kind[:] = np.where(is_busy, LOAD, WAIT)
        commands.state = {}
        if position.any():
            rows = np.minimum(games, len(self.states["lengths"]) - 1)  # games that the run has gained only wait
            commands.state = take_rows(self.states, rows) | {"answered": self._log.length[games]}
        return commands

    def receive(self, tick: Tick) -> None:
        self._position[tick.games] += 1
        for ending in tick.endings:
            self._can_continue[ending.game] = False
        if self.states:
            self._causes |= {ending.fault for ending in tick.endings if ending.fault}
            return
        for role, rows in tick.roles.items():
            add_to_hashes(self._hashes, rows.game * self._hashes.shape[1] + rows.seat, rows, tick.obs_hashes.get(role))
        if time.monotonic() - self._last_line_at > _SECONDS_BETWEEN_LINES:
            self._last_line_at = time.monotonic()
            longest = int(self._log.length[self._can_continue].max(initial=0))
            done = int(self._position[self._can_continue].max(initial=0))
            log.info("Replaying the open episodes: tick %s of %s.", f"{done:,}", f"{longest:,}")

    def finish(self, displaced: int) -> list[int]:
        """Log the outcome, and return the games whose episodes are lost. `displaced` ones have no game any more."""
        if not self.states:
            self._can_continue &= (self._hashes == self._log.hashes).all(axis=1)
        lost_games: list[int] = np.flatnonzero(self._is_open & ~self._can_continue).tolist()
        log_open_episodes(int(self._can_continue.sum()), len(lost_games) + displaced, self._causes)
        return lost_games

    def _is_busy(self) -> Array:
        return self._can_continue & (self._position < self._needed)


def _obstacle(collector: Collector, states: State | None, *, can_replay: bool) -> str | None:
    """Why no open episode can be restored, if that is so."""
    if not can_replay:
        return "This coordinator cannot bring them back."
    if collector.spec.saves_state and not states:
        return "These games go on from a state of their own, and the checkpoint has none that fits them."
    if states and not collector.spec.saves_state:
        return "The checkpoint has their state, which this game cannot load."
    return None
