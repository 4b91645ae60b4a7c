"""Turns finished updates into lines of metrics: evaluation, callbacks, the log, and whatever else listens."""

from collections.abc import Callable, Iterable
from typing import Any

from scrimmage.controller.base import Controller, Learned
from scrimmage.metrics.health import HealthMonitor
from scrimmage.metrics.log import Metrics, as_json_numbers
from scrimmage.metrics.sinks import Sink
from scrimmage.metrics.stopwatch import Stopwatch
from scrimmage.training.callbacks import Callback, Iteration, call_all
from scrimmage.training.controls import Controls
from scrimmage.training.evaluator import Evaluator
from scrimmage.training.run_folder import RunFolder
from scrimmage.training.stages import Stages

_LOGGED_TOGETHER = ("game/", "eval/", "league/rating")  # a line has all the metrics of such a family, or none
_LOGGED_WHILE_TRUE = ("update_discarded", "has_older_episodes", "teacher_kl", "magnet_kl")  # in each line of a role


class Reporter:
    """Logs each update. `latest` has each metric's newest value. With `saves_evaluated`, an evaluation asks to save."""

    def __init__(
        self,
        controller: Controller[Any],
        folder: RunFolder,
        controls: Controls,
        latest: Metrics,
        evaluator: Evaluator | None,
        stages: Stages | None,
        *,
        saves_evaluated: bool,
    ) -> None:
        self.folder = folder
        self.latest = latest
        self.for_checkpoint = latest  # the same, without the evaluations of earlier weights
        self.has_reported = False
        self.stopwatch = Stopwatch(controller.steps)
        self.callbacks: list[Callback] = []  # the user's; they may add to a line before it is logged
        self.listeners: list[Callable[[Metrics], None]] = []
        self.sinks: list[Sink] = []
        self.checks: list[Callable[[Metrics], None]] = []  # they get a line last, and may raise
        self._controller = controller
        self._controls = controls
        self._evaluator = evaluator
        self._stages = stages
        self._saves_evaluated = saves_evaluated
        self._health = HealthMonitor(controller.spec)

    def report(self, updates: Iterable[Learned]) -> None:
        """Make the updates, by iterating, and log them. Those that end are logged even if a later one fails."""
        ended: list[Learned] = []
        try:
            ended.extend(updates)
            if ended and self._evaluator and self._evaluator.is_due(_steps_of(self.latest), _newest_steps(ended)):
                ended.extend(self._controller.finish_running_updates())  # no weight may change in an evaluation
                ended[-1].metrics.update(self._evaluate(self._evaluator, _newest_steps(ended)))
        finally:
            if ended:
                self._publish(ended)

    def close(self) -> None:
        for sink in self.sinks:
            sink.close()

    def _evaluate(self, evaluator: Evaluator, steps: int) -> Metrics:
        self.stopwatch.enter("evaluating")
        # A stop does not cut short an evaluation that a stage waits for, or the run would go another way.
        is_awaited = self._stages is not None and (self._stages.awaited_metric or "").startswith("eval/")
        controller = self._controller
        metrics = evaluator.evaluate(
            controller.networks, steps, controller.stage, lambda: self._controls.stop and not is_awaited
        )
        if self._saves_evaluated:
            self._controls.save = True  # so that the policy that earned the score is kept
        return metrics

    def _publish(self, ended: list[Learned]) -> None:
        self.has_reported = True
        lines = [self._line_of(update.metrics) for update in ended]
        try:
            for line in lines:
                call_all(self.callbacks, Iteration(line, self.folder.path, self._controls))
        finally:
            for line in lines:
                self._log(line)
        for update, line in zip(ended, lines, strict=True):
            self._health.check(update.role, line)
            for check in self.checks:
                check(line)

    def _line_of(self, metrics: Metrics) -> Metrics:
        steps = _steps_of(metrics)
        counts = {"iteration": metrics["iteration"], "steps": steps}
        if self._stages is not None:
            counts["stage"] = self._stages.number_at(steps)
        return as_json_numbers(counts | self.stopwatch.lap(steps) | metrics)

    def _log(self, line: Metrics) -> None:
        self.folder.metrics.append(line)
        if self._stages is not None:
            self._stages.note(line)
        values: Metrics = {name: value for name, value in line.items() if value is not None}
        self.latest = self._still_true_after(values) | values
        self.for_checkpoint = {
            name: value for name, value in self.latest.items() if name in line or not name.startswith("eval/")
        }
        for listener in self.listeners:
            listener(line)
        for sink in self.sinks:
            sink(line)

    def _still_true_after(self, line: Metrics) -> Metrics:
        """`latest`, without the metrics that the run has stopped logging, such as those of a removed reward."""
        league = self._controller.league
        renewed = [family for family in _LOGGED_TOGETHER if any(name.startswith(family) for name in line)]
        kept = {}
        for name, value in self.latest.items():
            prefix, slash, last_part = name.rpartition("/")
            if name.startswith(tuple(renewed)):
                has_stopped = name not in line
            elif name.startswith("league/"):
                has_stopped = not league or (prefix == "league/win_rate" and league.label_of(last_part) != last_part)
            else:
                has_stopped = last_part in _LOGGED_WHILE_TRUE and f"{prefix}{slash}steps" in line
            if not has_stopped:
                kept[name] = value
        return kept


def _steps_of(metrics: Metrics) -> int:
    return int(metrics.get("steps") or 0)


def _newest_steps(updates: list[Learned]) -> int:
    return max(_steps_of(update.metrics) for update in updates)
