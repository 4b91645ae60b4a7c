"""Which setting to lower: before a run that cannot fit in the machine's memory, and after one has filled a GPU's."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from scrimmage.buffers.rollout import rollout_layout
from scrimmage.config.run import RunConfig
from scrimmage.core.columns import row_bytes
from scrimmage.core.errors import UserError
from scrimmage.core.memory import is_out_of_gpu_memory, memory_limit
from scrimmage.core.schedules import peak
from scrimmage.core.spaces import GameSpec, RoleSpec
from scrimmage.learners.config import GPU_SLICE_SIZE, GradientConfig, RolloutConfig
from scrimmage.learners.es.config import ESConfig

_PROCESS_BYTES = 30_000_000
_ARENA_BYTES = 250_000
_ENV_BYTES = 2_000


def check_memory(config: RunConfig, spec: GameSpec) -> None:
    """Raise UserError, with the key to lower, if the run cannot fit."""
    needs = least_bytes(config, spec)
    total = memory_limit()
    if needs.total() > total:
        key, largest = needs.most_common(1)[0]
        raise UserError(
            f"This config needs at least {needs.total() / 1e9:,.1f} GB of memory, and the limit here is "
            f"{total / 1e9:,.1f} GB. Lower {key}, which takes {largest / 1e9:,.1f} GB."
        )


@contextmanager
def explaining_a_full_gpu(config: RunConfig) -> Iterator[None]:
    """Turn running out of GPU memory into a UserError, with the keys to lower."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_gpu_memory(error):
            raise
        details = ". ".join(str(error).partition("\n")[0].split(". ")[:3]).rstrip(". ")  # the rest is on torch's cache
        raise UserError(
            f"The GPU's memory is full ({details}). Close any other program that uses it. {_how_to_need_less(config)}"
        ) from None


def _how_to_need_less(config: RunConfig) -> str:
    tables = {"learner": config.learner}
    tables |= {f"roles.{name}.learner": config.learner_of(name) for name, role in config.roles.items() if role.learner}
    slices = []
    keys = []
    for name, learner in tables.items():
        if isinstance(learner, GradientConfig):
            batch_size = int(peak(getattr(learner, "batch_size", learner.steps_per_iteration)))
            rows = min(learner.slice_size or GPU_SLICE_SIZE, batch_size)
            slices.append(f"{name}.slice_size={max(rows // 4, 1)}")
        if isinstance(learner, ESConfig):
            keys += ["coordinator.games_per_worker", f"{name}.population"]
        else:
            keys.append(f"{name}.steps_per_iteration")
        if getattr(learner, "buffer_size", None):
            keys.append(f"{name}.buffer_size")
    first = f"Go on with --set {' '.join(slices)}, which changes only speed and rounding. " if slices else ""
    return (
        f"{first}To need less, lower {', '.join(dict.fromkeys(keys))} or, in a new run, policy.hidden. Steps that "
        "have been saved are learned from all at once, so make that one update with --set device=cpu."
    )


def least_bytes(config: RunConfig, spec: GameSpec) -> Counter[str]:
    """A lower bound, by the key that it depends on most."""
    needs: Counter[str] = Counter()
    if config.coordinator.kind != "ray":
        game_bytes = _ARENA_BYTES if config.game.rocket_league else _ENV_BYTES
        needs["coordinator.workers"] = config.coordinator.worker_count * _PROCESS_BYTES
        needs["coordinator.games_per_worker"] = config.games * game_bytes
    for name, role in spec.roles.items():
        policy = config.policy_of(name)
        learner = config.learner_of(name)
        actor = 0 if policy.module else _weights(role, policy.hidden, sum(role.action.choices) or role.action.width)
        critic = 0 if policy.module else _weights(role, policy.critic_layers, policy.critic_bins or 1)
        needs["policy.hidden"] += 20 * (actor + critic)  # weights, gradients, two moments, and a copy to roll back to
        if config.league:
            needs["league.max_snapshots"] += 4 * actor * config.league.max_snapshots
        if isinstance(learner, RolloutConfig):
            row = row_bytes(rollout_layout(role, {}))
            needs["learner.steps_per_iteration"] += 2 * row * int(peak(learner.steps_per_iteration))
            needs["learner.buffer_size"] += row * (getattr(learner, "buffer_size", None) or 0)
        elif isinstance(learner, ESConfig):
            if learner.strategy == "cma":
                needs["learner.population"] += learner.population * 20 * actor
            elif learner.strategy == "low_rank":
                factors = learner.rank * (role.obs.size + 2 * sum(policy.hidden))
                needs["learner.population"] += learner.population * 12 * factors
            else:
                needs["learner.noise_table"] = 4 * learner.noise_table
    return needs


def _weights(role: RoleSpec, hidden: list[int], outputs: int) -> int:
    """Of an MLP."""
    return sum((before + 1) * after for before, after in pairwise([role.obs.size, *hidden, outputs]))
