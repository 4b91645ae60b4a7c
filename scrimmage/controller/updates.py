"""Runs one role's updates, in the training thread or beside it."""

import copy
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import torch

from scrimmage.buffers.recording import Collected
from scrimmage.core.state import State
from scrimmage.devices import cuda
from scrimmage.learners.base import Learner
from scrimmage.metrics.log import Metrics


class PendingUpdate(NamedTuple):
    """One iteration's data, from when it was taken until it has been learned from."""

    rollout: Collected
    steps: int  # the run's count when it was taken
    metrics: Metrics  # of the iteration's episodes


class Updater:
    """With overlap, the actor is a copy of the network that catches up whenever a rollout is taken.

    It is then exactly one update behind, however long updates take, and the run stays repeatable.
    """

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.pending: PendingUpdate | None = None
        self._running: Future[Metrics] | None = None
        self._thread: ThreadPoolExecutor | None = None
        self._stream: torch.cuda.Stream | None = None
        if not learner.overlaps:
            self.actor = learner.actor(learner.network)
            return
        self.actor = learner.actor(copy.deepcopy(learner.network))
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="learner")
        if cuda.is_cuda(learner.network.device):
            self._stream = cuda.module().Stream()  # so that the update's kernels do not queue in front of the actor's

    @property
    def is_running(self) -> bool:
        """Whether an update was started on the other thread, and `finish` has not been called."""
        return self._running is not None

    @property
    def is_ready(self) -> bool:
        """Whether it is time for `finish`: at once without overlap, and else when the other thread is done."""
        if self._thread is None:
            return self.pending is not None
        return self._running is not None and self._running.done()

    def hold(self, update: PendingUpdate) -> None:
        """Take the next update's data. No weight changes yet, so the network can still be evaluated and saved."""
        self.pending = update
        if self._thread is not None:
            self.actor.network.restore(self.learner.network.snapshot(torch.Tensor.detach))

    def start(self) -> None:
        """With overlap, begin the update that is held."""
        if self._thread is not None and self.pending is not None and self._running is None:
            if self._stream is not None:
                self._stream.wait_stream(cuda.module().current_stream())  # for the rollout, and the actor's copy
            self._running = self._thread.submit(self._learn_beside_acting, self.pending)

    def finish(self) -> tuple[PendingUpdate, Metrics]:
        """Make the update, or wait for it. If it fails, its data stays, to be saved."""
        update = self.pending
        assert update is not None
        running = self._running
        self._running = None
        metrics = running.result() if running else self._learn(update)
        self.pending = None
        return update, metrics

    def state_dict(self) -> State:
        assert not self.is_running, "half an update is never saved"
        state: State = {}
        if self.learner.overlaps:
            state["actor"] = self.actor.network.snapshot()
        if self.pending is not None:
            state["update"] = self.pending._asdict() | {"rollout": self.pending.rollout.state_dict()}
        return state

    def load_state_dict(self, state: State) -> None:
        if self.learner.overlaps:
            self.actor.network.restore(state.get("actor") or self.learner.network.snapshot())
        if update := state.get("update"):
            rollout = self.learner.recording.restore(self.learner.network.role, update["rollout"])
            if rollout.steps or self.learner.in_rounds:  # it has none if the game has gained a column
                self.pending = PendingUpdate(rollout, update["steps"], update["metrics"])

    def _learn(self, update: PendingUpdate) -> Metrics:
        return self.learner.learn(update.rollout, update.steps)

    def _learn_beside_acting(self, update: PendingUpdate) -> Metrics:
        torch.set_num_threads(1)
        if self._stream is None:
            return self._learn(update)
        try:
            with cuda.module().stream(self._stream):
                return self._learn(update)
        finally:
            self._stream.synchronize()
