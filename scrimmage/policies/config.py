"""The [policy] table."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from scrimmage.core.settings import AnyCase, Kwargs, Settings, Text
from scrimmage.usercode.references import Reference

Activation = Literal["relu", "leaky_relu", "tanh", "elu", "gelu", "silu", "sigmoid"]
Layers = list[Annotated[int, Field(ge=1, le=65536)]]
Device = Literal["auto", "cpu", "cuda", "mps"]


class EntityGroup(Settings):
    """Entities of one kind. A plain name stands for `{ part = NAME }`."""

    part: Text = Field("obs", description="The part of a dict observation that has them. `obs` is a whole array.")
    start: int = Field(0, ge=0, description="In a vector: where the first entity begins.")
    size: int | None = Field(None, ge=1, description="In a vector: each entity's entries. Else the part's last axis.")
    count: int | None = Field(None, ge=1, description="In a vector: how many slots there are. By default, to its end.")
    present: Text | int | None = Field(
        None, description="A part, or an entry of each entity, that is 0 for padding. By default, padding is all 0."
    )

    @model_validator(mode="after")
    def _has_a_size_if_in_a_vector(self) -> Self:
        if self.size is None and (self.start or self.count):
            raise ValueError("has start or count, which need size; add it")
        return self


class AttentionConfig(Settings):
    """[Attention over entities](networks.md#attention), in front of the actor and the critic. `false` is off."""

    entities: list[EntityGroup] = Field(min_length=1, max_length=32)
    width: int = Field(64, ge=1, le=4096, description="Of each entity's token, and of their summary.")
    heads: int = Field(4, ge=1, description="They share the width.")
    layers: int = Field(1, ge=1, le=16, description="With more than one, the entities also attend to one another.")

    @field_validator("entities", mode="before")
    @classmethod
    def _read_plain_names(cls, groups: Any) -> Any:
        groups = groups if isinstance(groups, list | tuple) else [groups]
        return [{"part": group} if isinstance(group, str) else group for group in groups]

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"has {self.heads} heads, which cannot share a width of {self.width}; use a multiple")
        return self


class PolicyConfig(Settings):
    """The actor and the critic."""

    hidden: Layers = Field([256, 256, 256], max_length=64, description="The width of each hidden layer.")
    critic_hidden: Layers | None = Field(
        None, max_length=64, description="The critic's layers, by default `hidden`. Or its own after a shared trunk."
    )
    actor_hidden: Layers | None = Field(None, max_length=64, description="The actor's own layers after a shared trunk.")
    activation: Annotated[Activation, AnyCase] = Field("relu", description="The function after each hidden layer.")
    layer_norm: bool = Field(False, description="Put a layer norm before each activation.")
    shared_trunk: bool = Field(
        False, description="The actor and the critic [share](networks.md#a-shared-trunk) `hidden`."
    )
    module: Reference | None = Field(
        None, description="Your torch module in place of the MLP, built as `module(obs_space, outputs, **kwargs)`."
    )
    kwargs: Kwargs = Field({}, description="Keyword arguments for `module`.")
    image_body: Annotated[Literal["auto", "nature", "small", "none"], AnyCase] = Field(
        "auto", description="The convolutions that read [images](networks.md#images). `auto` goes by their size."
    )
    recurrent: Annotated[Literal["gru", "lstm"] | None, AnyCase] = Field(
        None, description="Gives the policy [memory](networks.md#memory). `false` takes it away again."
    )
    recurrent_size: int = Field(128, ge=1, le=8192, description="The memory's units.")
    attention: AttentionConfig | None = None
    central_critic: bool = Field(
        False, description="The critic also reads the game's [`critic_obs`](networks.md#a-central-critic)."
    )
    symmetric: bool = Field(False, description="Play alike in [the game's mirror](networks.md#symmetry).")
    continuous: Annotated[Literal["gaussian", "beta", "tanh_gaussian", "squashed_gaussian"], AnyCase] = Field(
        "gaussian",
        description="The distribution of continuous actions. Beta needs bounds. The last two are the peers'.",
    )
    std_range: tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]] = Field(
        (0.1, 1.0), description="For `tanh_gaussian`, rlgym-ppo's head: the least and the greatest spread."
    )
    initial_std: float = Field(1.0, gt=0, description="A new Gaussian's spread, in halves of the action's range.")
    normalize_observations: bool = Field(False, description="Standardise observations by their running statistics.")
    obs_clip: float = Field(10.0, gt=0, description="Standardised observations are clipped to plus or minus this.")
    obs_min_std: float = Field(0.0, ge=0, description="The least spread that an observation is divided by.")
    scaled_values: bool = Field(
        False, description="A loaded policy's `value` is the critic's own output, not in the reward's units."
    )
    critic_bins: int | None = Field(
        None, ge=2, le=4096, description="Makes the critic a classifier over this many bins (HL-Gauss). Try 101."
    )
    critic_range: tuple[float, float] = Field(
        (-10.0, 10.0), description="What the bins cover, in the critic's units: scaled ones with `scale_returns`."
    )

    @field_validator("recurrent", "attention", mode="before")
    @classmethod
    def _read_false_as_off(cls, value: Any) -> Any:
        """TOML has no null, with which a role or a warm start could turn them off."""
        return None if value is False else value

    @model_validator(mode="after")
    def _trunk_is_possible(self) -> Self:
        if self.shared_trunk and not self.hidden:
            raise ValueError("has shared_trunk, which needs at least one layer in hidden")
        if self.actor_hidden and not self.shared_trunk:
            raise ValueError(
                "has actor_hidden, which follows a shared trunk; set shared_trunk = true, or actor_hidden = []"
            )
        if self.critic_range[0] >= self.critic_range[1]:
            raise ValueError("has a critic_range that does not rise; write it as [lowest, highest]")
        return self

    @model_validator(mode="after")
    def _has_one_encoder(self) -> Self:
        if self.attention and self.image_body not in ("auto", "none"):
            raise ValueError("has both attention and an image_body, which do not combine; remove one")
        return self

    @property
    def actor_layers(self) -> list[int]:
        """The widths of all hidden layers before the actor's output, with those of a shared trunk."""
        return self.hidden + (self.actor_hidden or [])

    @property
    def critic_layers(self) -> list[int]:
        """The widths of all hidden layers before the critic's output, with those of a shared trunk."""
        if self.shared_trunk:
            return self.hidden + (self.critic_hidden or [])
        return self.hidden if self.critic_hidden is None else self.critic_hidden

    @property
    def has_layers_after_a_trunk(self) -> bool:
        return self.shared_trunk and bool(self.actor_hidden or self.critic_hidden)


class Genome(NamedTuple):
    """The genes that a network is conditioned on."""

    population: int
    size: int
    conditioning: str
