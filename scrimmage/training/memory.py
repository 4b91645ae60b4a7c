"""Refuses a config that cannot fit in this machine's memory, before anything is allocated."""

from collections import Counter
from itertools import pairwise

import psutil

from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.schedules import peak
from scrimmage.core.spaces import GameSpec
from scrimmage.learners.es.config import ESConfig

_PROCESS_BYTES = 30_000_000
_ARENA_BYTES = 250_000
_ENV_BYTES = 2_000


def check_memory(config: RunConfig, spec: GameSpec) -> None:
    needs, total = least_bytes(config, spec), psutil.virtual_memory().total
    if needs.total() > total:
        key, largest = needs.most_common(1)[0]
        raise UserError(
            f"This config needs at least {needs.total() / 1e9:,.1f} GB of memory, and the machine has "
            f"{total / 1e9:,.1f} GB. Lower {key}, which takes {largest / 1e9:,.1f} GB."
        )


def least_bytes(config: RunConfig, spec: GameSpec) -> Counter[str]:
    """A lower bound, by the key that it depends on most."""
    needs: Counter[str] = Counter()
    if config.coordinator.kind != "ray":
        needs["coordinator.workers"] = config.coordinator.worker_count * _PROCESS_BYTES
        needs["coordinator.games_per_worker"] = config.games * (
            _ARENA_BYTES if config.game.rocket_league else _ENV_BYTES
        )
    for name, role in spec.roles.items():
        policy, learner = config.policy_of(name), config.learner_of(name)
        actor, critic = (
            0
            if policy.module
            else sum((inputs + 1) * outputs for inputs, outputs in pairwise([role.obs.size, *hidden, 1]))
            for hidden in (policy.hidden, policy.hidden if policy.critic_hidden is None else policy.critic_hidden)
        )
        row = 4 * (role.obs.size + role.action.width + 5) + role.mask_width
        needs["policy.hidden"] += 20 * (actor + critic)  # weights, gradients, two moments, and a copy to roll back to
        needs["league.max_snapshots"] += 4 * actor * config.league.max_snapshots if config.league else 0
        if isinstance(learner, ESConfig):
            factors = 12 * learner.rank * (role.obs.size + 2 * sum(policy.hidden))
            needs["learner.population"] += learner.population * {"cma": 20 * actor, "low_rank": factors}.get(
                learner.strategy, 0
            )
            needs["learner.noise_table"] = 0 if learner.strategy in ("cma", "low_rank") else 4 * learner.noise_table
        else:
            needs["learner.steps_per_iteration"] += 2 * row * int(peak(learner.steps_per_iteration))
            needs["learner.buffer_size"] += row * (getattr(learner, "buffer_size", None) or 0)
    return needs
