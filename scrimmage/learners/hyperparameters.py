"""The settings of one update."""

import math
from typing import NamedTuple

from scrimmage.core.schedules import value_at
from scrimmage.learners.config import GradientConfig


class Hyperparameters(NamedTuple):
    """The config's schedules at one step count. The defaults are for a config that lacks the key."""

    steps: int
    actor_lr: float
    critic_lr: float
    weight_decay: float
    max_grad_norm: float
    gamma: float
    gae_lambda: float
    value_coef: float
    entropy_coef: float
    batch_size: float = math.inf
    buffer_size: float = 0
    epochs: float = 1
    clip: float = math.inf
    value_clip: float | None = None
    kl_limit: float | None = None
    teacher_weight: float = 0

    @classmethod
    def at(cls, config: GradientConfig, steps: int) -> "Hyperparameters":
        given = {name: schedule for name in cls._fields if (schedule := vars(config).get(name)) is not None}
        schedules = {"actor_lr": config.lr, "critic_lr": config.lr} | given
        return cls(steps, **{name: value_at(schedule, steps) for name, schedule in schedules.items()})

    def batches(self, steps: int) -> int:
        """How many an epoch over this many steps has."""
        return max(1, round(steps / self.batch_size))
