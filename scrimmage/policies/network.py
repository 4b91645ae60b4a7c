"""The model: an actor, a critic, and the layers that they share. A snapshot can rebuild it."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.core.columns import CRITIC_OBS, Column, Layout
from scrimmage.core.errors import UserError
from scrimmage.core.ram import ram_limit
from scrimmage.core.spaces import ObsSpace, Part, RoleSpec
from scrimmage.core.state import Array, State
from scrimmage.devices.settings import seeded
from scrimmage.devices.transfers import Copy, as_array
from scrimmage.policies.attention import EntityAttention
from scrimmage.policies.bodies import build_bodies
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.entities import EntityLayout
from scrimmage.policies.heads import make_head
from scrimmage.policies.image_layout import find_images
from scrimmage.policies.images import ImageEncoder
from scrimmage.policies.layers import MLP, Linear, hidden_layers
from scrimmage.policies.recurrent import MEMORY, RecurrentCell, StepSizes, scan
from scrimmage.policies.standardizer import Standardizer
from scrimmage.policies.statistics import ReturnMoments, RunningMoments, moments_of
from scrimmage.policies.symmetry import Symmetry
from scrimmage.policies.user_module import check_module, state_size_of
from scrimmage.policies.value_bins import ValueBins
from scrimmage.usercode.references import text_of

Tensors = dict[str, Tensor]
Only = Literal["actor", "critic"] | None


class Network(nn.Module):
    """`network(inputs, state) -> (outputs, state)`. All four are tensors by name, with a row for each seat.

    The inputs are a rollout's columns. Observations come raw, and acting reads only `input_names`. The outputs are:

    - `policy`: [rows, head.outputs], the parameters of the action distribution that `head` stands for
    - `value`: [rows], which times `value_scale` is in the reward's units
    - `value_logits`: [rows, bins], if the critic has bins

    An observation passes through these parts. Those in brackets are there only if the config asks for them.

        standardizer -> [attention or images] -> [memory] -> [trunk] -+-> actor
                                                        [critic_obs] -+-> critic

    `state_columns` declares the state, which is empty without memory.
    """

    input_names: tuple[str, ...] = ("obs",)

    def __init__(self, role: RoleSpec, config: PolicyConfig, seed: int = 0, *, bf16: bool = False) -> None:
        super().__init__()
        self.role = role
        self.config = config
        self.bf16 = bf16
        self._seed = seed
        self.state_columns: Layout = {}
        self.version = 0  # counts the updates
        self.critic_since: int | None = None  # the version at which its trained actor got an untrained critic
        self.is_greedy = False  # it was trained on its most likely action, so its probabilities mean little
        self.needs_gradients = True  # ES does without them
        self.is_thread_safe = config.module is None  # until `check` has tried the user's module

        self.standardizer = Standardizer(role.obs.size, config)
        self.critic_obs_size = _critic_obs_size(role) if config.central_critic else 0
        self.critic_standardizer = Standardizer(self.critic_obs_size, config) if config.central_critic else None
        self.return_moments = ReturnMoments()
        self.entities = EntityLayout(role.obs, config.attention.entities) if config.attention else None

        self.head = make_head(role.action, config)
        self.value_bins = ValueBins(config.critic_bins, *config.critic_range) if config.critic_bins else None
        self._continuous = config.continuous if role.action.kind == "continuous" else None
        self.symmetry = Symmetry(role, is_beta=self._continuous == "beta") if config.symmetric else None
        self.log_std: nn.Parameter | None = None
        if self._continuous == "gaussian":
            self.log_std = nn.Parameter(torch.full((role.action.width,), math.log(config.initial_std)))
        self.attention: EntityAttention | None = None
        self.images: ImageEncoder | None = None
        self.memory: RecurrentCell | None = None
        self.trunk: nn.Module | None = None
        self.actor: nn.Module
        self.critic: nn.Module
        with seeded(seed, torch.device("cpu")):
            self.build()
        self._code = text_of(config.module)
        self._begin_within_the_bounds()
        self.eval()  # dropout or batch statistics would make the policy that learns differ from the one that acted

    def forward(
        self, inputs: Mapping[str, Tensor], state: Tensors, only: Only = None, step_sizes: StepSizes = None
    ) -> tuple[Tensors, Tensors]:
        """With `only`, the other part's outputs are left out. With `step_sizes`, the rows are sequences."""
        if self.symmetry is None:
            features, state = self.features(inputs, state, step_sizes)
        else:
            features, state = self._features_of_both_sides(self.symmetry, inputs, state, step_sizes)
        outputs = {}
        if only != "critic":
            policy = self._distribution_parameters(self._run(self.actor, features))
            outputs["policy"] = policy if self.symmetry is None else self.symmetry.mean_policy(policy)
        if only != "actor":
            estimate = self._estimate(features, inputs)
            if self.value_bins is None:
                outputs["value"] = estimate.squeeze(1)
            else:
                outputs["value_logits"] = estimate
                outputs["value"] = self.value_bins.mean(estimate)
        return outputs, state

    def features(self, inputs: Mapping[str, Tensor], state: Tensors, step_sizes: StepSizes) -> tuple[Tensor, Tensors]:
        """What the actor and the critic both read, and the next state."""
        features = self.encode(inputs)
        if self.memory is not None:
            # The cell's output is joined to its input, so a bot without memory can be given one and play as before.
            recalled, next_state = self.memory(features, state[MEMORY], step_sizes)
            features = torch.cat([features, recalled], dim=1)
            state = {MEMORY: next_state}
        if self.trunk is None:
            return features, state
        if self.memory is None and self.state_columns:  # it is the user's module that remembers
            features, next_state = scan(self._step_users_module, features, state[MEMORY], step_sizes)
            return features, {MEMORY: next_state}
        return self._run(self.trunk, features), state

    def encode(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """This moment's observation, [rows, encoded_space().size]."""
        if self.images is not None:
            return self._encode_images(self.images, inputs["obs"])
        obs = inputs["obs"].float()
        standardized = self.standardizer.standardize(obs)
        if self.attention is None:
            return standardized
        summarized: Tensor = self.attention(obs, standardized)
        return summarized

    def evaluate(self, obs: Tensor, mask: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For a custom learner: each action's log-probability, the entropy, and the value in the reward's units."""
        outputs, _ = self({"obs": obs}, {})
        log_prob, entropy = self.head.evaluate(outputs["policy"], mask, action)
        return log_prob, entropy, outputs["value"] * self.value_scale

    @property
    def device(self) -> torch.device:
        return self.standardizer.mean.device

    @property
    def obs_moments(self) -> RunningMoments:
        return self.standardizer.moments

    @property
    def value_scale(self) -> float:
        """The root mean square of the returns, or 1 before there are any."""
        return math.sqrt(self.return_moments.variance[0] + self.return_moments.mean[0] ** 2) or 1.0

    @property
    def has_critic(self) -> bool:
        return not isinstance(self.critic, nn.Identity)

    def drop_critic(self) -> None:
        self.critic = nn.Identity()

    def is_finite(self) -> bool:
        sums = [parameter.detach().sum() for parameter in self.parameters()]
        return bool(torch.stack(sums).isfinite().all())

    def check(self, *, is_new: bool = True) -> None:
        """Before training: refuse a module of the user's that could not be trained right."""
        if self.config.module is None:
            return
        space = self.input_space()
        modules = [(self.actor if self.trunk is None else self.trunk, space)]
        if self.trunk is None and self.needs_gradients:
            size = self.critic_obs_size
            modules.append((self.critic, space.with_part(CRITIC_OBS, size) if size else space))
        self.is_thread_safe = True
        for module, inputs in modules:
            self.is_thread_safe &= check_module(
                module, self.config, inputs, is_new=is_new, needs_gradients=self.needs_gradients
            )

    # The observation statistics. Moving them changes the policy, so it comes with a new version.

    def observe(self, columns: Mapping[str, Tensor], rows: Tensor) -> None:
        """Take these rows of a rollout's columns into the statistics."""
        if not self.config.normalize_observations:
            return
        count = len(rows)
        moments = moments_of(columns["obs"], rows, None if self.attention is None else self.attention.is_no_padding)
        if self.symmetry is not None:
            count *= 2
            moments = self.symmetry.moments_with_mirrored(moments)
        if self.entities is not None:
            moments = self.entities.share_between_slots(moments, self.obs_moments)
        self.standardizer.merge(count, moments.mean, moments.variance)
        if self.critic_standardizer is not None:
            moments = moments_of(columns[CRITIC_OBS].reshape(-1, self.critic_obs_size), rows)
            self.critic_standardizer.merge(len(rows), moments.mean, moments.variance)

    def observe_sums(self, count: int, total: Array, squares: Array) -> None:
        """The same, from the sum of `count` observations and the sum of their squares."""
        if self.config.normalize_observations and count:
            mean = total / count
            self.standardizer.merge(count, mean, np.maximum(squares / count - mean**2, 0))

    # Saving.

    def snapshot(self, copy: Copy = as_array) -> State:
        """Its weights, statistics and config, by default on the CPU. `snapshots.rebuild` makes a network of it."""
        snapshot = {
            "role": self.role.to_json(),
            "config": self.config.model_dump(mode="json"),
            "version": self.version,
            "is_greedy": self.is_greedy,
            "weights": {name: copy(tensor) for name, tensor in self.state_dict().items()},
            "obs_moments": self.obs_moments.state_dict(),
            "return_moments": self.return_moments.state_dict(),
        }
        if self.critic_since is not None:
            snapshot["critic_since"] = self.critic_since
        if self._code:
            snapshot["code"] = self._code
        if self.config.module is not None:  # a stored run's module may draw tensors that it does not register
            snapshot["seed"] = self._seed
        if self.critic_standardizer is not None:
            snapshot["critic_obs_moments"] = self.critic_standardizer.moments.state_dict()
        if self.symmetry is not None and self.role.mirror is not None:
            snapshot["mirror"] = self.role.mirror.model_dump(mode="json")
        return snapshot

    def restore(self, snapshot: State) -> None:
        """In place, so that graphs stay valid. A snapshot with no critic leaves this network's as it is."""
        weights = {name: torch.as_tensor(array) for name, array in snapshot["weights"].items()}
        keeps_own_critic = self.has_critic and not any(map(is_critics, weights))
        if keeps_own_critic:
            weights |= self.critic.state_dict(prefix="critic.")
        try:
            self.load_state_dict(weights)
        except RuntimeError as error:
            raise UserError(
                f"The saved weights do not fit the network that policy.module builds now. Change it back, "
                f"or train into a new run folder.\n{error}"
            ) from None
        self.version = snapshot["version"]
        self.critic_since = self.version if keeps_own_critic else snapshot.get("critic_since")
        self.is_greedy = snapshot["is_greedy"]
        self.standardizer.load_moments(snapshot["obs_moments"])
        self.return_moments.load_state_dict(snapshot["return_moments"])
        if self.critic_standardizer is not None:
            self.critic_standardizer.load_moments(snapshot["critic_obs_moments"])

    # Building. A subclass that adds an input overrides these.

    def build(self) -> None:
        """Make the parts that have weights. torch's generator is seeded."""
        config = self.config
        if config.attention and self.entities:
            self.attention = EntityAttention(self.entities, config.attention)
        if image_parts := find_images(self.role.obs, config):
            self.images = ImageEncoder(self.role.obs, image_parts, config.activation)
        if config.recurrent:
            self.memory = RecurrentCell(config.recurrent, self.encoded_space().size, config.recurrent_size)
        actor_outputs = self.head.outputs if self.log_std is None else len(self.log_std)
        self.trunk, self.actor, self.critic = build_bodies(
            config, self.input_space(), actor_outputs, self.critic_obs_size, self.hidden_layers
        )
        if state_size := self.memory.state_size if self.memory else state_size_of(self.trunk):
            sides = 2 if config.symmetric else 1
            self.state_columns = {MEMORY: Column((sides * state_size,))}

    def encoded_space(self) -> ObsSpace:
        """The layout of what `encode` returns."""
        if self.images is not None:
            return self.images.space
        if self.config.attention is None or self.entities is None:
            return self.role.obs
        return ObsSpace(
            (Part(("own",), (len(self.entities.own),)), Part(("entities",), (self.config.attention.width,)))
        )

    def input_space(self) -> ObsSpace:
        """The layout of what the trunk reads, or else the actor."""
        space = self.encoded_space()
        return space if self.memory is None else space.with_part(MEMORY, self.memory.size)

    def hidden_layers(self, inputs: int, widths: list[int]) -> list[nn.Module]:
        weights = sum(before * after for before, after in pairwise([inputs, *widths]))
        if 4 * weights > ram_limit():
            raise UserError(
                f"The layers {widths} need {4 * weights / 1e9:,.1f} GB of memory, and the limit here is "
                f"{ram_limit() / 1e9:,.1f} GB. Lower policy.hidden, or use a larger machine."
            )
        return hidden_layers(inputs, widths, self.config.activation, self.config.layer_norm)

    @torch.no_grad()
    def _begin_within_the_bounds(self) -> None:
        """An action with one bound, such as Box(10, inf), would otherwise be clipped to it whatever is sampled."""
        last_layer = self.actor[-1] if isinstance(self.actor, MLP) else self.actor
        if self.log_std is not None and isinstance(last_layer, Linear):
            last_layer.bias.add_(torch.from_numpy(self.role.action.starting_point))

    # Parts of the forward pass.

    def _features_of_both_sides(
        self, symmetry: Symmetry, inputs: Mapping[str, Tensor], state: Tensors, step_sizes: StepSizes
    ) -> tuple[Tensor, Tensors]:
        """Two rows of features for each row: its own, and its mirror image's. Each has a half of the state."""
        doubled = {name: inputs[name].repeat_interleave(2, dim=0) for name in self.input_names[1:] if name in inputs}
        doubled["obs"] = symmetry.with_mirrored(inputs["obs"].float())
        halves = {name: tensor.unflatten(1, (2, -1)).flatten(0, 1) for name, tensor in state.items()}
        features, halves = self.features(doubled, halves, step_sizes and [2 * size for size in step_sizes])
        return features, {name: tensor.unflatten(0, (-1, 2)).flatten(1) for name, tensor in halves.items()}

    def _encode_images(self, images: ImageEncoder, obs: Tensor) -> Tensor:
        """Pixels have a fixed scale, so only the other parts are standardised."""
        features = self._run(images, obs)
        if not len(images.other_columns):
            return features
        others = self.standardizer.standardize(obs.float()).index_select(1, images.other_columns)
        return torch.cat([others, features], dim=1)

    def _estimate(self, features: Tensor, inputs: Mapping[str, Tensor]) -> Tensor:
        """The critic's output."""
        if self.critic_standardizer is not None:
            own = features if self.symmetry is None else features[::2]  # critic_obs has no mirror image
            critic_obs = self.critic_standardizer.standardize(inputs[CRITIC_OBS].reshape(len(own), -1))
            return self._run(self.critic, torch.cat([own, critic_obs], dim=1))
        estimate = self._run(self.critic, features)
        return estimate if self.symmetry is None else estimate.unflatten(0, (-1, 2)).mean(dim=1)

    def _step_users_module(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        assert self.trunk is not None
        outputs, next_state = self.trunk(inputs.clone(), state.clone())  # it may write to them
        return outputs, next_state

    def _run(self, module: nn.Module, inputs: Tensor) -> Tensor:
        if self.config.module is not None:
            inputs = inputs.clone()  # the user's module may write to its input
        # Which layer of the user's critic is the last cannot be known, so all of them stay in float32.
        is_users_critic = self.config.module is not None and module is self.critic
        in_bf16 = self.bf16 and not is_users_critic
        with torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False) if in_bf16 else nullcontext():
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


def _critic_obs_size(role: RoleSpec) -> int:
    if CRITIC_OBS not in role.extra_columns:
        raise UserError(
            f"policy.central_critic needs the column {CRITIC_OBS}, and the game gives none. Put it in the game's "
            f"rollout_columns, give a PettingZoo env a state(), or name a function in "
            f"game.rocket_league.columns.{CRITIC_OBS}. Or set policy.central_critic = false."
        )
    return math.prod(role.extra_columns[CRITIC_OBS].shape)


def is_critics(name: str) -> bool:
    """Whether a weight is the critic's alone. All others shape the policy, a shared trunk included."""
    return name.startswith("critic.")
