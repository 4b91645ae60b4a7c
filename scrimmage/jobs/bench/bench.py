"""Tries one change after another, and keeps each that makes training faster."""

import logging
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from scrimmage.config.layers import Layer, combine, format_setting, with_settings
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.schedules import value_at
from scrimmage.core.state import State
from scrimmage.jobs.bench.changes import CHANGES, Settings
from scrimmage.jobs.bench.trial import Timing, time_training
from scrimmage.learners.config import RolloutConfig
from scrimmage.training.controls import Controls, signals_stop

log = logging.getLogger(__name__)

_TRIALS_IN_THE_TIME = 10  # so each gets a tenth of it; the rest goes into starting them
_LEAST_GAIN = 1.03  # less is within the noise


def bench(given: Layer, overrides: Mapping[str, Any], seconds: float, progress: Callable[[float], None]) -> State:
    """Time the config with each of `CHANGES`, for about `seconds`. Returns every trial, and the best settings."""
    config = combine([given], overrides)
    if config.coordinator.kind == "ray":
        raise UserError('bench is for one machine, and this config uses Ray. Add --set coordinator.kind="local".')
    began = time.monotonic()
    each = seconds / _TRIALS_IN_THE_TIME
    controls = Controls()
    with signals_stop(controls):
        best = time_training(config, each, controls)
        shortened = {} if best.iterations or controls.stop else _shorter_iterations(config, best, each)
        if shortened:
            config = with_settings(config, shortened)
            best = time_training(config, each, controls)
        if controls.stop:
            raise UserError("Stopped before the first trial had ended.")
        trials = [_row({}, best, is_kept=True)]
        settings: Settings = {}
        side_effects = []
        is_cut_short = False

        waiting = deque(CHANGES)
        while waiting:
            change = waiting.popleft()
            progress(min((time.monotonic() - began) / seconds, 1))
            tried = change.settings(config, best)
            if not tried:
                continue
            if time.monotonic() - began > seconds:
                is_cut_short = True
                break
            try:
                timing = time_training(with_settings(config, tried), each, controls)
            except UserError as error:
                log.info("Skipped %s: %s", " ".join(_as_arguments(tried)), error)
                continue
            if controls.stop:
                break
            is_kept = _is_faster(timing, best)
            trials.append(_row(tried, timing, is_kept=is_kept))
            if is_kept:
                config = with_settings(config, tried)
                best = timing
                settings |= tried
                if change.side_effect and any(tried.values()):
                    side_effects.append(change.side_effect)
                if change.repeats:
                    waiting.appendleft(change)

    return {
        "trials": trials,
        "best": _row(settings, best, is_kept=True),
        "gain": best.steps_per_second / trials[0]["steps_per_second"],
        "side_effects": list(dict.fromkeys(side_effects)),
        "is_cut_short": is_cut_short,
        "shortened": _as_arguments(shortened),
    }


def _is_faster(timing: Timing, best: Timing) -> bool:
    """Whether `timing` is clearly faster. A trial that reached no update cannot beat one that did."""
    is_comparable = bool(timing.iterations) >= bool(best.iterations)
    return is_comparable and timing.steps_per_second > _LEAST_GAIN * best.steps_per_second


def _shorter_iterations(config: RunConfig, collecting: Timing, seconds: float) -> Settings:
    """Settings with which an iteration fits into a trial. A step then costs about as much to learn from as before."""
    learner = config.learner
    if not isinstance(learner, RolloutConfig) or any(role.learner for role in config.roles.values()):
        return {}
    steps = max(round(collecting.steps_per_second * seconds / 3), 1)
    settings = {"learner.steps_per_iteration": steps}
    if buffer_size := getattr(learner, "buffer_size", None):
        settings["learner.buffer_size"] = round(steps * buffer_size / value_at(learner.steps_per_iteration, 0))
    if collecting.is_vector:
        return settings | ({"coordinator.games": collecting.games} if config.game.built_in else {})
    return settings | {"coordinator.workers": config.workers, "coordinator.games_per_worker": config.games_per_worker}


def _row(settings: Settings, timing: Timing, *, is_kept: bool) -> State:
    return {"set": _as_arguments(settings), "is_kept": is_kept} | timing._asdict()


def _as_arguments(settings: Settings) -> list[str]:
    return [format_setting(key, value) for key, value in settings.items()]
