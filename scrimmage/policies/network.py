"""The model: an actor and a critic with their normalisers, which a snapshot can rebuild."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.core.columns import Layout
from scrimmage.core.errors import UserError
from scrimmage.core.memory import memory_limit
from scrimmage.core.spaces import ObsSpace, RoleSpec
from scrimmage.core.state import Array, State
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.heads import make_head
from scrimmage.policies.layers import MLP, Linear, OutputLinear, hidden_layers
from scrimmage.policies.module_code import text_of
from scrimmage.policies.statistics import RunningMoments
from scrimmage.policies.user_module import build_module, check_module
from scrimmage.policies.value_bins import ValueBins

Tensors = dict[str, Tensor]

_ACTOR_GAIN = 0.01  # a new policy is close to uniform


class Network(nn.Module):
    """`network(inputs, state) -> (outputs, state)`. All four are tensors by name, with a row for each seat.

    The inputs are a rollout's columns, of which it reads `input_names`. Observations come raw. The outputs are:

    - `policy`: [rows, head.outputs], the parameters of the action distribution that `head` stands for
    - `value`: [rows], which times `value_scale` is in the reward's units
    - `value_logits`: [rows, bins], if the critic has bins

    This class is feed-forward, so its state is empty. A subclass with memory declares `state_columns`, and moves the
    state on in `features`.
    """

    input_names: tuple[str, ...] = ("obs",)
    obs_mean: Tensor
    obs_scale: Tensor

    def __init__(self, role: RoleSpec, config: PolicyConfig, seed: int = 0, *, bf16: bool = False) -> None:
        super().__init__()
        self.role = role
        self.config = config
        self.bf16 = bf16
        self.state_columns: Layout = {}
        self.version = 0  # counts the updates
        self.is_greedy = False  # it was trained on its most likely action, so its probabilities mean little
        self.is_thread_safe = config.module is None  # until `check` has tried the user's module

        self.obs_moments = RunningMoments(role.obs.size)
        self.return_moments = RunningMoments(1)
        self.register_buffer("obs_mean", torch.zeros(role.obs.size), persistent=False)
        self.register_buffer("obs_scale", torch.ones(role.obs.size), persistent=False)

        self.head = make_head(role.action, config)
        self.value_bins = ValueBins(config.critic_bins, *config.critic_range) if config.critic_bins else None
        self._continuous = config.continuous if role.action.kind == "continuous" else None
        self.log_std: nn.Parameter | None = None
        if self._continuous == "gaussian":
            self.log_std = nn.Parameter(torch.full((role.action.width,), math.log(config.initial_std)))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.build()
        self._code = text_of(config.module)
        self._begin_within_the_bounds()
        self.eval()  # dropout or batch statistics would make the policy that learns differ from the one that acted

    def forward(
        self, inputs: Mapping[str, Tensor], state: Tensors, only: Literal["actor", "critic"] | None = None
    ) -> tuple[Tensors, Tensors]:
        """With `only`, the other part's outputs are left out."""
        features, state = self.features(inputs, state)
        outputs = {}
        if only != "critic":
            outputs["policy"] = self._distribution_parameters(self._run(self.actor, features))
        if only != "actor":
            estimate = self._run(self.critic, features)
            if self.value_bins is None:
                outputs["value"] = estimate.squeeze(1)
            else:
                outputs["value_logits"] = estimate
                outputs["value"] = self.value_bins.mean(estimate)
        return outputs, state

    def features(self, inputs: Mapping[str, Tensor], state: Tensors) -> tuple[Tensor, Tensors]:
        """What the actor and the critic both read, and the next state."""
        encoded = self.encode(inputs)
        if self.trunk is None:
            return encoded, state
        return self._run(self.trunk, encoded), state

    def encode(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """The first layer's input, [rows, encoded_space().size]."""
        obs = inputs["obs"]
        if not self.obs_moments.count:
            return obs
        standardized = (obs - self.obs_mean) * self.obs_scale
        return standardized.clamp_(-self.config.obs_clip, self.config.obs_clip)

    def evaluate(self, obs: Tensor, mask: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For a custom learner: each action's log-probability, the entropy, and the value in the reward's units."""
        outputs, _ = self({"obs": obs}, {})
        log_prob, entropy = self.head.evaluate(outputs["policy"], mask, action)
        return log_prob, entropy, outputs["value"] * self.value_scale

    @property
    def device(self) -> torch.device:
        return self.obs_mean.device

    @property
    def value_scale(self) -> float:
        """The root mean square of the returns seen so far, or 1."""
        return math.sqrt(self.return_moments.variance[0] + self.return_moments.mean[0] ** 2) or 1.0

    @property
    def has_critic(self) -> bool:
        return not isinstance(self.critic, nn.Identity)

    def drop_critic(self) -> None:
        self.critic: nn.Module = nn.Identity()

    def is_finite(self) -> bool:
        sums = [parameter.detach().sum() for parameter in self.parameters()]
        return bool(torch.stack(sums).isfinite().all())

    def check(self) -> None:
        """Before training: refuse a module of the user's that could not be trained right."""
        if self.config.module is not None:
            module = self.actor if self.trunk is None else self.trunk
            self.is_thread_safe = check_module(module, self.encoded_space().size)

    # The observation statistics. Moving them changes the policy, so it comes with a new version.

    def observe(self, obs: Array, rows: Array) -> None:
        """Take these rows of `obs` into the statistics."""
        if self.config.normalize_observations:
            self.obs_moments.add(obs[rows])
            self._apply_obs_moments()

    def observe_sums(self, count: int, total: Array, squares: Array) -> None:
        """The same, from the sum of `count` observations and the sum of their squares."""
        if self.config.normalize_observations and count:
            mean = total / count
            self.obs_moments.merge(count, mean, np.maximum(squares / count - mean**2, 0))
            self._apply_obs_moments()

    def _apply_obs_moments(self) -> None:
        std = np.maximum(np.sqrt(self.obs_moments.variance + 1e-8), self.config.obs_min_std)
        self.obs_mean.copy_(torch.from_numpy(self.obs_moments.mean))
        self.obs_scale.copy_(torch.from_numpy(1 / std))

    # Saving.

    def snapshot(self) -> State:
        """A copy of all that it is, on the CPU. `policies.snapshots.rebuild` makes a network of it again."""
        snapshot = {
            "role": self.role.to_json(),
            "config": self.config.model_dump(mode="json"),
            "version": self.version,
            "is_greedy": self.is_greedy,
            "weights": {name: tensor.to("cpu", copy=True).numpy() for name, tensor in self.state_dict().items()},
            "obs_moments": self.obs_moments.state_dict(),
            "return_moments": self.return_moments.state_dict(),
        }
        return snapshot | {"code": self._code} if self._code else snapshot

    def restore(self, snapshot: State) -> None:
        """A snapshot with no critic leaves this network's as it is."""
        weights = {name: torch.from_numpy(array) for name, array in snapshot["weights"].items()}
        if not any(map(is_critics, weights)):
            weights |= self.critic.state_dict(prefix="critic.")
        try:
            self.load_state_dict(weights)
        except RuntimeError as error:
            raise UserError(
                f"The saved weights do not fit the network that policy.module builds now. Change it back, "
                f"or train into a new run folder.\n{error}"
            ) from None
        self.version = snapshot["version"]
        self.is_greedy = snapshot["is_greedy"]
        self.obs_moments.load_state_dict(snapshot["obs_moments"])
        self.return_moments.load_state_dict(snapshot["return_moments"])
        self._apply_obs_moments()

    # Building. A subclass that adds an input overrides these.

    def build(self) -> None:
        """Make the trunk, the actor and the critic. torch's generator is seeded."""
        config = self.config
        actor_outputs = self.head.outputs if self.log_std is None else len(self.log_std)
        critic_outputs = config.critic_bins or 1
        critic_gain = _ACTOR_GAIN if config.critic_bins else 1.0
        self.trunk: nn.Module | None = None
        self.actor: nn.Module
        if config.shared_trunk:
            width = config.hidden[-1]
            if config.module:
                self.trunk = build_module(config, self.encoded_space(), width)
            else:
                self.trunk = MLP(*self.hidden_layers(config.hidden))
            self.actor = OutputLinear(width, actor_outputs, _ACTOR_GAIN)
            self.critic = OutputLinear(width, critic_outputs, critic_gain)
        elif config.module:
            self.actor = build_module(config, self.encoded_space(), actor_outputs)
            self.critic = build_module(config, self.encoded_space(), critic_outputs)
        else:
            self.actor = self._mlp(config.hidden, actor_outputs, _ACTOR_GAIN)
            self.critic = self._mlp(config.critic_layers, critic_outputs, critic_gain)

    def encoded_space(self) -> ObsSpace:
        """The layout of what `encode` returns."""
        return self.role.obs

    def hidden_layers(self, widths: list[int]) -> list[nn.Module]:
        weights = sum(inputs * outputs for inputs, outputs in pairwise([self.encoded_space().size, *widths]))
        if 4 * weights > memory_limit():
            raise UserError(
                f"The layers {widths} need {4 * weights / 1e9:,.1f} GB of memory, and the limit here is "
                f"{memory_limit() / 1e9:,.1f} GB. Lower policy.hidden, or use a larger machine."
            )
        return hidden_layers(self.encoded_space().size, widths, self.config.activation, self.config.layer_norm)

    def _mlp(self, widths: list[int], outputs: int, gain: float) -> nn.Module:
        last_width = widths[-1] if widths else self.encoded_space().size
        return MLP(*self.hidden_layers(widths), OutputLinear(last_width, outputs, gain))

    @torch.no_grad()
    def _begin_within_the_bounds(self) -> None:
        """An action with one bound, such as Box(10, inf), would otherwise be clipped to it whatever is sampled."""
        last_layer = self.actor[-1] if isinstance(self.actor, MLP) else self.actor
        if self.log_std is not None and isinstance(last_layer, Linear):
            last_layer.bias.add_(torch.from_numpy(self.role.action.starting_point))

    def _run(self, module: nn.Module, inputs: Tensor) -> Tensor:
        if self.config.module is not None:
            inputs = inputs.clone()  # the user's module may write to its input
        # Which layer of the user's critic is the last cannot be known, so all of them stay in float32.
        is_users_critic = self.config.module is not None and module is self.critic
        in_bf16 = self.bf16 and not is_users_critic
        with torch.autocast(inputs.device.type, torch.bfloat16) if in_bf16 else nullcontext():
            outputs: Tensor = module(inputs)
        return outputs.float() if in_bf16 else outputs

    def _distribution_parameters(self, outputs: Tensor) -> Tensor:
        """A Gaussian head takes the means, and then the logarithms of the spreads."""
        if self.log_std is not None:
            return torch.cat([outputs, self.log_std.expand_as(outputs)], dim=1)
        if self._continuous == "squashed_gaussian":
            mean, spread = outputs.chunk(2, dim=1)
            std = nn.functional.softplus(spread).clamp(min=1e-6)
            return torch.cat([mean, std.log()], dim=1)
        if self._continuous == "tanh_gaussian":
            mean, spread = outputs.tanh().chunk(2, dim=1)
            low, high = self.config.std_range
            std = low + (high - low) * (spread + 1) / 2
            return torch.cat([mean, std.log()], dim=1)
        return outputs


def is_critics(name: str) -> bool:
    """Whether a weight is the critic's alone. All others shape the policy, a shared trunk included."""
    return name.startswith("critic.")
