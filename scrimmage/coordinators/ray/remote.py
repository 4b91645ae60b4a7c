"""What runs in each Ray actor: the controller's collecting half, with its own games."""

import copy
import logging
import tempfile
import time
from collections import deque
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np
import torch

from scrimmage.controller.collector import Collector
from scrimmage.coordinators.ray.actors import revive
from scrimmage.coordinators.ray.job import Job
from scrimmage.coordinators.ray.messages import CollectRequest, CollectResult
from scrimmage.core import references
from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.core.lineups import EpisodeResult, Lineup
from scrimmage.core.packages import import_extra
from scrimmage.games.factory import GameRecipe
from scrimmage.games.processes import collect_garbage_less
from scrimmage.policies.actors import Actor


class RemoteCollector:
    """Plays the lineups that it is sent, with the actors that it is sent."""

    def __init__(self, job: Job) -> None:
        torch.set_num_threads(1)
        self._job = job
        self._code = tempfile.TemporaryDirectory(prefix="scrimmage-")
        self._warnings = BufferingHandler(1000)
        logging.getLogger("scrimmage").addHandler(self._warnings)
        self._unpack_files()
        recipe = GameRecipe.model_validate_json(job.recipe_json)
        spec = recipe.probe()
        if spec != job.spec:
            raise UserError(f"The game there has {spec}, and here {job.spec}. Install the same packages on each node.")
        self._games = recipe.open(job.games)
        self._actors: dict[str, Actor] = {}
        self._queue: deque[Lineup] = deque()
        self._collector = Collector(
            job.spec,
            job.games,
            self._actors,
            lambda: self._queue.popleft() if self._queue else None,
            recipe.stages.values(0),
            np.random.default_rng(job.seed),
            job.recordings,
            job.safeguards,
        )
        collect_garbage_less()

    def collect(self, request: CollectRequest) -> CollectResult:
        """An error goes back beside the steps that were played before it, so that none is lost."""
        episodes: list[EpisodeResult] = []
        error = None
        try:
            self._take(request)
            self._play(request, episodes)
        except ScrimmageError as failure:
            error = failure
        warnings = [record.getMessage() for record in self._warnings.buffer]
        self._warnings.flush()
        rollouts = {role: self._collector.take_rollout(role) for role in self._job.spec.roles}
        return CollectResult(rollouts, episodes, warnings, error)

    def close(self) -> None:
        self._code.cleanup()
        self._games.close()

    def _take(self, request: CollectRequest) -> None:
        for name, stored in request.actors.items():
            if stored is None:
                del self._actors[name]
            else:
                description = copy.deepcopy(import_extra("ray", "ray").get(stored))  # Ray's arrays are read-only
                self._actors[name] = revive(name, description, self._job.spec, self._actors.get(name))
        self._queue += request.lineups
        self._collector.share(request.shared, with_standing_resets=True)
        self._collector.fill_waiting_games()

    def _play(self, request: CollectRequest, episodes: list[EpisodeResult]) -> None:
        collector = self._collector
        all_games = np.arange(self._job.games)
        deadline = time.monotonic() + request.seconds
        while not collector.is_idle:
            tick = self._games.play(collector.commands(all_games))
            _, ended = collector.receive(tick)
            episodes += ended
            collector.raise_if_hopeless()
            is_full = any(collector.steps_recorded(role) >= steps for role, steps in request.quota.items())
            if is_full or time.monotonic() >= deadline:
                return

    def _unpack_files(self) -> None:
        for name, data in self._job.files.items():
            path = Path(self._code.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        for reference, relative in self._job.stand_ins.items():
            references.STAND_INS[reference] = f"{Path(self._code.name).resolve().as_posix()}/{relative}"
        for reference in self._job.stand_ins:
            references.find(reference, "Your file")
