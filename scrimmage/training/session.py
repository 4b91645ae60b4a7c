"""One stretch of training, from a start or a resume to the last save. `loop.py` drives it."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

import torch

from scrimmage.controller.agent_controller import AgentController
from scrimmage.controller.base import Controller
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.state import State
from scrimmage.core.timesteps import Tick
from scrimmage.games.factory import GameRecipe
from scrimmage.training.controls import Controls
from scrimmage.training.gpu_errors import gpu_errors_behind
from scrimmage.training.reporter import Reporter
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
    """All that a run is made of. It is a context manager, which saves when the block ends, also after an error."""

    def __init__(
        self,
        controller: ControllerType,
        recipe: GameRecipe,
        saver: Saver,
        reporter: Reporter,
        stages: Stages | None,
        controls: Controls,
        total_steps: int | None,
        begin: Callable[[], None],
    ) -> None:
        self.controller = controller
        self.recipe = recipe  # what a coordinator makes its games from
        self.saver = saver
        self.reporter = reporter
        self.stopwatch = reporter.stopwatch
        self.controls = controls
        self.total_steps = total_steps
        self.saved_workers: State | None = None  # None unless the workers act; empty in a new run
        self.contexts: list[AbstractContextManager[Any]] = []  # entered with it, and left after its last save
        self._stages = stages
        self._begin: Callable[[], None] | None = begin  # makes the first change to the run folder
        self._first_steps = controller.steps
        self._start_up_ticks = _START_UP_TICKS
        self._save_due_at: int | None = None  # the iteration, while a save waits for an update

    @property
    def has_stepped(self) -> bool:
        return self.controller.steps > self._first_steps

    @property
    def is_finished(self) -> bool:
        if self.total_steps is None or self.controller.steps < self.total_steps:
            return False
        return self.controller.progress < _PROGRESS_WORTH_FINISHING

    @property
    def workers_act(self) -> bool:
        return self.saved_workers is not None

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
        if self._start_up_ticks and not self.reporter.has_reported:
            if self.has_stepped:
                self._start_up_ticks -= 1
            if self.controller.progress < 0.5 or not self.has_stepped:
                self.stopwatch.restart(self.controller.steps)

    def begin_collecting(self) -> None:
        """Start the clock once the games are ready, for a coordinator whose ticks do not pass through `receive`."""
        self._finish_failed_updates()
        self._start_up_ticks = 0
        self.stopwatch.restart(self.controller.steps)

    def begin_writing(self) -> None:
        """Prepare the run folder, at the first call. Until then, it is as it was."""
        if self._begin is not None:
            self._begin()
            self._begin = None

    def enter_due_stages(self) -> None:
        if self._stages is None or not self._stages.is_to_be_judged:
            return
        self._finish_running_updates()  # another role's, whose metrics would else count at no fixed time
        if self._stages.enter_those_due():
            self.controls.save = True

    def save_if_due(self) -> None:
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
        self.saver.save(reason, self.reporter.for_checkpoint)

    def wait_while_paused(self) -> None:
        while self.controls.paused and not self.controls.stop:
            self.stopwatch.enter("paused")
            time.sleep(_PAUSE_SECONDS)
            self._finish_running_updates()
            self.save_if_due()

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        for context in self.contexts:
            self._stack.enter_context(context)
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
                self._save_after_error(error)
        finally:
            if not is_forced:
                self.reporter.close()

    def _finish_running_updates(self) -> None:
        self.reporter.report(self.controller.finish_running_updates())

    def _finish_failed_updates(self) -> None:
        """Repeat a failed update before the next tick, so that the run equals one in which it did not fail."""
        if ended := list(self.controller.finish_failed_updates()):
            self.begin_writing()
            self.reporter.report(ended)
            self.enter_due_stages()

    def _close(self) -> None:
        if self._begin is not None and not self.has_stepped and not self.is_finished:
            log.info("Stopped before the first step. Nothing has changed.")
            return
        self.begin_writing()
        try:
            self._finish_failed_updates()
            self.controller.start_updates()  # a resume may have found one that was yet to start
            self._finish_running_updates()
        except Exception as error:
            self._save_after_error(error)
            raise
        self.stopwatch.enter("saving")
        self.saver.save_last("end" if self.is_finished else "stop", self.reporter.for_checkpoint)
        if self.is_finished and not self.controller.iteration:
            log.warning("The run is at total_steps with no update made, so nothing has been learned. Raise it.")
        ending = "Finished" if self.is_finished else "Stopped"
        saved = f" The newest checkpoint is {self.saver.newest}." if self.saver.newest else ""
        log.info("%s at %s steps.%s", ending, f"{self.controller.steps:,}", saved)

    def _save_after_error(self, cause: BaseException) -> None:
        if not self.has_stepped:
            return  # nothing is lost, and the folder is as it was
        causes = [cause]
        while self.controller.is_learning:
            try:
                self._finish_running_updates()
            except Exception as error:  # a failed update is rolled back, and its data is saved as pending
                causes.append(error)
        if any(len(gpu_errors_behind(each)) > 1 for each in causes):  # undoing failed too, so half an update is left
            self.saver.settle()
            return
        try:
            self.begin_writing()
            self.saver.save_last("error", self.reporter.for_checkpoint)
            log.info("Saved %s steps as %s before stopping.", f"{self.controller.steps:,}", self.saver.newest)
        except (ScrimmageError, OSError) as error:
            log.error("%s", error)


HostSession = Session[AgentController]
