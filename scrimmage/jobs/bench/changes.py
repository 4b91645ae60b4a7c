"""The changes that are worth a trial, the most promising first. Each is made to the fastest config so far."""

from collections.abc import Callable
from typing import Any, NamedTuple

from scrimmage.config.run import RunConfig, usable_cores
from scrimmage.devices.precision import has_bf16
from scrimmage.jobs.bench.trial import Timing
from scrimmage.learners.config import GradientConfig

Settings = dict[str, Any]

_CORES_WORTH_SHARING = 4  # with fewer, the games and the learner each need them all


class Change(NamedTuple):
    """`settings` gives none where it does not apply."""

    settings: Callable[[RunConfig, Timing], Settings]
    side_effect: str = ""  # on what is learned, unless the change turns its setting off


def _other_acting(config: RunConfig, timing: Timing) -> Settings:
    if config.coordinator.kind != "local" or config.workers == 0:
        return {}
    return {"coordinator.acting": "controller" if timing.workers_act else "workers"}


def _bf16(config: RunConfig, timing: Timing) -> Settings:
    return {"bf16": not config.bf16} if has_bf16(timing.device) else {}


def _other_overlap(config: RunConfig, timing: Timing) -> Settings:
    has_room = timing.device != "cpu" or usable_cores() >= _CORES_WORTH_SHARING
    can_overlap = isinstance(config.learner, GradientConfig) and config.learner.corrects_for_lag
    return {"learner.overlap": not timing.overlaps} if can_overlap and (has_room or timing.overlaps) else {}


def _more_games(config: RunConfig, timing: Timing) -> Settings:
    has_room = 2 * config.games <= config.learner.most_games()  # never for ES, whose games are its generation's
    return _games(config.workers, 2 * config.games_per_worker) if has_room else {}


def _fewer_games(config: RunConfig, timing: Timing) -> Settings:
    return _games(config.workers, config.games_per_worker // 2) if config.games_per_worker > 2 else {}


def _other_workers(config: RunConfig, timing: Timing) -> Settings:
    """One on every core, or else half as many, with as many games in all."""
    workers = usable_cores() if config.workers < usable_cores() - 1 else config.workers // 2
    if workers == 1 and config.coordinator.kind == "local":
        return _games(0, config.games) | {"coordinator.acting": "auto"}
    return _games(workers, max(config.games // workers, 1)) if workers else {}


def _fewer_threads(config: RunConfig, timing: Timing) -> Settings:
    has_many = timing.device == "cpu" and config.learning_threads >= _CORES_WORTH_SHARING
    return {"threads": config.learning_threads // 2} if has_many else {}


def _the_cpu(config: RunConfig, timing: Timing) -> Settings:
    return {} if timing.device == "cpu" else {"device": "cpu", "bf16": False}


def _games(workers: int, games_per_worker: int) -> Settings:
    return {"coordinator.workers": workers, "coordinator.games_per_worker": games_per_worker}


CHANGES = (
    Change(_other_acting),
    Change(_bf16, "bf16 changes the rounding"),
    Change(_other_overlap, "with overlap, the policy that acts is one update behind"),
    Change(_more_games, "more games cut the trajectories shorter"),
    Change(_other_workers),
    Change(_fewer_threads),
    Change(_fewer_games),
    Change(_the_cpu),
)
