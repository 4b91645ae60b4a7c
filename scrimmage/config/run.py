"""The whole config of a run. Each part's table is defined beside the part."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated, Any, Literal, Self

import psutil
from pydantic import (
    Field,
    PrivateAttr,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic_core import to_jsonable_python

from scrimmage.checkpoints.config import CheckpointConfig
from scrimmage.checkpoints.named import code_in_config
from scrimmage.config.merge import spelled_as, with_layer
from scrimmage.config.shares import Resolved, resolve_shares
from scrimmage.config.stages import StageConfig, check_can_follow
from scrimmage.config.tune import TuneConfig
from scrimmage.core.cores import usable_cores
from scrimmage.core.errors import UserError
from scrimmage.core.ram import ram_limit
from scrimmage.core.schedules import RateSchedule
from scrimmage.core.schema import KeyPath, lookup
from scrimmage.core.settings import AnyCase, Count, ExplainedError, KeysOf, Mark, Settings, Text, explain
from scrimmage.core.state import State
from scrimmage.games import built_in
from scrimmage.games.config import GameConfig
from scrimmage.games.factory import GameRecipe
from scrimmage.league.config import EvaluationConfig, LeagueConfig, PlayerName
from scrimmage.learners.config import PPOConfig
from scrimmage.learners.kinds import LearnerConfig, kind_of, read_learner
from scrimmage.metrics.config import TensorBoardConfig, WandbConfig
from scrimmage.policies.config import Device, PolicyConfig
from scrimmage.usercode.references import Reference, anchor, files_needed
from scrimmage.usercode.sources import Files

_MOST_STAGES = 64
# Generous for the built-in game, and about right for a stock RLGym env.
_WORKER_BYTES = 100_000_000
_GAME_BYTES = 1_000_000
_WORKERS_SHARE_OF_MEMORY = 0.5


class CoordinatorConfig(Settings):
    """The processes that play the games."""

    kind: Annotated[Literal["local", "rlgym_learn", "ray"], AnyCase] = Field(
        "local", description="What runs the games."
    )
    workers: int | None = Field(
        None, ge=0, le=512, description="Game processes; 0 plays in this one. [The default](performance.md#defaults)."
    )
    games: Count | None = Field(
        None, ge=1, le=2**20, description="Games in all, on the card or shared equally by the workers, rounded up."
    )
    games_per_worker: int | None = Field(
        None,
        ge=1,
        le=65536,
        description="Games in each process, unless `games` is set. By default up to 64, or for ES up to 320.",
    )
    acting: Annotated[Literal["auto", "device", "controller", "workers"], AnyCase] = Field(
        "auto", description="For `local`: [where the games play, and who acts](performance.md#who-acts) for them."
    )
    address: Text | None = Field(
        None,
        description='For `ray`: the cluster\'s head, as "host:6379", or "auto". By default, Ray starts here.',
    )
    max_lag: int = Field(0, ge=0, description="For `ray`: drop data that is more updates old than this. 0 is in step.")
    timeout: float = Field(60.0, gt=0, description="Seconds of silence after which a worker counts as hung.")
    max_failures: int = Field(10, ge=1, description="Stop when one game fails this many episodes in a row.")

    @model_validator(mode="after")
    def _has_processes(self) -> Self:
        if self.kind != "local" and self.workers == 0:
            raise ValueError('has workers = 0, which only kind = "local" can do; use at least 1')
        if self.acting == "workers" and self.workers == 0:
            raise ValueError('has acting = "workers" and workers = 0; use at least 1 worker, or acting = "auto"')
        if self.acting == "device" and self.kind != "local":
            raise ValueError('has acting = "device", which only kind = "local" can do; use acting = "auto"')
        if self.acting == "device" and self.workers:
            raise ValueError('has acting = "device", which needs no workers; set workers to none, or acting = "auto"')
        if self.address is not None and "://" in self.address:
            raise ValueError('has a URL as its address; give the head node as "host:6379", or "auto"')
        return self

    @property
    def asks_for_host_games(self) -> dict[str, str | int]:
        """The keys of this table that keep the built-in game off a card, with their values."""
        asked: dict[str, str | int] = {}
        if self.kind != "local":
            asked["coordinator.kind"] = self.kind
        if self.workers:
            asked["coordinator.workers"] = self.workers
        if self.acting in ("controller", "workers"):
            asked["coordinator.acting"] = self.acting
        return asked

    @property
    def worker_count(self) -> int:
        """As many workers as the cores can keep busy. `RunConfig.workers` may be fewer."""
        if self.workers is not None:
            return self.workers
        cores = usable_cores()
        return cores if cores <= 2 else cores - 1


class RoleConfig(Settings):
    """Seats that share a policy."""

    agents: list[Text] = Field(
        [], description='Names or patterns, such as "blue-*", of the agents that form this role.'
    )
    policy: Annotated[dict[str, Any], KeysOf(PolicyConfig)] = Field(
        {}, description="Keys of `[policy]` that differ for this role."
    )
    learner: Annotated[dict[str, Any], KeysOf(LearnerConfig)] = Field(
        {}, description="Keys of `[learner]` that differ; or, with another `kind`, all."
    )


class WarmStartConfig(Settings):
    """Begin a new run [from another bot](networks.md#warm-start). A resume reads only the last two keys."""

    bot: PlayerName = Field(description="A run, `veteran` or [another player](opponents.md#players) to learn from.")
    method: Annotated[Literal["auto", "widen", "distill"], AnyCase] = Field(
        "auto", description="Take over its weights, or learn from its choices. `auto` widens where it can."
    )
    inputs: list[int] | str | None = Field(
        None,
        description='Where its inputs are now: `"first"`, `"default_obs"`, `"foresight"`, columns, or a function.',
    )
    kl_weight: RateSchedule = Field(
        ((0, 10.0), (1_000_000, 1.0), (5_000_000, 0.0)), description="The weight of the divergence from its choices."
    )
    imitation_steps: Count | None = Field(
        None, ge=0, description="Ignore rewards this long. By default 1M if it has a view of its own, and else 0."
    )

    @field_validator("inputs")
    @classmethod
    def _find_the_function(cls, inputs: list[int] | str | None, info: ValidationInfo) -> list[int] | str | None:
        if not isinstance(inputs, str):
            return inputs
        if inputs.lower() in ("first", *built_in.provided("config").padded_observations):
            return inputs.lower()
        return anchor(inputs, info)


class RunConfig(Settings):
    """A run."""

    seed: int = Field(0, ge=0, lt=2**63, description="The same seed gives the same run.")
    total_steps: Count | None = Field(None, ge=1, description="Stop once this many steps are in. By default, never.")
    device: Annotated[Device, AnyCase] = Field("auto", description="[Where](performance.md#devices) the networks run.")
    tf32: bool = Field(True, description="On CUDA, multiply float32 matrices on the tensor cores, in TF32.")
    bf16: bool = Field(False, description="Run the hidden layers in [bfloat16](performance.md#precision).")
    graphs: bool = Field(True, description="On CUDA, replay a vector game's step and a batch as CUDA graphs.")
    threads: int | None = Field(None, ge=1, le=512, description="CPU threads for learning. By default one per core.")
    callbacks: list[Reference] = Field([], description='Your [callbacks](extending.md#callbacks), as "file.py:name".')
    game: GameConfig = Field(default_factory=GameConfig)
    coordinator: CoordinatorConfig = Field(default_factory=CoordinatorConfig)
    policy: PolicyConfig = Field(default_factory=PolicyConfig)
    learner: SerializeAsAny[LearnerConfig] = Field(default_factory=PPOConfig)
    checkpoint: CheckpointConfig = Field(default_factory=CheckpointConfig)
    warm_start: WarmStartConfig | None = None
    league: LeagueConfig | None = None
    evaluation: EvaluationConfig | None = None
    wandb: WandbConfig | None = None
    tensorboard: TensorBoardConfig | None = None
    tune: TuneConfig | None = None
    stages: dict[str, StageConfig] = Field({})
    roles: Annotated[dict[str, RoleConfig], Mark.MERGED] = Field({})

    _shares: dict[KeyPath, Resolved] = PrivateAttr({})

    @field_validator("learner", mode="before")
    @classmethod
    def _pick_the_kind(cls, table: Any, info: ValidationInfo) -> LearnerConfig:
        return read_learner(table, info.context, root=cls)

    @field_validator("stages", mode="before")
    @classmethod
    def _has_named_stages(cls, stages: Any) -> Any:
        if isinstance(stages, list):
            raise ExplainedError("stages need names. Write each as a table, [stages.NAME], in place of [[stages]].")
        if isinstance(stages, dict) and len(stages) > _MOST_STAGES:
            raise ExplainedError(f"stages has {len(stages)} stages, and a run can have {_MOST_STAGES}. Join some.")
        return stages

    @model_validator(mode="after")
    def _check_roles(self, info: ValidationInfo) -> Self:
        _check_together(self.policy, self.learner)
        for name, role in self.roles.items():
            try:
                policy = PolicyConfig.model_validate(self._policy_table(name), context=info.context)
            except ValidationError as error:
                raise ExplainedError(explain(error, PolicyConfig, f"roles.{name}.policy")) from None
            learner = read_learner(self._learner_table(name), info.context, f"roles.{name}.learner")
            _check_together(policy, learner)
            role.policy.update(spelled_as(role.policy, policy.model_dump(mode="json"), ("policy",)))
            role.learner.update(spelled_as(role.learner, learner.model_dump(mode="json"), ("learner",)))
        return self

    @model_validator(mode="after")
    def _resolve_shares(self) -> Self:
        self._shares = resolve_shares(self, self.total_steps)
        return self

    @model_serializer(mode="wrap")
    def _with_shares_as_written(self, dump: SerializerFunctionWrapHandler) -> Any:
        values = dump(self)
        for path, (written, in_steps) in self._shares.items():
            # A dump may leave the key out, and a copy may have another value for it.
            if to_jsonable_python(lookup(values, path)) == to_jsonable_python(in_steps):
                lookup(values, path[:-1])[path[-1]] = to_jsonable_python(written)
        return values

    @model_validator(mode="after")
    def _check_stages(self, info: ValidationInfo) -> Self:
        before: RunConfig = self
        for name, stage in self.stages.items():
            try:
                after = before._changed_by(stage, info.context)
            except (ValidationError, UserError) as error:
                problems = explain(error, RunConfig) if isinstance(error, ValidationError) else str(error).strip()
                lines = [f"stages.{name}.set leads to this: {line}" for line in problems.split("\n")]
                raise ExplainedError("\n".join(lines)) from None
            check_can_follow(before, after, name)
            stage.set.update(spelled_as(stage.set, after.model_dump(mode="json"), ()))
            before = after
        return self

    def at_stage(self, number: int) -> "RunConfig":
        """The config with the changes of its first `number` stages."""
        return next(islice(self.at_each_stage(), number, None))

    def at_each_stage(self) -> Iterator["RunConfig"]:
        """The config before the first stage, and then in each stage."""
        config = self
        yield config
        for stage in self.stages.values():
            config = config._changed_by(stage, None)
            yield config

    def stage_number(self, entered: list[State]) -> int:
        """The number, from 1, of the last of the `entered` stages that this config still has. Otherwise 0."""
        names = list(self.stages)
        known = [names.index(each["name"]) + 1 for each in entered if each["name"] in names]
        return known[-1] if known else 0

    def overruled_by_stages(self, keys: Iterable[str], number: int) -> dict[str, str]:
        """The dotted keys at or under `keys` that one of the first `number` stages sets, with that stage's name."""
        prefixes = tuple(f"{key}." for key in keys)
        stages = islice(self.stages.items(), number)
        return {key: name for name, stage in stages for key in stage.keys if f"{key}.".startswith(prefixes)}

    def _changed_by(self, stage: StageConfig, folder: Any) -> "RunConfig":
        values = stage.applied_to(self.model_dump(mode="json", exclude={"stages"}))
        return RunConfig.model_validate(values, context=folder)

    def policy_of(self, role: str) -> PolicyConfig:
        """[policy], with the role's own keys on top."""
        return PolicyConfig.model_validate(self._policy_table(role))

    def learner_of(self, role: str) -> LearnerConfig:
        """[learner], with the role's own keys on top."""
        return read_learner(self._learner_table(role))

    @property
    def learners(self) -> list[LearnerConfig]:
        """[learner], and that of each role."""
        return [self.learner, *map(self.learner_of, self.roles)]

    def _policy_table(self, role: str) -> dict[str, Any]:
        return with_layer(self.policy.model_dump(), self.roles.get(role, RoleConfig()).policy, ("policy",))

    def _learner_table(self, role: str) -> dict[str, Any]:
        own = self.roles.get(role, RoleConfig()).learner
        if kind_of(own, self.learner.kind) != self.learner.kind:
            return own
        shared = self.learner.model_dump()
        if "factory" in own and own["factory"] != shared.get("factory"):
            shared.pop("settings", None)  # they belong to the other class
        return with_layer(shared, own, ("learner",))

    def code_files(self, table: str | None = None) -> Files:
        """Read the user's files that the config, or one table of it, names. Those that they import are included."""
        values = self.model_dump(mode="json", include={table} if table else None)
        return files_needed(code_in_config(values).values())

    @property
    def key_with_opponents(self) -> str | None:
        """The setting that makes the run play against opponents, if there is one."""
        if self.league:
            return "[league]"
        return "evaluation.opponents" if self.evaluation and self.evaluation.opponents else None

    @property
    def recipe(self) -> GameRecipe:
        """What a process needs to make this run's games."""
        patterns = {name: role.agents for name, role in self.roles.items() if role.agents}
        policies = [self.policy, *map(self.policy_of, self.roles)]
        return GameRecipe(
            game=self.game,
            role_patterns=patterns,
            later_games=tuple(config.game for config in self.at_each_stage())[1:],
            seeks_opponents=bool(self.key_with_opponents),
            needs_state=any(policy.central_critic for policy in policies),
            needs_mirror=any(policy.symmetric for policy in policies),
        )

    @property
    def workers(self) -> int:
        """The game processes of a training run. By default, fewer than the cores allow if it has no room for more."""
        if self.coordinator.workers is not None:
            return self.coordinator.workers
        return min(self.limits_on_workers().values())

    def limits_on_workers(self) -> dict[str, int]:
        """The most workers that the cores, the games or an iteration, and the memory each leave room for."""
        by_cores = self.coordinator.worker_count
        limits = {"cores": by_cores}
        room = _WORKERS_SHARE_OF_MEMORY * ram_limit()
        if self.coordinator.games:
            return limits | {"games": max(self.coordinator.games // 2, 1), "memory": max(int(room / _WORKER_BYTES), 1)}
        games = self.games_for_each_of(2)
        most_games = [learner.most_games() for learner in self.learners]
        if all(most_games):
            limits["iteration"] = max(max(most_games) // games, 2)
        else:  # a generation's games are shared out among the workers
            games = self.games_for_each_of(by_cores)
        worker_bytes = _WORKER_BYTES + games * _GAME_BYTES
        limits["memory"] = max(int(room / worker_bytes), 1)
        return limits

    @property
    def games_per_worker(self) -> int:
        if self.coordinator.workers is None and self.coordinator.games is None:
            return self.games_for_each_of(max(self.workers, 2))  # so that a second core does not halve a batch
        return self.games_for_each_of(max(self.workers, 1))

    def games_for_each_of(self, workers: int) -> int:
        """The games of each worker, if there are this many."""
        if self.coordinator.games:
            return math.ceil(self.coordinator.games / workers)
        return self.coordinator.games_per_worker or max(each.games_per_worker(workers) for each in self.learners)

    @property
    def games(self) -> int:
        """The games that the trainer itself acts for. Under Ray it has one, which is never played."""
        if self.coordinator.kind == "ray":
            return 1
        return max(self.workers, 1) * self.games_per_worker

    @property
    def learning_threads(self) -> int:
        physical_cores = psutil.cpu_count(logical=False) or usable_cores()
        return self.threads or min(usable_cores(), physical_cores)


def _check_together(policy: PolicyConfig, learner: LearnerConfig) -> None:
    for key in learner.policy_keys_it_lacks:
        if getattr(policy, key):
            raise ExplainedError(
                f'policy.{key} does not work with learner.kind = "{learner.kind}". Use "ppo" or "a2c", or set '
                f"policy.{key} = false."
            )
    if policy.critic_bins and getattr(learner, "value_clip", None) is not None:
        raise ExplainedError("learner.value_clip does not apply to a critic with policy.critic_bins. Remove one.")
    if getattr(learner, "conditioning", None) == "film":
        film = 'learner.conditioning = "film"'
        if policy.module or not (policy.hidden and policy.critic_layers):
            raise ExplainedError(f'{film} needs the MLP, with a hidden layer. Use "concat".')
        if policy.central_critic:
            raise ExplainedError(f'{film} does not work with policy.central_critic. Use "concat".')
        if policy.has_layers_after_a_trunk:
            raise ExplainedError(f'{film} does not work with layers after a trunk. Use "concat".')
    if learner.kind == "es" and policy.attention and policy.normalize_observations:
        raise ExplainedError(
            "ES cannot tell entities from padding in its statistics. With policy.attention, set "
            "policy.normalize_observations = false."
        )
