"""Builds the hidden and last layers of a network: MLPs, or the user's module, apart or with a shared trunk."""

from collections.abc import Callable
from typing import NamedTuple

from torch import nn

from scrimmage.core.columns import CRITIC_OBS
from scrimmage.core.spaces import ObsSpace
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.layers import MLP, OutputLinear
from scrimmage.policies.user_module import build_module, state_size_of

HiddenLayers = Callable[[int, list[int]], list[nn.Module]]  # from a number of inputs, and the layers' widths

_UNIFORM_GAIN = 0.01  # a new policy, and a new critic with bins, are close to uniform


class Bodies(NamedTuple):
    """With a trunk, the actor and the critic read what it gives."""

    trunk: nn.Module | None
    actor: nn.Module
    critic: nn.Module


def build_bodies(
    config: PolicyConfig, space: ObsSpace, actor_outputs: int, critic_obs_size: int, hidden_layers: HiddenLayers
) -> Bodies:
    """`space` is the layout of their input. A `critic_obs_size` of 0 means that the critic is not central."""

    def body(inputs: ObsSpace, widths: list[int], outputs: int, gain: float, *, is_users: bool) -> nn.Module:
        if is_users:
            return build_module(config, inputs, outputs)
        last_width = widths[-1] if widths else inputs.size
        return MLP(*hidden_layers(inputs.size, widths), OutputLinear(last_width, outputs, gain))

    has_module = config.module is not None
    critic_outputs = config.critic_bins or 1
    critic_gain = _UNIFORM_GAIN if config.critic_bins else 1.0

    if not config.shared_trunk:
        actor = body(space, config.hidden, actor_outputs, _UNIFORM_GAIN, is_users=has_module)
        if not state_size_of(actor):  # a seat has one state, so a module that remembers has to be a trunk
            inputs = space.with_part(CRITIC_OBS, critic_obs_size) if critic_obs_size else space
            critic = body(inputs, config.critic_layers, critic_outputs, critic_gain, is_users=has_module)
            return Bodies(None, actor, critic)

    width = config.hidden[-1] if config.hidden else actor_outputs
    trunk = build_module(config, space, width) if has_module else MLP(*hidden_layers(space.size, config.hidden))

    def after_the_trunk(widths: list[int] | None, outputs: int, gain: float) -> nn.Module:
        if not widths:
            return OutputLinear(width, outputs, gain)
        return body(ObsSpace.vector(width), widths, outputs, gain, is_users=False)

    actor = after_the_trunk(config.actor_hidden, actor_outputs, _UNIFORM_GAIN)
    if not critic_obs_size:
        own_layers = config.critic_hidden if config.shared_trunk else None
        return Bodies(trunk, actor, after_the_trunk(own_layers, critic_outputs, critic_gain))
    inputs = ObsSpace.vector(width + critic_obs_size)
    own_layers = config.hidden if config.critic_hidden is None else config.critic_hidden
    return Bodies(trunk, actor, body(inputs, own_layers, critic_outputs, critic_gain, is_users=False))
