"""The whole config of a run. Each part's table is defined beside the part."""

import os
from typing import Annotated, Any, Literal, Self

import psutil
from pydantic import Field, ValidationError, ValidationInfo, model_validator

from scrimmage.checkpoints.config import CheckpointConfig
from scrimmage.games.config import GameConfig
from scrimmage.games.factory import GameRecipe
from scrimmage.league.config import EvaluationConfig, LeagueConfig
from scrimmage.learners.config import PPOConfig
from scrimmage.policies.config import Device, PolicyConfig
from scrimmage.schedules import peak
from scrimmage.settings import AnyCase, Count, Settings, explain

_STEPS_PER_GAME = 128  # in one iteration, at the least


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class CoordinatorConfig(Settings):
    """The processes that play the games."""

    kind: Annotated[Literal["local", "rlgym_learn"], AnyCase] = Field("local", description="What runs the games.")
    workers: int | None = Field(
        None, ge=0, le=512, description="Game processes; 0 plays in this one. By default one per core, less one of 3+."
    )
    games_per_worker: int | None = Field(
        None, ge=1, le=65536, description="Games in each process. By default 64, or fewer for short iterations."
    )
    timeout: float = Field(60.0, gt=0, description="Seconds of silence after which a worker counts as hung.")
    max_failures: int = Field(10, ge=1, description="Stop when one game fails this many episodes in a row.")

    @model_validator(mode="after")
    def _has_processes(self) -> Self:
        if self.kind == "rlgym_learn" and self.workers == 0:
            raise ValueError('has workers = 0, which only kind = "local" can do; use at least 1')
        return self

    @property
    def worker_count(self) -> int:
        cores = usable_cores()
        return self.workers if self.workers is not None else cores if cores <= 2 else cores - 1


class RoleConfig(Settings):
    """Seats that share a policy."""

    agents: list[str] = Field([], description='Names or patterns, such as "blue-*", of the agents that form this role.')
    policy: dict[str, Any] = Field({}, description="Keys of `[policy]` that differ for this role.")
    learner: dict[str, Any] = Field({}, description="Keys of `[learner]` that differ for this role.")


class RunConfig(Settings):
    """A run."""

    seed: int = Field(0, ge=0, lt=2**63, description="The same seed gives the same run.")
    total_steps: Count | None = Field(None, ge=1, description="Stop once this many steps are in. By default, never.")
    device: Annotated[Device, AnyCase] = Field("auto", description="Where the networks run.")
    bf16: bool = Field(False, description="Run the networks in bfloat16, on CUDA. Weights stay float32.")
    threads: int | None = Field(None, ge=1, le=512, description="CPU threads for learning. By default one per core.")
    game: GameConfig = Field(default_factory=GameConfig)
    coordinator: CoordinatorConfig = Field(default_factory=CoordinatorConfig)
    policy: PolicyConfig = Field(default_factory=PolicyConfig)
    learner: PPOConfig = Field(default_factory=PPOConfig)
    checkpoint: CheckpointConfig = Field(default_factory=CheckpointConfig)
    league: LeagueConfig | None = None
    evaluation: EvaluationConfig | None = None
    roles: dict[str, RoleConfig] = Field({})

    @model_validator(mode="after")
    def _check_roles(self, info: ValidationInfo) -> Self:
        for name, role in self.roles.items():
            for table, base, overrides in (
                ("policy", self.policy, role.policy),
                ("learner", self.learner, role.learner),
            ):
                try:
                    merged = type(base).model_validate(base.model_dump() | overrides, context=info.context)
                except ValidationError as error:
                    raise ValueError(explain(error, type(base), f"roles.{name}.{table}")) from None
                overrides.update(merged.model_dump(mode="json", include=set(overrides)))
        return self

    def policy_of(self, role: str) -> PolicyConfig:
        return PolicyConfig.model_validate(self.policy.model_dump() | self.roles.get(role, RoleConfig()).policy)

    def learner_of(self, role: str) -> PPOConfig:
        return PPOConfig.model_validate(self.learner.model_dump() | self.roles.get(role, RoleConfig()).learner)

    @property
    def recipe(self) -> GameRecipe:
        patterns = {name: role.agents for name, role in self.roles.items() if role.agents}
        return GameRecipe(game=self.game, role_patterns=patterns)

    @property
    def games_per_worker(self) -> int:
        """More games make acting cheaper, but cut each trajectory into shorter pieces."""
        games = int(peak(self.learner.steps_per_iteration)) // _STEPS_PER_GAME
        return self.coordinator.games_per_worker or min(max(games // max(self.coordinator.worker_count, 1), 2), 64)

    @property
    def games(self) -> int:
        return max(self.coordinator.worker_count, 1) * self.games_per_worker

    @property
    def learning_threads(self) -> int:
        return self.threads or min(usable_cores(), psutil.cpu_count(logical=False) or usable_cores())
