"""An actor and a critic with their normalisers, rebuilt from a spec and arrays."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.core.errors import UserError, user_traceback
from scrimmage.core.references import resolve
from scrimmage.core.spaces import ObsSpace, Part, RoleSpec
from scrimmage.core.state import Array, State
from scrimmage.policies.config import Genome, PolicyConfig
from scrimmage.policies.heads import make_head
from scrimmage.policies.layers import MLP, Film, Linear, hidden_layers
from scrimmage.policies.statistics import RunningMoments

_ACTOR_GAIN = 0.01  # a new policy is close to uniform


class Network(nn.Module):
    """Takes raw observations. The critic's output times `value_scale` is in the reward's units."""

    obs_mean: Tensor
    obs_scale: Tensor
    bin_edges: Tensor

    def __init__(
        self, role: RoleSpec, config: PolicyConfig, seed: int = 0, *, bf16: bool = False, genome: Genome | None = None
    ) -> None:
        super().__init__()
        self.role, self.config, self.bf16, self.genome = role, config, bf16, genome
        self.gene = 0  # the one that plays unless another is asked for
        self.is_greedy = False  # it was trained on its most likely action, so its probabilities mean little
        self.head = make_head(role.action, config)
        self.version = 0
        self.obs_moments = RunningMoments(role.obs.size)
        self.return_moments = RunningMoments(1)
        self.register_buffer("obs_mean", torch.zeros(role.obs.size), persistent=False)
        self.register_buffer("obs_scale", torch.ones(role.obs.size), persistent=False)
        edges = torch.linspace(*config.critic_range, (config.critic_bins or 1) + 1)
        self.register_buffer("bin_edges", edges, persistent=False)

        self.genes: nn.Parameter | None = None
        self.log_std: nn.Parameter | None = None
        outputs = self.head.outputs
        self._continuous = config.continuous if role.action.kind == "continuous" else None
        if self._continuous == "gaussian":
            outputs = role.action.width
            self.log_std = nn.Parameter(torch.full((outputs,), math.log(config.initial_std)))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.trunk, self.actor, self.critic = self._build(outputs)
            if genome:
                self.genes = nn.Parameter(torch.randn(genome.population, genome.size))
        self.eval()  # dropout or batch statistics would make the policy that learns differ from the one that acted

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
        self.critic = nn.Identity()

    def features(self, obs: Tensor, genes: Tensor | None = None) -> Tensor:
        """`genes` has each row's number. MAIN, or none at all, means the deployed gene."""
        if self.obs_moments.count:
            obs = ((obs - self.obs_mean) * self.obs_scale).clamp_(-self.config.obs_clip, self.config.obs_clip)
        if self.genes is not None:
            if genes is None:
                own = self.genes[self.gene].expand(obs.shape[0], -1)
            else:
                own = nn.functional.embedding(genes.where(genes >= 0, self.gene), self.genes)
            obs = torch.cat([obs, own], dim=1)
        return obs if self.trunk is None else self._run(self.trunk, obs)

    def actor_outputs(self, features: Tensor) -> Tensor:
        outputs = self._run(self.actor, features)
        if self._continuous == "squashed_gaussian":
            mean, spread = outputs.chunk(2, dim=1)
            return torch.cat([mean, nn.functional.softplus(spread).clamp(min=1e-6).log()], dim=1)
        if self._continuous == "tanh_gaussian":
            (mean, spread), (low, high) = outputs.tanh().chunk(2, dim=1), self.config.std_range
            return torch.cat([mean, (low + (high - low) * (spread + 1) / 2).log()], dim=1)
        return outputs if self.log_std is None else torch.cat([outputs, self.log_std.expand_as(outputs)], dim=1)

    def critic_outputs(self, features: Tensor) -> Tensor:
        """[rows, 1], or a logit for each bin."""
        return self._run(self.critic, features)

    def values(self, features: Tensor, critic: nn.Module | None = None) -> Tensor:
        return self.values_from(self._run(self.critic if critic is None else critic, features))

    def values_from(self, outputs: Tensor) -> Tensor:
        if self.config.critic_bins is None:
            return outputs.squeeze(1)
        return outputs.softmax(1) @ ((self.bin_edges[:-1] + self.bin_edges[1:]) / 2)

    def evaluate(self, obs: Tensor, mask: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each action's log-probability, the policy's entropy, and the critic's value."""
        features = self.features(obs)
        return *self.head.evaluate(self.actor_outputs(features), mask, action), self.values(features)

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

    def observe_sums(self, count: int, total: Array, squares: Array) -> None:
        if self.config.normalize_observations and count:
            mean = total / count
            self.obs_moments.merge(count, mean, np.maximum(squares / count - mean**2, 0))
            self._apply_obs_moments()

    def snapshot(self) -> State:
        arrays = {name: tensor.to("cpu", copy=True).numpy() for name, tensor in self.state_dict().items()}
        return {
            "role": self.role.to_json(),
            "config": self.config.model_dump(mode="json"),
            "version": self.version,
            "genome": self.genome and list(self.genome),
            "gene": self.gene,
            "is_greedy": self.is_greedy,
            "weights": arrays,
            "obs_moments": self.obs_moments.state_dict(),
            "return_moments": self.return_moments.state_dict(),
        }

    def restore(self, state: State) -> None:
        """A state with no critic leaves this network's as it is."""
        weights = {name: torch.from_numpy(array) for name, array in state["weights"].items()}
        if not any(name.startswith("critic.") for name in weights):
            weights |= self.critic.state_dict(prefix="critic.")
        try:
            self.load_state_dict(weights)
        except RuntimeError as error:
            raise UserError(
                f"The saved weights do not fit the network that policy.module builds now. Change it back, "
                f"or train into a new run folder.\n{error}"
            ) from None
        self.version, self.gene, self.is_greedy = state["version"], state["gene"], state["is_greedy"]
        self.obs_moments.load_state_dict(state["obs_moments"])
        self.return_moments.load_state_dict(state["return_moments"])
        self._apply_obs_moments()

    @classmethod
    def from_snapshot(cls, state: State) -> "Network":
        genome = Genome(*state["genome"]) if state["genome"] else None
        network = cls(RoleSpec.from_json(state["role"]), PolicyConfig.model_validate(state["config"]), genome=genome)
        if not any(name.startswith("critic.") for name in state["weights"]):
            network.drop_critic()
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
        std = np.maximum(np.sqrt(self.obs_moments.variance + 1e-8), self.config.obs_min_std)
        self.obs_scale.copy_(torch.from_numpy(1 / std))

    def _run(self, module: nn.Module, inputs: Tensor) -> Tensor:
        if not self.bf16:
            return module(inputs)  # type: ignore[no-any-return]
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return module(inputs).float()  # type: ignore[no-any-return]

    def _build(self, outputs: int) -> tuple[nn.Module | None, nn.Module, nn.Module]:
        config, bins = self.config, self.config.critic_bins or 1
        critic_gain = _ACTOR_GAIN if config.critic_bins else 1.0
        if config.shared_trunk:
            width = config.hidden[-1]
            trunk = self._users_module(width) if config.module else MLP(*self._hidden(config.hidden))
            return trunk, Linear(width, outputs, _ACTOR_GAIN), Linear(width, bins, critic_gain)
        if config.module:
            return None, self._users_module(outputs), self._users_module(bins)
        critic_hidden = config.hidden if config.critic_hidden is None else config.critic_hidden
        return None, self._mlp(config.hidden, outputs, _ACTOR_GAIN), self._mlp(critic_hidden, bins, critic_gain)

    def _inputs(self) -> ObsSpace:
        return ObsSpace((*self.role.obs.parts, Part(("gene",), (self.genome.size,)))) if self.genome else self.role.obs

    def _hidden(self, widths: list[int]) -> list[nn.Module]:
        style = self.config.activation, self.config.layer_norm
        if self.genome and self.genome.conditioning == "film":
            first = MLP(*hidden_layers(self.role.obs.size, widths[:1], *style))
            return [Film(first, widths[0], self.genome.size), *hidden_layers(widths[0], widths[1:], *style)]
        return hidden_layers(self._inputs().size, widths, *style)

    def _mlp(self, widths: list[int], outputs: int, gain: float) -> nn.Module:
        return MLP(*self._hidden(widths), Linear([self._inputs().size, *widths][-1], outputs, gain))

    def _users_module(self, outputs: int) -> nn.Module:
        assert self.config.module is not None
        build, inputs = resolve(self.config.module, "policy.module"), self._inputs()
        contract = f"It is built as module(obs_space, outputs, **kwargs) and maps [rows, {inputs.size}] to "
        try:
            module: nn.Module = build(inputs, outputs, **self.config.kwargs)
            shape = tuple(module.eval()(torch.zeros(2, inputs.size)).shape)
        except Exception as error:
            raise UserError(f"policy.module failed. {contract}[rows, outputs].\n{user_traceback(error)}") from None
        if shape != (2, outputs):
            raise UserError(f"policy.module gave shape {shape} for 2 rows. {contract}[rows, {outputs}].")
        return module
