"""Acts for a whole population in one forward pass."""

import copy
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from scrimmage.core.columns import Columns, Layout
from scrimmage.core.errors import UserError
from scrimmage.core.lineups import MAIN
from scrimmage.core.state import Array
from scrimmage.learners.es.noise import Layer, Noise, Perturbation
from scrimmage.policies.actors import Decisions, ModelActor
from scrimmage.policies.network import Network, Tensors


class Genotype:
    """The weights and biases of a policy's linear layers, as one vector."""

    def __init__(self, network: Network) -> None:
        modules = [module for name, module in network.named_modules() if not name.startswith("critic")]
        linear = [module for module in modules if isinstance(module, nn.Linear)]
        if not all(isinstance(module.weight, nn.Parameter) for module in linear):
            raise UserError(
                "ES perturbs the weights of Linear layers, and policy.module has one whose weight is computed, "
                "as with weight_norm. Remove that, or train with PPO."
            )
        self.modules = [module for module in linear if module.weight.requires_grad]
        self.layers = [Layer(each.out_features, each.in_features, each.bias is not None) for each in self.modules]
        self._parameters = [part for each in self.modules for part in (each.weight, each.bias) if part is not None]

    def read(self) -> Array:
        """The network's weights, in float64."""
        return nn.utils.parameters_to_vector(self._parameters).detach().cpu().numpy().astype(np.float64)

    @torch.inference_mode(False)
    def write(self, vector: Array) -> None:
        """Give the network these weights."""
        device = self._parameters[0].device
        nn.utils.vector_to_parameters(torch.tensor(vector, dtype=torch.float32, device=device), self._parameters)


class PopulationActor(ModelActor):
    """Each row's `variant` is a candidate, or MAIN for the unperturbed policy.

    `body` is the policy that is being perturbed: a hook on each of its linear layers adds every row's own change.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self.body = copy.deepcopy(network)
        self.genotype = Genotype(self.body)
        self.noise: Noise | None = None
        self.action_noise = 0.0
        self.edition = 0  # changes with the noise
        self._perturbation: Perturbation | None = None
        for number, module in enumerate(self.genotype.modules):
            module.register_forward_hook(partial(self._perturb, number))

    @property
    def version(self) -> int:
        return self.body.version

    @property
    def state_columns(self) -> Layout:
        return self.body.state_columns

    def perturb_with(self, noise: Noise | None, action_noise: float) -> None:
        """Play these candidates from now on."""
        self.noise = noise
        self.action_noise = action_noise
        self.edition += 1

    def forward(self, inputs: Columns, uploaded: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        self._perturbation = None
        if self.noise is not None and inputs["variant"].max() != MAIN:
            self._perturbation = self.noise.perturbation(inputs["variant"], self.body.device)
        answer: tuple[Tensors, Tensors] = self.body(uploaded, state, only="actor")
        return answer

    def choose(self, policy: Tensor, inputs: Columns, state: Columns, rng: Generator) -> Decisions:
        if self.action_noise:
            is_candidate = inputs["variant"][:, None] != MAIN
            spread = (self.action_noise * is_candidate).astype(np.float32)
            policy += torch.from_numpy(spread * rng.standard_normal(tuple(policy.shape), np.float32))
        mask = torch.from_numpy(inputs["mask"])
        if self.body.is_greedy:
            action = self.body.head.most_likely(policy, mask)
        else:
            action, _ = self.body.head.sample(policy, mask, rng)
        return Decisions(action.numpy(), np.zeros(len(action), np.float32), state)

    @torch.no_grad()
    def check_is_exact(self, noise: Noise) -> None:
        """A module may use a layer's weight without calling the layer, or put the rows on another axis."""
        obs = np.random.default_rng(0).standard_normal((3, self.body.role.obs.size), np.float32)
        mean = self.genotype.read()
        self.genotype.write(mean + noise.deviation(0))
        expected, _ = self.policy({"obs": obs, "variant": np.full(3, MAIN)}, {})
        self.genotype.write(mean)
        self.noise = noise
        with suppress(RuntimeError):
            perturbed, _ = self.policy({"obs": obs, "variant": np.array([0, 1, MAIN])}, {})
            if torch.allclose(perturbed[0], expected[0], atol=0.02 * float(expected[0].abs().max())):
                return
        raise UserError(
            "ES cannot perturb policy.module row by row. It must call each of its Linear layers itself, with the rows "
            "first; MultiheadAttention does neither. Change it, or freeze those layers with requires_grad_(False)."
        )

    def _perturb(self, number: int, _: nn.Module, inputs: tuple[Tensor], outputs: Tensor) -> None:
        if self._perturbation is not None:
            self._perturbation(number, inputs[0], outputs)
