"""A whole collector with games of its own. It plays the lineups that it is sent, with the actors that it is sent."""

import logging
import time
from collections import deque
from collections.abc import Callable, Mapping
from logging.handlers import BufferingHandler
from typing import Any, NamedTuple

import numpy as np
import torch

from scrimmage.buffers.recording import Recording
from scrimmage.controller.collector import Collector, Safeguards
from scrimmage.coordinators.collectors.actors import revive
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.lineups import EpisodeResult, Lineup
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State
from scrimmage.games.batch import Games
from scrimmage.policies.actors import Actor


class CollectRequest(NamedTuple):
    """Play for a while."""

    actors: dict[str, Any]  # by name: where its description is, if that is new or has changed; None if it is gone
    lineups: list[Lineup]
    shared: dict[str, float]
    quota: dict[str, int]  # stop when any role has this many steps
    seconds: float = float("inf")  # or after this long
    ticks: float = float("inf")  # or after this many ticks


class Played(NamedTuple):
    """What came of a request, beside the steps. With an `error`, the rest is what was played before it."""

    episodes: list[EpisodeResult]
    warnings: list[str]
    error: ScrimmageError | None


class OwnCollector:
    """`fetch` turns an entry of a request's `actors` into a description of the collector's own."""

    def __init__(
        self,
        spec: GameSpec,
        games: Games,
        count: int,
        shared: Mapping[str, float],
        recordings: Mapping[str, Recording],
        safeguards: Safeguards,
        fetch: Callable[[Any], State],
    ) -> None:
        torch.set_num_threads(1)
        self.spares: deque[Lineup] = deque()
        self._games = games
        self._all_games = np.arange(count)
        self._fetch = fetch
        self._actors: dict[str, Actor] = {}
        self._warnings = BufferingHandler(1000)
        logging.getLogger("scrimmage").addHandler(self._warnings)
        rng = np.random.default_rng(0)
        self.collector = Collector(spec, count, self._actors, self._next_lineup, shared, rng, recordings, safeguards)

    def seed(self, seed: int) -> None:
        """Sample the actions with a new generator."""
        self.collector.acting.rng = np.random.default_rng(seed)

    def play(self, request: CollectRequest, after_tick: Callable[[], None] = lambda: None) -> Played:
        """An error is returned, not raised, so that the steps before it are not lost."""
        episodes: list[EpisodeResult] = []
        error = None
        try:
            self._take(request)
            self._play(request, episodes, after_tick)
        except ScrimmageError as failure:
            error = failure
        warnings = [record.getMessage() for record in self._warnings.buffer]
        self._warnings.flush()
        return Played(episodes, warnings, error)

    def _next_lineup(self) -> Lineup | None:
        return self.spares.popleft() if self.spares else None

    def _take(self, request: CollectRequest) -> None:
        self.spares += request.lineups
        for name, place in request.actors.items():
            if place is None:
                del self._actors[name]
            else:
                self._actors[name] = revive(name, self._fetch(place), self.collector.spec, self._actors.get(name))
        self.collector.share(request.shared, with_standing_resets=True)
        self.collector.fill_waiting_games()

    def _play(self, request: CollectRequest, episodes: list[EpisodeResult], after_tick: Callable[[], None]) -> None:
        collector = self.collector
        deadline = time.monotonic() + request.seconds
        last_tick = collector.ticks + request.ticks
        while not collector.is_idle:
            tick = self._games.play(collector.commands(self._all_games))
            _, ended = collector.receive(tick)
            episodes += ended
            collector.raise_if_hopeless()
            is_full = any(collector.steps_recorded(role) >= steps for role, steps in request.quota.items())
            if is_full or collector.ticks >= last_tick or time.monotonic() >= deadline:
                return
            after_tick()
