"""The [learner] table."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from scrimmage.schedules import CountSchedule, FractionSchedule, RateSchedule, peak
from scrimmage.settings import AnyCase, Count, Settings

OptimizerName = Literal["adam", "adamw", "rmsprop", "sgd"]


class PPOConfig(Settings):
    """How to learn."""

    kind: Annotated[Literal["ppo"], AnyCase] = Field("ppo", description="The algorithm.")
    steps_per_iteration: CountSchedule = Field(50_000, description="The fewest steps collected for each update.")
    batch_size: CountSchedule = Field(
        5_000, description="Samples per optimiser step. The buffer is split evenly, into batches close to this size."
    )
    epochs: CountSchedule = Field(2, description="Passes over the buffer in each update.")
    buffer_size: Count | None = Field(
        None, ge=1, description="Learn from this many of the newest steps. By default, the iteration's own."
    )
    overlap: bool = Field(False, description="Collect the next iteration during each update, one policy behind.")

    lr: RateSchedule = Field(3e-4, description="The learning rate of the actor and the critic.")
    actor_lr: RateSchedule | None = Field(None, description="The actor's own rate. 0 freezes the policy.")
    critic_lr: RateSchedule | None = Field(None, description="The critic's own rate. 0 freezes the critic.")
    optimizer: Annotated[OptimizerName, AnyCase] = Field("adam", description="The optimiser.")
    weight_decay: RateSchedule = Field(0.0, description="Decoupled for AdamW, an L2 term for the others.")
    momentum: float = Field(0.0, ge=0, lt=1, description="For SGD and RMSprop.")
    max_grad_norm: RateSchedule = Field(0.5, description="Clips the actor's and the critic's gradient each. 0 is off.")

    gamma: FractionSchedule = Field(0.99, description="The discount per step.")
    gae_lambda: FractionSchedule = Field(0.95, description="GAE's trade between bias (0) and variance (1).")
    clip: RateSchedule = Field(0.2, description="How far the probability ratio may move from 1.")
    value_clip: RateSchedule | None = Field(None, description="How far a value may move, in the critic's units.")
    value_coef: RateSchedule = Field(0.5, description="The weight of the critic's squared error.")
    entropy_coef: RateSchedule = Field(0.01, description="The weight of the entropy bonus.")
    kl_limit: RateSchedule | None = Field(None, description="End an update at the first batch whose KL is above this.")
    normalize_advantages: bool = Field(True, description="Standardise the advantages of each batch.")
    scale_returns: bool = Field(True, description="Divide rewards by the running root mean square of the returns.")
    slice_size: Count | None = Field(
        None, ge=1, description="Samples per forward pass; it changes speed and memory only. By default, per device."
    )

    @model_validator(mode="after")
    def _buffer_holds_an_iteration(self) -> Self:
        if self.buffer_size is not None and self.buffer_size < (needed := int(peak(self.steps_per_iteration))):
            raise ValueError(
                f"has a buffer_size of {self.buffer_size}, which cannot hold the {needed} steps_per_iteration; "
                f"raise buffer_size to at least {needed}"
            )
        return self
