"""The [policy] table."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from scrimmage.references import Reference
from scrimmage.settings import AnyCase, Kwargs, Settings

Activation = Literal["relu", "leaky_relu", "tanh", "elu", "gelu", "silu"]
Layers = list[Annotated[int, Field(ge=1, le=65536)]]
Device = Literal["auto", "cpu", "cuda", "mps"]


class PolicyConfig(Settings):
    """The actor and the critic."""

    hidden: Layers = Field([256, 256, 256], max_length=64, description="The width of each hidden layer.")
    critic_hidden: Layers | None = Field(None, max_length=64, description="The critic's layers. By default `hidden`.")
    activation: Annotated[Activation, AnyCase] = Field("relu", description="The function after each hidden layer.")
    layer_norm: bool = Field(False, description="Put a layer norm before each activation.")
    shared_trunk: bool = Field(False, description="The actor and the critic share the hidden layers.")
    module: Reference | None = Field(
        None, description="Your torch module in place of the MLP, built as `module(obs_space, outputs, **kwargs)`."
    )
    kwargs: Kwargs = Field({}, description="Keyword arguments for `module`.")
    continuous: Annotated[Literal["gaussian", "beta"], AnyCase] = Field(
        "gaussian", description="The distribution of continuous actions. Beta needs bounds."
    )
    initial_std: float = Field(1.0, gt=0, description="A new Gaussian's spread, in halves of the action's range.")
    normalize_observations: bool = Field(False, description="Standardise observations by their running statistics.")

    @model_validator(mode="after")
    def _trunk_is_possible(self) -> Self:
        if self.shared_trunk and (not self.hidden or self.critic_hidden is not None):
            raise ValueError("has shared_trunk, which needs at least one layer in hidden, and no critic_hidden")
        return self
