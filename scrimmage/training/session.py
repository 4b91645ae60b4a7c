"""One stretch of training, from a start or a resume to the last save. Coordinators drive this."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

import torch

from scrimmage.controller.agent_controller import AgentController
from scrimmage.controller.base import Controller, Learned
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.state import State
from scrimmage.core.timesteps import Tick
from scrimmage.games.factory import GameRecipe
from scrimmage.metrics.health import HealthWatch
from scrimmage.metrics.log import Metrics, as_json_numbers
from scrimmage.metrics.sinks import Sink
from scrimmage.metrics.stopwatch import Stopwatch
from scrimmage.training.callbacks import Callback, Iteration, call_all
from scrimmage.training.controls import Controls
from scrimmage.training.evaluator import Evaluator
from scrimmage.training.run_folder import RunFolder
from scrimmage.training.saver import Saver
from scrimmage.training.stages import Stages

log = logging.getLogger(__name__)

# Iterations overshoot a little, so the last one is usually just short when total_steps is reached.
_PROGRESS_WORTH_FINISHING = 0.9
_START_UP_TICKS = 2  # the clock leaves out each group's first step, in which a simulator sets itself up
_PAUSE_SECONDS = 0.05
STOPPING_SECONDS = 10.0  # a run that is ending does not wait for a worker that is silent this long

ControllerType = TypeVar("ControllerType", bound=Controller[Any])


class Session(Generic[ControllerType]):
    """A coordinator's loop is: `receive` a tick, send the controller's commands, `advance`; until `is_over`.

    It is a context manager, which saves when the block ends, also after an error.
    """

    def __init__(
        self,
        controller: ControllerType,
        recipe: GameRecipe,
        folder: RunFolder,
        saver: Saver,
        controls: Controls,
        total_steps: int | None,
        begin: Callable[[], None],
        latest: Metrics,
        evaluator: Evaluator | None = None,
    ) -> None:
        self.controller = controller
        self.recipe = recipe  # what a coordinator makes its games from
        self.folder = folder
        self.saver = saver
        self.controls = controls
        self.total_steps = total_steps
        self.latest = latest  # the newest value of each metric
        self.stages: Stages | None = None
        self.saved_workers: State | None = None  # None unless the workers act; empty in a new run
        self.callbacks: list[Callback] = []
        self.sinks: list[Sink] = []
        self.listeners: list[Callable[[Metrics], None]] = []
        self.checks: list[Callable[[Metrics], None]] = []  # they hear of a line once it is logged, and may raise
        self.surroundings: list[AbstractContextManager[Any]] = []  # entered with it, and left after its last save
        self.stopwatch = Stopwatch(controller.steps)
        self._saved_metrics = latest  # as `latest`, less the evaluations of earlier weights
        self._begin: Callable[[], None] | None = begin  # makes the first change to the folder
        self._evaluator = evaluator
        self._health = HealthWatch(controller.spec)
        self._first_steps = controller.steps
        self._start_up_ticks = _START_UP_TICKS
        self._save_due_at: int | None = None  # the iteration, while a save waits for an update

    @property
    def is_finished(self) -> bool:
        if self.total_steps is None or self.controller.steps < self.total_steps:
            return False
        return self.controller.progress < _PROGRESS_WORTH_FINISHING

    @property
    def is_over(self) -> bool:
        return self.controls.stop or self.is_finished

    def is_stopping(self) -> bool:
        """Whether a stop has been asked for, or the last save has begun."""
        return self.controls.stop or self.saver.is_closing

    def patience(self) -> Callable[[], bool]:
        """A `gives_up` for a wait that begins now, and that a save depends on."""
        deadline = time.monotonic() + STOPPING_SECONDS
        return lambda: self.is_stopping() and time.monotonic() >= deadline

    def receive(self: "Session[AgentController]", tick: Tick) -> None:
        """Pass a tick to the controller, whose next commands are then ready."""
        if self._begin is not None and not self.controller.is_replaying:
            self._finish_failed_updates()
        self.stopwatch.enter("acting")
        self.controller.receive(tick)
        if self._start_up_ticks:
            if self._has_stepped:
                self._start_up_ticks -= 1
            if self.controller.progress < 0.5 or not self._has_stepped:
                self.stopwatch.restart(self.controller.steps)

    def begin_collecting(self) -> None:
        """For a coordinator whose ticks do not pass through `receive`: its games are ready to play."""
        self._finish_failed_updates()
        self._start_up_ticks = 0
        self.stopwatch.restart(self.controller.steps)

    def advance(self) -> None:
        """Learn, evaluate, log, save and pause, as each is due."""
        if self._has_stepped or self.controller.is_round_over:
            self._begin_writing()
            self.stopwatch.enter("learning")
            self._report(self.controller.learn())
            self._enter_stages()
            self._save_if_due()
            self.controller.start_updates()  # only now, so that a save has the very weights that were evaluated
            while self.controls.paused and not self.controls.stop:
                self.stopwatch.enter("paused")
                time.sleep(_PAUSE_SECONDS)
                self._finish_running_updates()
                self._save_if_due()
        self.stopwatch.enter("games")

    def save_now(self) -> None:
        """Save, and return when the checkpoint is on the disk."""
        self._begin_writing()
        self._finish_running_updates()
        self.saver.save("request", self._saved_metrics)
        self.saver.settle()

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        for surrounding in self.surroundings:
            self._stack.enter_context(surrounding)
        self._stack.callback(torch.set_num_threads, torch.get_num_threads())
        self._stack.push(self._end)
        torch.set_num_threads(1)  # the other cores belong to the games, and then to the learner's own threads
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, frames: TracebackType | None
    ) -> None:
        self._stack.__exit__(kind, error, frames)

    def _end(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        is_forced = isinstance(error, KeyboardInterrupt)  # a second Ctrl-C: the user will not wait for anything
        try:
            if error is None:
                self._close()
            elif not is_forced:
                self._save_after_error()
        finally:
            if not is_forced:
                for sink in self.sinks:
                    sink.close()

    @property
    def _has_stepped(self) -> bool:
        return self.controller.steps > self._first_steps

    def _begin_writing(self) -> None:
        """The folder is left untouched until the games have proved to work."""
        if self._begin is not None:
            self._begin()
            self._begin = None

    # Reporting.

    def _finish_running_updates(self) -> None:
        self._report(self.controller.finish_running_updates())

    def _finish_failed_updates(self) -> None:
        """An update that ran out of memory, say, is made at the very place in the run where it was due."""
        if ended := list(self.controller.finish_failed_updates()):
            self._begin_writing()
            self._report(ended)
            self._enter_stages()

    def _enter_stages(self) -> None:
        if self.stages is None or not self.stages.is_to_be_judged:
            return
        self._finish_running_updates()  # another role's, whose metrics would else count at no fixed time
        if self.stages.enter_those_due():
            self.controls.save = True

    def _report(self, updates: Iterable[Learned]) -> None:
        """Let every update end before an evaluation. Those that ended are logged even if a later one fails."""
        ended: list[Learned] = []
        try:
            ended.extend(updates)
            if ended and self._evaluator and self._evaluator.is_due(_steps_of(self.latest), _newest_steps(ended)):
                ended.extend(self.controller.finish_running_updates())
                ended[-1].metrics.update(self._evaluate(self._evaluator, _newest_steps(ended)))
        finally:
            self._publish(ended)

    def _evaluate(self, evaluator: Evaluator, steps: int) -> Metrics:
        self.stopwatch.enter("evaluating")
        # A stop does not cut short an evaluation that a stage waits for, or the run would go another way.
        is_awaited = self.stages is not None and (self.stages.awaited_metric or "").startswith("eval/")
        networks = self.controller.networks
        metrics = evaluator.evaluate(
            networks, steps, self.controller.stage, lambda: self.controls.stop and not is_awaited
        )
        if self.saver.keeps_best:
            self.controls.save = True  # so that the policy that earned the score is kept
        return metrics

    def _publish(self, ended: list[Learned]) -> None:
        """Give each update's line to the callbacks, which may add to it, and then to the log."""
        lines = []
        for _, metrics in ended:
            self._start_up_ticks = 0
            counts = {"iteration": metrics["iteration"], "steps": metrics["steps"]}
            if self.stages is not None:
                counts["stage"] = self.stages.number_at(_steps_of(metrics))
            lines.append(as_json_numbers(counts | self.stopwatch.lap(_steps_of(metrics)) | metrics))
        try:
            for line in lines:
                call_all(self.callbacks, Iteration(line, self.folder.path, self.controls))
        finally:
            for line in lines:
                self._log(line)
        for (role, _), line in zip(ended, lines, strict=True):
            self._health.check(role, line)
            for check in self.checks:
                check(line)

    def _log(self, line: Metrics) -> None:
        self.folder.metrics.append(line)
        if self.stages is not None:
            self.stages.note(line)
        self.latest = self.latest | {name: value for name, value in line.items() if value is not None}
        self._saved_metrics = {
            name: value for name, value in self.latest.items() if name in line or not name.startswith("eval/")
        }
        for listener in self.listeners:
            listener(line)
        for sink in self.sinks:
            sink(line)

    # Saving.

    def _save_if_due(self) -> None:
        reason = "request" if self.controls.save else self.saver.reason()
        if reason is None:
            return
        if self.controller.is_learning:
            # Collect on until an update has ended. If another role's is running then, wait for that one.
            if self._save_due_at is None:
                self._save_due_at = self.controller.iteration
            if self._save_due_at == self.controller.iteration:
                return
            self._finish_running_updates()
        self.stopwatch.enter("saving")
        self.controls.save = False
        self._save_due_at = None
        self.saver.save(reason, self._saved_metrics)

    def _close(self) -> None:
        if self._begin is not None and not self._has_stepped and not self.is_finished:
            log.info("Stopped before the first step. Nothing has changed.")
            return
        self._begin_writing()
        try:
            self._finish_failed_updates()
            self.controller.start_updates()  # a resume may have found one that was yet to start
            self._finish_running_updates()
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
        if not self._has_stepped:
            return  # nothing is lost, and the folder is as it was
        while self.controller.is_learning:
            with suppress(Exception):  # a failed update is rolled back, and its data is saved as pending
                self._finish_running_updates()
        try:
            self._begin_writing()
            self.saver.save_last("error", self._saved_metrics)
            log.info("Saved %s steps as %s before stopping.", f"{self.controller.steps:,}", self.saver.newest)
        except (ScrimmageError, OSError) as error:
            log.error("%s", error)


HostSession = Session[AgentController]


def _steps_of(metrics: Metrics) -> int:
    return int(metrics.get("steps") or 0)


def _newest_steps(updates: list[Learned]) -> int:
    return max(_steps_of(update.metrics) for update in updates)
