"""Acts for a whole population in one forward pass."""

import copy
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array
from scrimmage.learners.es.noise import Layer, Noise, Perturbation
from scrimmage.policies.actors import NetworkActor
from scrimmage.policies.network import Network


class Genotype:
    """The weights and biases of a policy's linear layers, as one vector."""

    def __init__(self, network: Network) -> None:
        modules = [module for name, module in network.named_modules() if not name.startswith("critic")]
        self.modules = [each for each in modules if isinstance(each, nn.Linear) and each.weight.requires_grad]
        self.layers = [Layer(each.out_features, each.in_features, each.bias is not None) for each in self.modules]
        self._parameters = [part for each in self.modules for part in (each.weight, each.bias) if part is not None]

    def read(self) -> Array:
        return nn.utils.parameters_to_vector(self._parameters).detach().cpu().numpy().astype(np.float64)

    def write(self, vector: Array) -> None:
        device = self._parameters[0].device
        nn.utils.vector_to_parameters(torch.tensor(vector, dtype=torch.float32, device=device), self._parameters)


class PopulationActor:
    """`body` is the policy that is being perturbed: each of its linear layers adds every row's own change."""

    def __init__(self, network: Network) -> None:
        self.network, self.body = network, copy.deepcopy(network)
        self.genotype = Genotype(self.body)
        self.noise: Noise | None = None
        self.action_noise = 0.0
        self.edition = 0
        self._plain = NetworkActor(self.body)
        self._perturbation: Perturbation | None = None
        for number, module in enumerate(self.genotype.modules):
            module.register_forward_hook(partial(self._perturb, number))

    @property
    def version(self) -> int:
        return self.body.version

    def perturb_with(self, noise: Noise | None, action_noise: float) -> None:
        self.noise, self.action_noise, self.edition = noise, action_noise, self.edition + 1

    def act(self, obs: Array, mask: Array, rng: Generator, variants: Array | None = None) -> tuple[Array, Array]:
        with torch.inference_mode():
            outputs, head, legal = self.outputs(obs, variants), self.body.head, torch.from_numpy(mask)
            if self.action_noise and variants is not None:
                spread = (self.action_noise * (variants[:, None] >= 0)).astype(np.float32)
                outputs += torch.from_numpy(spread * rng.standard_normal(tuple(outputs.shape), np.float32))
            actions = head.most_likely(outputs, legal) if self.body.is_greedy else head.sample(outputs, legal, rng)[0]
            return actions.numpy(), np.zeros(len(obs), np.float32)

    def outputs(self, obs: Array, variants: Array | None) -> Tensor:
        self._perturbation = None
        if self.noise is not None and variants is not None and variants.max() >= 0:
            self._perturbation = self.noise.perturbation(variants, self.body.device)
        return self._plain.outputs(obs)

    @torch.no_grad()
    def check_is_exact(self, noise: Noise) -> None:
        """A module may use a layer's weight without calling the layer, or put the rows on another axis."""
        obs, mean = (
            np.random.default_rng(0).standard_normal((3, self.body.role.obs.size), np.float32),
            self.genotype.read(),
        )
        self.genotype.write(mean + noise.deviation(0))
        expected = self.outputs(obs, None)[0]
        self.genotype.write(mean)
        self.noise = noise
        with suppress(RuntimeError):
            if torch.allclose(
                self.outputs(obs, np.array([0, 1, -1]))[0], expected, atol=0.02 * float(expected.abs().max())
            ):
                return
        raise UserError(
            "ES cannot perturb policy.module row by row. It must call each of its Linear layers itself, with the rows "
            "first; MultiheadAttention does neither. Change it, or freeze those layers with requires_grad_(False)."
        )

    def _perturb(self, number: int, _: nn.Module, inputs: tuple[Tensor], outputs: Tensor) -> None:
        if self._perturbation is not None:
            self._perturbation(number, inputs[0], outputs)
