"""One stretch of training, from a start or a resume to the last save. Coordinators drive this."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import TracebackType
from typing import Self

import torch

from scrimmage.controller.agent_controller import AgentController
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.timesteps import Tick
from scrimmage.metrics.health import HealthWatch
from scrimmage.metrics.log import Metrics, as_json_numbers
from scrimmage.metrics.sinks import Sink
from scrimmage.metrics.stopwatch import Stopwatch
from scrimmage.training.callbacks import Callback, Iteration, call_all
from scrimmage.training.controls import Controls
from scrimmage.training.evaluator import Evaluator
from scrimmage.training.run_folder import RunFolder
from scrimmage.training.saver import Saver

log = logging.getLogger(__name__)

# Iterations overshoot a little, so the last one is usually just short when total_steps is reached.
_PROGRESS_WORTH_FINISHING = 0.9


class Session:
    """A coordinator's loop is: `receive` a tick, send the controller's commands, `advance`; until `is_over`."""

    def __init__(
        self,
        controller: AgentController,
        folder: RunFolder,
        saver: Saver,
        controls: Controls,
        total_steps: int | None,
        begin: Callable[[], None],
        latest: Metrics,
        evaluator: Evaluator | None = None,
    ) -> None:
        self.controller, self.folder, self.saver, self.controls = controller, folder, saver, controls
        self.total_steps = total_steps
        self.latest = latest  # the newest value of each metric
        self._saved_metrics = latest  # the same, less evaluations of earlier weights
        self.callbacks: list[Callback] = []
        self.sinks: list[Sink] = []
        self.listeners: list[Callable[[Metrics], None]] = []
        self.stopwatch = Stopwatch(controller.steps)
        self._begin: Callable[[], None] | None = begin
        self._evaluator = evaluator
        self._first_steps = controller.steps
        self._start_up_ticks = 2  # the clock leaves out each group's first step, in which a simulator sets itself up
        self._save_due_at: int | None = None  # the iteration, while a save waits for an update
        roles = controller.spec.roles
        self._health = HealthWatch([controller.prefix(n) for n in roles if roles[n].action.kind != "continuous"])

    @property
    def is_finished(self) -> bool:
        if self.total_steps is None or self.controller.steps < self.total_steps:
            return False
        return self.controller.progress < _PROGRESS_WORTH_FINISHING

    @property
    def is_over(self) -> bool:
        return self.controls.stop or self.is_finished

    def receive(self, tick: Tick) -> None:
        self.stopwatch.enter("acting")
        self.controller.receive(tick)
        if self._start_up_ticks:
            self._start_up_ticks -= self.controller.steps > self._first_steps
            if self.controller.progress < 0.5 or self.controller.steps == self._first_steps:
                self.stopwatch.restart(self.controller.steps)

    def advance(self) -> None:
        """Learn, log, save and pause, as each is due."""
        if self.controller.steps > self._first_steps or self.controller.matchmaker.is_round_over():
            self._begin_writing()
            self.stopwatch.enter("learning")
            self._report(self.controller.learn())
            self._save_if_due()
            while self.controls.paused and not self.controls.stop:
                self.stopwatch.enter("paused")
                time.sleep(0.05)
                self._report(self.controller.finish_running_updates())
                self._save_if_due()
        self.stopwatch.enter("games")

    def save_now(self) -> None:
        """Save, and return when the checkpoint is on the disk."""
        self._begin_writing()
        self._report(self.controller.finish_running_updates())
        self.saver.save("request", self._saved_metrics)
        self.saver.settle()

    def __enter__(self) -> Self:
        self._outer_threads = torch.get_num_threads()
        torch.set_num_threads(1)  # the other cores belong to the games, and then to the learner's own threads
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        try:
            if error is None:
                self._close()
            elif not isinstance(error, KeyboardInterrupt):
                self._save_after_error()
        finally:
            torch.set_num_threads(self._outer_threads)
            for sink in () if isinstance(error, KeyboardInterrupt) else self.sinks:
                sink.close()

    def _close(self) -> None:
        if self.controller.steps == self._first_steps and not self.is_finished:
            log.info("Stopped before the first step. Nothing has changed.")
            return
        self._begin_writing()
        try:
            self._report(self.controller.finish_running_updates())
        except Exception:
            self._save_after_error()
            raise
        self.stopwatch.enter("saving")
        self.saver.save_last("end" if self.is_finished else "stop", self._saved_metrics)
        if self.is_finished and not self.controller.iteration:
            log.warning("The run is at total_steps with no update made, so nothing has been learned. Raise it.")
        ending = "Finished" if self.is_finished else "Stopped"
        saved = f" The newest checkpoint is {self.saver.newest}." if self.saver.newest else ""
        log.info("%s at %s steps.%s", ending, f"{self.controller.steps:,}", saved)

    def _save_after_error(self) -> None:
        if self.controller.steps == self._first_steps:
            return  # nothing is lost, and the folder is as it was
        while self.controller.is_learning:
            with suppress(Exception):  # a failed update is rolled back, and its data is saved as pending
                self._report(self.controller.finish_running_updates())
        try:
            self._begin_writing()
            self.saver.save_last("error", self._saved_metrics)
            log.info("Saved %s steps as %s before stopping.", f"{self.controller.steps:,}", self.saver.newest)
        except (ScrimmageError, OSError) as error:
            log.error("%s", error)

    def _begin_writing(self) -> None:
        """The folder is left untouched until the games have proved to work."""
        if self._begin is not None:
            self._begin()
            self._begin = None

    def _report(self, lines: Iterable[Metrics]) -> None:
        for learned in lines:
            steps = int(learned["steps"] or 0)
            if self._evaluator and self._evaluator.is_due(int(self.latest.get("steps") or 0), steps):
                self.stopwatch.enter("evaluating")
                learned |= self._evaluator.evaluate(self.controller.networks, steps, lambda: self.controls.stop)
                self.controls.save |= self.saver.keeps_best  # so that the policy that earned the score is kept
            timing, self._start_up_ticks = self.stopwatch.lap(steps), 0
            line = as_json_numbers({"iteration": learned["iteration"], "steps": learned["steps"], **timing, **learned})
            try:
                if self.callbacks:
                    call_all(self.callbacks, Iteration(line, self.folder.path, self.controls))
            finally:
                self._log(line)
            self._health.check(line)

    def _log(self, line: Metrics) -> None:
        self.folder.metrics.append(line)
        self.latest = self.latest | {name: value for name, value in line.items() if value is not None}
        self._saved_metrics = {
            name: value for name, value in self.latest.items() if name in line or not name.startswith("eval/")
        }
        for listener in self.listeners:
            listener(line)
        for sink in self.sinks:
            sink(line)

    def _save_if_due(self) -> None:
        if (reason := "request" if self.controls.save else self.saver.reason()) is None:
            return
        if self.controller.is_learning:
            # Collect on until the update has ended. If the next began at once, there will be no gap, so wait for it.
            if self._save_due_at is None:
                self._save_due_at = self.controller.iteration
            if self._save_due_at == self.controller.iteration:
                return
            self._report(self.controller.finish_running_updates())
        self.stopwatch.enter("saving")
        self.controls.save, self._save_due_at = False, None
        self.saver.save(reason, self._saved_metrics)
