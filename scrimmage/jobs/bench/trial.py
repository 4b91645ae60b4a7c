"""A few seconds of training, in a folder that is thrown away."""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.config.layers import read_layer
from scrimmage.config.run import RunConfig
from scrimmage.controller.agent_controller import AgentController
from scrimmage.jobs.train import run
from scrimmage.metrics.log import Metrics
from scrimmage.metrics.stopwatch import add_up, seconds_of
from scrimmage.metrics.summary import only_errors_logged
from scrimmage.training.controls import Controls
from scrimmage.training.session import Session

PHASES = ("games", "acting", "learning")

# It is the training that is timed, and nothing may leave the machine.
_ONLY_TRAINING = {
    "callbacks": None,
    "tune": None,
    "evaluation": None,
    "wandb": None,
    "tensorboard": None,
    "checkpoint.every_steps": 0,
    "checkpoint.keep_best": 0,
    "checkpoint.save_buffer": False,
}
_SIZES = {"steps_per_iteration", "batch_size", "buffer_size", "population"}
_NEVER = 10**15  # steps
_POLL_SECONDS = 0.05
_PATIENCE = 2.5  # the longest wait for one iteration, as a multiple of the trial's seconds


class Timing(NamedTuple):
    """How fast a trial was, and what it ran with where the config left that open."""

    steps_per_second: float
    shares: dict[str, float]  # of the trainer's time, by phase
    iterations: int  # with none, the speed is that of collecting alone
    workers_act: bool
    overlaps: bool
    device: str
    is_vector: bool
    games: int
    sizes: dict[str, Any]  # those of `_SIZES` that the learner has


def time_training(config: RunConfig, seconds: float, controls: Controls) -> Timing:
    """Train for about this long, not counting the start. A signal sets `controls.stop`."""
    clock = _Clock(seconds, controls)
    with tempfile.TemporaryDirectory(prefix="scrimmage-bench-") as scratch, only_errors_logged():
        # No stage is entered, but they stay, as the observation has room for their teams.
        stages = {name: {"at_steps": _NEVER, "set": stage.set} for name, stage in config.stages.items()}
        run(read_layer(config), Path(scratch, "run"), _ONLY_TRAINING | {"stages": stages}, view=clock.watching)
    return clock.timing()


class _Clock:
    """Times a session. It stops at the iteration that ends nearest to `seconds`, or if an iteration is too long."""

    def __init__(self, seconds: float, controls: Controls) -> None:
        self._seconds = seconds
        self._controls = controls
        self._laps: list[Metrics] = []
        self._is_over = threading.Event()

    @contextmanager
    def watching(self, session: Session[Any]) -> Iterator[None]:
        self._session = session
        session.total_steps = None  # only now, since defaults depend on it
        self._is_vector = not isinstance(session.controller, AgentController)
        session.reporter.listeners.append(self._on_iteration)
        threading.Thread(target=self._give_up_in_time, daemon=True).start()
        try:
            yield
        finally:
            self._is_over.set()
            self._controls.stop |= session.controls.was_signalled

    def timing(self) -> Timing:
        controller = self._session.controller
        learner = next(iter(controller.updaters.values())).learner.config
        laps = self._laps[self._warm_up :] or self._laps[-1:] or [dict(self._session.stopwatch.lap(controller.steps))]
        steps, seconds = add_up(laps)
        total = max(sum(seconds[phase] for phase in PHASES), 1e-9)
        return Timing(
            steps_per_second=steps / total,
            shares={phase: seconds[phase] / total for phase in PHASES},
            iterations=len(self._laps),
            workers_act=self._session.workers_act,
            overlaps=any(updater.learner.overlaps for updater in controller.updaters.values()),
            device=next(iter(controller.networks.values())).device.type,
            is_vector=self._is_vector,
            games=controller.games,
            sizes=learner.model_dump(mode="json", include=_SIZES, exclude_none=True),
        )

    @property
    def _warm_up(self) -> int:
        """The iterations that also pay for setting kernels up, and for capturing a vector game's graphs."""
        return 2 if self._is_vector else 1

    def _on_iteration(self, lap: Metrics) -> None:
        if self._session.controls.stop and self._laps:
            return  # an overlapped update that ends with nothing collected beside it
        self._laps.append(lap)
        counted = self._laps[self._warm_up :] if self._is_vector else self._laps
        if counted and sum(map(seconds_of, counted)) + seconds_of(lap) / 2 >= self._seconds:
            self._session.controls.stop = True

    def _give_up_in_time(self) -> None:
        began = None  # the wait for the next iteration
        laps = 0
        while not self._is_over.wait(_POLL_SECONDS):
            if (began is None and self._session.controller.steps) or len(self._laps) > laps:
                began = time.monotonic()
                laps = len(self._laps)
            if began is not None and time.monotonic() - began > _PATIENCE * self._seconds:
                self._session.controls.stop = True
