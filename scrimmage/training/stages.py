"""Follows a run through its stages: which it has entered, and when the next is due."""

import logging
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.config.run import RunConfig
from scrimmage.config.stages import StageConfig
from scrimmage.controller.base import Controller
from scrimmage.core.schedules import peak
from scrimmage.core.state import State
from scrimmage.metrics.episodes import HAS_OLDER_EPISODES
from scrimmage.metrics.log import Metrics
from scrimmage.training.changes import Changes
from scrimmage.training.saved_config import config_of

log = logging.getLogger(__name__)

_OF_NO_TRAINING_EPISODE = ("eval/", "iteration", "steps")  # how those metrics' names begin


class Stages:
    """A run's progress through its stages. A stage is entered only right after an iteration has ended.

    Every earlier update has been logged by then, also with `overlap`, so the step at which that happens is repeatable.
    """

    def __init__(self, config: RunConfig, controller: Controller[Any], saved: State | None) -> None:
        self._config = config
        self._controller = controller
        self._entered: list[State] = saved["entered"] if saved else []
        self._judged_at: int = saved["judged_at"] if saved else 0  # the end of the last iteration that was looked at
        self.number = config.stage_number(self._entered)
        self._streak: int = saved["streak"] if saved and saved["awaited"] == self._next_name else 0
        self._follow()

    @property
    def awaited_metric(self) -> str | None:
        """The next stage's metric."""
        return self._next.metric if self._next else None

    @property
    def is_to_be_judged(self) -> bool:
        """Whether an iteration has ended since the last `enter_those_due`, and a stage is left."""
        return self._next is not None and self._judged_at != self._controller.schedule_steps

    def announce(self, changed_keys: Iterable[str]) -> None:
        """After a resume: say where the run stands, and which of the user's changes a stage overrules."""
        names = list(self._config.stages)
        if self._entered and self._entered[-1]["name"] not in names:
            log.warning("The run was in the stage %s, which the config no longer has.", self._entered[-1]["name"])
        if self.number:
            log.info("The run is in the stage %s.", names[self.number - 1])
        for key, name in self._config.overruled_by_stages(changed_keys, self.number).items():
            log.warning("%s has no effect, as the stage %s has set it. Change stages.%s.set.%s.", key, name, name, key)

    def check_streak(self, before: RunConfig, *, has_new_episodes: bool) -> None:
        """After a resume from the config `before`: reset the streak, unless the game and its condition are the same."""
        old, new = before.stages.get(self._next_name or ""), self._next
        is_same = old and new and (old.metric, old.above, old.below) == (new.metric, new.above, new.below)
        if has_new_episodes or not is_same or before.evaluation != self._config.evaluation:
            self._streak = 0

    def number_at(self, steps: int) -> int:
        """The stage in which the iteration that ended at this step count was collected."""
        return self._config.stage_number([each for each in self._entered if each["steps"] < steps])

    def note(self, line: Metrics) -> None:
        """Follow the next stage's metric. A line that lacks it, or has older episodes, leaves the streak as it is."""
        stage = self._next
        if stage is None or stage.metric is None:
            return
        if HAS_OLDER_EPISODES in line and not stage.metric.startswith(_OF_NO_TRAINING_EPISODE):
            return
        value = line.get(stage.metric)
        began_at = self._entered[-1]["steps"] if self._entered else 0
        if value is not None and (line["steps"] or 0) > began_at + stage.after_steps:
            self._streak = self._streak + 1 if stage.holds_at(value) else 0

    def enter_those_due(self) -> bool:
        """Enter each stage that is due, and return whether there was one."""
        steps = self._controller.schedule_steps
        self._judged_at = steps
        before = self.number
        while self._next is not None and (reason := self._reason_to_enter(self._next, steps)):
            log.info("Entering the stage %s at %s steps, as %s.", self._next_name, f"{steps:,}", reason)
            self._entered.append({"name": self._next_name, "steps": steps, "reason": reason})
            self.number += 1
            self._streak = 0
        if self.number > before:
            self._follow()
            _mark_if_changed(self._controller, self._config.at_stage(before), self._config.at_stage(self.number))
        return self.number > before

    def state_dict(self) -> State:
        entered = deepcopy(self._entered)
        return {"entered": entered, "awaited": self._next_name, "streak": self._streak, "judged_at": self._judged_at}

    @property
    def _next_name(self) -> str | None:
        return next(iter(list(self._config.stages)[self.number :]), None)

    @property
    def _next(self) -> StageConfig | None:
        return None if self._next_name is None else self._config.stages[self._next_name]

    def _reason_to_enter(self, stage: StageConfig, steps: int) -> str | None:
        if self._streak >= stage.for_iterations:
            bounds = [
                f"{word} {bound:g}"
                for word, bound in (("above", stage.above), ("below", stage.below))
                if bound is not None
            ]
            return f"{stage.metric} is {' and '.join(bounds)}"
        if stage.at_steps is not None and steps >= stage.at_steps:
            return f"it was due at {stage.at_steps:,}"
        return None

    def _follow(self) -> None:
        if self.number:
            config = self._config.at_stage(self.number)
            learners = {role: config.learner_of(role) for role in self._controller.spec.roles}
            self._controller.enter_stage(self.number, learners, config.league)


def follow_changes(
    controller: Controller[Any], stages: Stages | None, checkpoint: Checkpoint, config: RunConfig, changes: Changes
) -> None:
    """After a resume: what was measured in another game, or against other opponents, no longer counts."""
    before = config_of(checkpoint)
    played = before.at_stage(before.stage_number(checkpoint.entered_stages))
    is_edited = any(old_version for old_version, _ in changes.code.values())
    has_new_episodes = _mark_if_changed(controller, played, config.at_stage(controller.stage), is_edited=is_edited)
    if stages:
        stages.check_streak(before, has_new_episodes=has_new_episodes)
        stages.announce(line.partition(":")[0] for line in changes.lines)


def _mark_if_changed(controller: Controller[Any], old: RunConfig, new: RunConfig, *, is_edited: bool = False) -> bool:
    """Mark the open episodes if new ones will differ from them, and return whether they will."""
    has_new_opponents = _opponents_in(old) != _opponents_in(new)
    is_changed = is_edited or has_new_opponents or old.game != new.game
    if is_changed:
        controller.mark_open_episodes(with_opponents=has_new_opponents)
    return is_changed


def _opponents_in(config: RunConfig) -> list[object]:
    league = config.league
    if league is None:
        return []
    return [league.self_play, league.past, *(each for each in league.opponents.values() if peak(each.weight))]
