"""The [learner] table for evolution strategies."""

import math
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from scrimmage.core.schedules import RateSchedule
from scrimmage.core.settings import AnyCase, Count, Settings
from scrimmage.learners.kinds import LearnerConfig
from scrimmage.usercode.references import anchor

_MOST_GAMES = 320

Fitness = Annotated[Literal["return", "return_per_step", "win"], AnyCase]
Sides = Annotated[Literal["auto", "one", "all"], AnyCase]
StrategyName = Literal["openai", "low_rank", "pgpe", "ars", "cem", "cma"]
RankerName = Literal["centered", "double_positive", "semi_centered", "max_normalized", "z_score", "elite"]


class StrategyDefaults(NamedTuple):
    """A strategy's values for the keys that are left out."""

    sigma: float
    lr: float
    ranker: RankerName = "centered"
    elite_fraction: float = 0.2


USUAL: dict[StrategyName, StrategyDefaults] = {
    "openai": StrategyDefaults(0.02, 0.01),
    "low_rank": StrategyDefaults(0.02, 0.01, "z_score"),
    "pgpe": StrategyDefaults(0.05, 0.1),
    "ars": StrategyDefaults(0.05, 0.02, "z_score", 1.0),
    "cem": StrategyDefaults(1.0, 1.0),
    "cma": StrategyDefaults(1.0, 1.0),
}


class NoveltyConfig(Settings):
    """Reward behaving differently. The table's presence turns this on."""

    kind: Annotated[Literal["ns", "nsr", "nsra", "progressive"], AnyCase] = Field(
        "nsra", description="How fitness is weighed against novelty."
    )
    behavior: str | list[str] = Field(
        description='The names of numbers that the game reports, or your `function(last_obs)`, as "file.py:name".'
    )
    members: int = Field(5, ge=1, le=256, description="The policies in the meta-population.")
    neighbors: int = Field(10, ge=1, description="Novelty is the mean distance to this many nearest in the archive.")
    archive_size: Count = Field(10_000, ge=1, description="The oldest behaviours leave an archive of this size.")
    patience: int = Field(15, ge=0, description="For `nsra`: generations without a record before the weight falls.")
    weight_step: float = Field(0.05, gt=0, le=1, description="For `nsra`: how far the weight moves.")
    ramp_generations: int = Field(750, ge=1, description="For `progressive`: when the weight reaches 1.")

    @model_validator(mode="before")
    @classmethod
    def _has_a_behavior(cls, values: Any) -> Any:
        if isinstance(values, dict) and not values.get("behavior"):
            raise ValueError(
                'has no behavior to compare. Add behavior = ["x", "y"], the names of numbers that the game reports, '
                'or behavior = "file.py:name", a function of the last observation'
            )
        return values

    @field_validator("behavior")
    @classmethod
    def _find_the_function(cls, behavior: str | list[str], info: ValidationInfo) -> str | list[str]:
        if isinstance(behavior, str) and ":" not in behavior:
            raise ValueError(f'should be a list of names, such as ["{behavior}"], or a function, as "file.py:name"')
        return anchor(behavior, info) if isinstance(behavior, str) else behavior


