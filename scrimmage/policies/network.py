"""An actor and a critic with their normalisers, rebuilt from a spec and arrays."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.errors import UserError, user_traceback
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.heads import Gaussian, make_head
from scrimmage.policies.layers import Linear, hidden_layers
from scrimmage.policies.statistics import RunningMoments
from scrimmage.references import resolve
from scrimmage.spaces import RoleSpec
from scrimmage.state import Array, State

OBS_CLIP = 10.0
_ACTOR_GAIN = 0.01  # a new policy is close to uniform


class Network(nn.Module):
    """Takes raw observations. The critic's output times `value_scale` is in the reward's units."""

    obs_mean: Tensor
    obs_scale: Tensor

    def __init__(self, role: RoleSpec, config: PolicyConfig, seed: int = 0, *, bf16: bool = False) -> None:
        super().__init__()
        self.role, self.config, self.bf16 = role, config, bf16
        self.head = make_head(role.action, config)
        self.version = 0
        self.obs_moments = RunningMoments(role.obs.size)
        self.return_moments = RunningMoments(1)
        self.register_buffer("obs_mean", torch.zeros(role.obs.size), persistent=False)
        self.register_buffer("obs_scale", torch.ones(role.obs.size), persistent=False)

        self.log_std: nn.Parameter | None = None
        outputs = self.head.outputs
        if isinstance(self.head, Gaussian):
            outputs = role.action.width
            self.log_std = nn.Parameter(torch.full((outputs,), math.log(config.initial_std)))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.trunk, self.actor, self.critic = self._build(outputs)
        self.eval()  # dropout or batch statistics would make the policy that learns differ from the one that acted

    @property
    def device(self) -> torch.device:
        return self.obs_mean.device

    @property
    def value_scale(self) -> float:
        """The root mean square of the returns seen so far, or 1."""
        return math.sqrt(self.return_moments.variance[0] + self.return_moments.mean[0] ** 2) or 1.0

    def features(self, obs: Tensor) -> Tensor:
        if self.obs_moments.count:
            obs = ((obs - self.obs_mean) * self.obs_scale).clamp_(-OBS_CLIP, OBS_CLIP)
        return obs if self.trunk is None else self._run(self.trunk, obs)

    def actor_outputs(self, features: Tensor) -> Tensor:
        outputs = self._run(self.actor, features)
        return outputs if self.log_std is None else torch.cat([outputs, self.log_std.expand_as(outputs)], dim=1)

    def values(self, features: Tensor) -> Tensor:
        return self._run(self.critic, features).squeeze(1)

    def actor_parameters(self) -> Iterator[nn.Parameter]:
        """All that shapes the policy, a shared trunk included."""
        return (parameter for name, parameter in self.named_parameters() if not name.startswith("critic."))

    def is_finite(self) -> bool:
        return bool(torch.stack([parameter.detach().sum() for parameter in self.parameters()]).isfinite().all())

    def observe(self, obs: Array, rows: Array) -> None:
        """Move the observation statistics. This changes the policy, so it comes with a new version."""
        if self.config.normalize_observations:
            self.obs_moments.add(obs[rows])
            self._apply_obs_moments()

    def snapshot(self) -> State:
        arrays = {name: tensor.to("cpu", copy=True).numpy() for name, tensor in self.state_dict().items()}
        return {
            "role": self.role.to_json(),
            "config": self.config.model_dump(mode="json"),
            "version": self.version,
            "weights": arrays,
            "obs_moments": self.obs_moments.state_dict(),
            "return_moments": self.return_moments.state_dict(),
        }

    def restore(self, state: State) -> None:
        try:
            self.load_state_dict({name: torch.from_numpy(array) for name, array in state["weights"].items()})
        except RuntimeError as error:
            raise UserError(
                f"The saved weights do not fit the network that policy.module builds now. Change it back, "
                f"or train into a new run folder.\n{error}"
            ) from None
        self.version = state["version"]
        self.obs_moments.load_state_dict(state["obs_moments"])
        self.return_moments.load_state_dict(state["return_moments"])
        self._apply_obs_moments()

    @classmethod
    def from_snapshot(cls, state: State) -> "Network":
        network = cls(RoleSpec.from_json(state["role"]), PolicyConfig.model_validate(state["config"]))
        if not any(name.startswith("critic.") for name in state["weights"]):
            network.critic = nn.Identity()
        network.restore(state)
        return network

    @staticmethod
    def without_critic(state: State) -> State:
        """A snapshot that can only act."""
        return state | {
            "weights": {key: each for key, each in state["weights"].items() if not key.startswith("critic.")}
        }

    def _apply_obs_moments(self) -> None:
        self.obs_mean.copy_(torch.from_numpy(self.obs_moments.mean))
        self.obs_scale.copy_(torch.from_numpy(1 / np.sqrt(self.obs_moments.variance + 1e-8)))

    def _run(self, module: nn.Module, inputs: Tensor) -> Tensor:
        if not self.bf16:
            return module(inputs)  # type: ignore[no-any-return]
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return module(inputs).float()  # type: ignore[no-any-return]

    def _build(self, outputs: int) -> tuple[nn.Module | None, nn.Module, nn.Module]:
        config = self.config
        if config.shared_trunk:
            width = config.hidden[-1]
            trunk = self._users_module(width) if config.module else nn.Sequential(*self._hidden(config.hidden))
            return trunk, Linear(width, outputs, _ACTOR_GAIN), Linear(width, 1, 1.0)
        if config.module:
            return None, self._users_module(outputs), self._users_module(1)
        critic_hidden = config.hidden if config.critic_hidden is None else config.critic_hidden
        return None, self._mlp(config.hidden, outputs, _ACTOR_GAIN), self._mlp(critic_hidden, 1, 1.0)

    def _hidden(self, widths: list[int]) -> list[nn.Module]:
        return hidden_layers(self.role.obs.size, widths, self.config.activation, self.config.layer_norm)

    def _mlp(self, widths: list[int], outputs: int, gain: float) -> nn.Module:
        return nn.Sequential(*self._hidden(widths), Linear([self.role.obs.size, *widths][-1], outputs, gain))

    def _users_module(self, outputs: int) -> nn.Module:
        assert self.config.module is not None
        build = resolve(self.config.module, "policy.module")
        contract = f"It is built as module(obs_space, outputs, **kwargs) and maps [rows, {self.role.obs.size}] to "
        try:
            module: nn.Module = build(self.role.obs, outputs, **self.config.kwargs)
            shape = tuple(module.eval()(torch.zeros(2, self.role.obs.size)).shape)
        except Exception as error:
            raise UserError(f"policy.module failed. {contract}[rows, outputs].\n{user_traceback(error)}") from None
        if shape != (2, outputs):
            raise UserError(f"policy.module gave shape {shape} for 2 rows. {contract}[rows, {outputs}].")
        return module
