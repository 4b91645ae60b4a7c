"""Runs one role's updates, in the training thread or beside it."""

import copy
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import torch

from scrimmage.buffers.recording import Collected
from scrimmage.core.state import State
from scrimmage.learners.base import Learner
from scrimmage.metrics.log import Metrics


class Harvest(NamedTuple):
    """One iteration's data, from its cut until it has been learned from."""

    collected: Collected
    steps: int  # the run's count at the cut
    metrics: Metrics


class Updater:
    """With overlap, the actor is a copy that catches up at each cut.

    It is then exactly one update behind, however long updates take, and the run stays repeatable.
    """

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.actor = learner.actor(copy.deepcopy(learner.network) if learner.overlaps else learner.network)
        self.harvest: Harvest | None = None
        # On a stream of its own, the update's kernels do not queue in front of the actor's.
        self._stream = torch.cuda.Stream() if learner.overlaps and learner.network.device.type == "cuda" else None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="learner") if learner.overlaps else None
        self._running: Future[dict[str, float]] | None = None

    @property
    def is_running(self) -> bool:
        return self._running is not None

    @property
    def has_result(self) -> bool:
        """Whether `finish` would return without waiting for the other thread."""
        return self.harvest is not None and (self._running is None or self._running.done())

    def begin(self, harvest: Harvest) -> None:
        self.harvest = harvest
        if self._thread is not None:
            self.actor.network.restore(self.learner.network.snapshot())
            self._running = self._thread.submit(self._learn_beside_acting, harvest)

    def finish(self) -> tuple[Harvest, dict[str, float]]:
        """If the update fails, the harvest stays, to be saved."""
        harvest, running, self._running = self.harvest, self._running, None
        assert harvest is not None
        metrics = running.result() if running else self.learner.learn(harvest.collected, harvest.steps)
        self.harvest = None
        return harvest, metrics

    def state_dict(self) -> State:
        assert not self.is_running, "half an update is never saved"
        state: State = {"actor": self.actor.network.snapshot()} if self.learner.overlaps else {}
        if self.harvest is not None:
            state["harvest"] = self.harvest._asdict() | {"collected": self.harvest.collected._asdict()}
        return state

    def load_state_dict(self, state: State) -> None:
        if self.learner.overlaps:
            self.actor.network.restore(state.get("actor") or self.learner.network.snapshot())
        if harvest := state.get("harvest"):
            self.harvest = Harvest(**harvest | {"collected": self.learner.recording.revive(harvest["collected"])})

    def _learn_beside_acting(self, harvest: Harvest) -> dict[str, float]:
        torch.set_num_threads(1)
        if self._stream is None:
            return self.learner.learn(harvest.collected, harvest.steps)
        try:
            with torch.cuda.stream(self._stream):
                return self.learner.learn(harvest.collected, harvest.steps)
        finally:
            self._stream.synchronize()
