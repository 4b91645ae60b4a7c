"""The changes that are worth a trial, the most promising first. Each is made to the fastest config so far."""

from collections.abc import Callable
from typing import Any, NamedTuple

from scrimmage.config.run import RunConfig
from scrimmage.core.cores import usable_cores
from scrimmage.core.schedules import peak
from scrimmage.devices import cuda
from scrimmage.devices.precision import has_bf16
from scrimmage.jobs.bench.trial import Timing
from scrimmage.learners.config import GPU_SLICE_SIZE, GradientConfig
from scrimmage.learners.es.config import ESConfig

Settings = dict[str, Any]

_CORES_WORTH_SHARING = 4  # with fewer, the games and the learner each need them all
_FEW_GAMES_FOR_A_CARD = 4096
_MOST_GAMES_ON_A_CARD = 131_072
_LARGEST_BATCH = 2 * GPU_SLICE_SIZE


class Change(NamedTuple):
    """A change to try. `settings` returns the overrides for it, or {} if it does not apply."""

    settings: Callable[[RunConfig, Timing], Settings]
    side_effect: str = ""  # on what is learned, unless the change turns its setting off
    repeats: bool = False  # for as long as it gains


# For every game.


def _bf16(config: RunConfig, timing: Timing) -> Settings:
    return {"bf16": not config.bf16} if has_bf16(timing.device) else {}


def _larger_batches(config: RunConfig, timing: Timing) -> Settings:
    """Double the batch size on a GPU, where each kernel launch has a fixed cost. A CPU gains little."""
    if timing.device == "cpu" or "batch_size" not in timing.sizes:
        return {}
    largest = min(peak(timing.sizes["steps_per_iteration"]), _LARGEST_BATCH)
    return _scaled(config, timing, 2, "batch_size") if 2 * peak(timing.sizes["batch_size"]) <= largest else {}


def _longer_iterations(config: RunConfig, timing: Timing) -> Settings:
    has_fixed_costs = timing.is_vector or timing.device != "cpu"
    return _scaled(config, timing, 2, "steps_per_iteration", "buffer_size") if has_fixed_costs else {}


def _other_graphs(config: RunConfig, timing: Timing) -> Settings:
    return {"graphs": not config.graphs} if timing.device == cuda.DEVICE.type else {}


def _fewer_threads(config: RunConfig, timing: Timing) -> Settings:
    has_many = timing.device == "cpu" and config.learning_threads >= _CORES_WORTH_SHARING
    return {"threads": config.learning_threads // 2} if has_many else {}


def _the_cpu(config: RunConfig, timing: Timing) -> Settings:
    return {} if timing.device == "cpu" else {"device": "cpu", "bf16": False}


# For the built-in game, which can be a vector game or not. A user's vector env has its own number of games.


def _other_place(config: RunConfig, timing: Timing) -> Settings:
    """Move the games from the learner's device to workers, or from workers to the GPU."""
    if config.game.built_in is None:
        return {}
    if timing.is_vector:
        return {"coordinator.acting": "controller"}
    asked = config.coordinator.asks_for_host_games
    return dict.fromkeys(asked) if timing.device == cuda.DEVICE.type else {}


def _more_vector_games(config: RunConfig, timing: Timing) -> Settings:
    """More games, and a larger iteration so that trajectories keep their length. For ES, a larger population."""
    factor = 4 if timing.games <= _FEW_GAMES_FOR_A_CARD else 2
    if config.game.built_in is None or not timing.is_vector or factor * timing.games > _MOST_GAMES_ON_A_CARD:
        return {}
    if isinstance(config.learner, ESConfig):
        return _scaled(config, timing, factor, "population")
    names = ["steps_per_iteration", "buffer_size"]
    if factor * peak(timing.sizes.get("batch_size", 0)) <= _LARGEST_BATCH:
        names.append("batch_size")
    sizes = _scaled(config, timing, factor, *names)
    return sizes and {"coordinator.games": factor * timing.games} | sizes


def _fewer_vector_games(config: RunConfig, timing: Timing) -> Settings:
    can_halve = config.game.built_in and timing.is_vector and timing.games > 1
    sizes = _scaled(config, timing, 1, "steps_per_iteration", "batch_size")  # or else they would follow the games
    return {"coordinator.games": timing.games // 2} | sizes if can_halve else {}


# For host games.


def _other_acting(config: RunConfig, timing: Timing) -> Settings:
    if timing.is_vector or config.coordinator.kind != "local" or config.workers == 0:
        return {}
    return {"coordinator.acting": "controller" if timing.workers_act else "workers"}


def _other_overlap(config: RunConfig, timing: Timing) -> Settings:
    has_room = not timing.is_vector and (timing.device != "cpu" or usable_cores() >= _CORES_WORTH_SHARING)
    can_overlap = isinstance(config.learner, GradientConfig) and config.learner.corrects_for_lag
    return {"learner.overlap": not timing.overlaps} if can_overlap and (has_room or timing.overlaps) else {}


def _more_games(config: RunConfig, timing: Timing) -> Settings:
    has_room = 2 * config.games <= config.learner.most_games()  # never for ES, whose games are its generation's
    return _games(config, config.workers, 2 * config.games_per_worker) if has_room and not timing.is_vector else {}


def _fewer_games(config: RunConfig, timing: Timing) -> Settings:
    has_many = not timing.is_vector and config.games_per_worker > 2
    return _games(config, config.workers, config.games_per_worker // 2) if has_many else {}


def _other_workers(config: RunConfig, timing: Timing) -> Settings:
    """A worker for every core, or else half as many workers. The number of games stays the same."""
    if timing.is_vector:
        return {}
    workers = usable_cores() if config.workers < usable_cores() - 1 else config.workers // 2
    if workers == 1 and config.coordinator.kind == "local":
        return _games(config, 0, config.games) | {"coordinator.acting": "controller"}
    return _games(config, workers, max(config.games // workers, 1)) if workers else {}


def _games(config: RunConfig, workers: int, games_per_worker: int) -> Settings:
    if config.coordinator.games:
        return {"coordinator.workers": workers, "coordinator.games": max(workers, 1) * games_per_worker}
    return {"coordinator.workers": workers, "coordinator.games_per_worker": games_per_worker}


def _scaled(config: RunConfig, timing: Timing, factor: int, *names: str) -> Settings:
    """Overrides that multiply these sizes of the learner by `factor`. Empty if a role has its own learner keys."""
    if any(role.learner for role in config.roles.values()):
        return {}
    written = config.model_dump(mode="json")["learner"]  # where a schedule still has its shares of total_steps
    schedules = {name: value for name, value in written.items() if isinstance(value, list)}
    sizes = {name: schedules.get(name, timing.sizes[name]) for name in names if name in timing.sizes}
    return {
        f"learner.{name}": [[step, factor * value] for step, value in size] if isinstance(size, list) else factor * size
        for name, size in sizes.items()
    }


CHANGES = (
    Change(_other_place),
    Change(_more_vector_games, "more games make fewer and larger updates", repeats=True),
    Change(_other_acting),
    Change(_bf16, "bf16 changes the rounding"),
    Change(_other_overlap, "with overlap, the policy that acts is one update behind"),
    Change(_more_games, "more games cut the trajectories shorter"),
    Change(_larger_batches, "larger batches make fewer optimiser steps"),
    Change(_longer_iterations, "longer iterations make fewer updates"),
    Change(_other_workers),
    Change(_fewer_threads),
    Change(_fewer_games),
    Change(_fewer_vector_games),
    Change(_other_graphs),
    Change(_the_cpu),
)