class ESConfig(LearnerConfig):
    """Evolution strategies. Keys with no default take [the strategy's own](learners.md#strategies)."""

    policy_keys_it_lacks = ("recurrent", "central_critic", "symmetric")

    kind: Annotated[Literal["es"], AnyCase] = Field("es", description="The algorithm.")
    strategy: Annotated[StrategyName, AnyCase] = Field("openai", description="How to search.")
    population: Count = Field(128, ge=2, le=1_000_000, description="Candidates in each generation.")
    antithetic: bool = Field(True, description="Try each direction with both signs. For `openai` and `low_rank`.")
    episodes: int = Field(1, ge=1, le=10_000, description="For each candidate.")
    unperturbed_episodes: int = Field(4, ge=1, le=10_000, description="For the policy itself, in each generation.")
    max_ticks: Count = Field(10_000, ge=1, description="Cut longer episodes off as draws, with the reward so far.")
    fitness: Fitness = Field("return", description="What is maximised. A draw is half a `win`.")
    sides: Sides = Field("auto", description="In self-play, a candidate plays `one` side or `all`.")
    ranker: Annotated[RankerName, AnyCase] | None = Field(None, description="Turns fitness into utilities.")
    elite_fraction: float | None = Field(None, gt=0, le=1, description="The share that `elite`, `cem` and `ars` keep.")

    sigma: RateSchedule | None = Field(None, description="The spread of the perturbations.")
    lr: RateSchedule | None = Field(None, description="The step size. At 0, no weight moves.")
    optimizer: Annotated[Literal["adam", "sgd"], AnyCase] = Field("adam", description="For `openai` and `low_rank`.")
    momentum: float = Field(0.9, ge=0, lt=1, description="For SGD and ClipUp.")
    weight_decay: float = Field(0.005, ge=0, description="The L2 term of `openai` and `low_rank`.")
    action_noise: RateSchedule = Field(0.0, description="The spread of noise on a candidate's logits or action means.")
    sample_actions: bool = Field(False, description="Sample actions, as PPO does, in place of the most likely one.")
    noise_table: Count = Field(25_000_000, ge=1, le=2**31, description="Shared random numbers, of 4 bytes each.")
    rank: int = Field(1, ge=1, le=64, description="Of each `low_rank` perturbation.")
    diagonal: bool | None = Field(None, description="For `cma`. By default, above 1,000 parameters.")

    sigma_decay: float = Field(1.0, gt=0, le=1, description="Multiplies `sigma` in each generation.")
    lr_decay: float = Field(1.0, gt=0, le=1, description="Multiplies `lr` in each generation.")
    action_noise_decay: float = Field(1.0, gt=0, le=1, description="Multiplies `action_noise` in each generation.")
    min_sigma: float = Field(0.002, ge=0, description="Decay stops here.")
    min_lr: float = Field(0.001, ge=0, description="Decay stops here.")
    min_action_noise: float = Field(0.0, ge=0, description="Decay stops here.")
    stall_generations: int = Field(15, ge=0, description="More than this many without a record fitness is a stall.")
    stall_sigma_step: float = Field(0.0, ge=0, description="Added to `sigma` in each stalled generation.")
    stall_max_sigma: float = Field(0.5, gt=0, description="A stall raises `sigma` no further than this.")
    stall_elite_fraction: float | None = Field(None, gt=0, le=1, description="In a stall, rank by `elite` with this.")
    novelty: NoveltyConfig | None = None

    @model_validator(mode="after")
    def _pairs_are_whole(self) -> Self:
        if self.is_mirrored and self.population % 2:
            other = ", or antithetic = false" if self.strategy in ("openai", "low_rank") else ""
            raise ValueError(
                f"has a population of {self.population}, but {self.strategy} tries directions in pairs; "
                f"set population = {self.population + 1}{other}"
            )
        if self.strategy == "cma" and self.population < 4:
            raise ValueError("has a population below 4, which is the least that cma can work with; raise it")
        if self.strategy in ("ars", "cem", "cma") and (self.ranker == "elite" or self.stall_elite_fraction):
            raise ValueError(
                f"ranks by the elite, but {self.strategy} picks its own; remove ranker and stall_elite_fraction"
            )
        sigma = self.sigma if isinstance(self.sigma, tuple) else ((0, self.sigma),)
        if any(value == 0 for _, value in sigma):
            raise ValueError("has a sigma of 0, which explores nothing; raise it, or freeze the policy with lr = 0")
        return self

    @property
    def usual(self) -> StrategyDefaults:
        return USUAL[self.strategy]

    @property
    def is_mirrored(self) -> bool:
        return self.strategy in ("pgpe", "ars") or (self.antithetic and self.strategy in ("openai", "low_rank"))

    def games_per_worker(self, workers: int) -> int:
        """A generation is played in as few waves as can be, of equal size."""
        episodes = math.ceil((self.population * self.episodes + self.unperturbed_episodes) / workers)
        return math.ceil(episodes / math.ceil(episodes / _MOST_GAMES))
