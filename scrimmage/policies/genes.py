"""A network that is many policies at once: each row's `variant` picks a learned vector, its gene."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from scrimmage.core.spaces import ObsSpace, RoleSpec
from scrimmage.core.state import State
from scrimmage.policies.config import Genome, PolicyConfig
from scrimmage.policies.layers import MLP, Film, hidden_layers
from scrimmage.policies.network import Network


class GeneNetwork(Network):
    """The gene joins the observation. With FiLM, it scales and shifts the first hidden layer instead."""

    input_names = ("obs", "variant")

    def __init__(
        self, role: RoleSpec, config: PolicyConfig, genome: Genome, seed: int = 0, *, bf16: bool = False
    ) -> None:
        self.genome = genome
        self.gene = 0  # the deployed one, which plays unless another is asked for
        super().__init__(role, config, seed, bf16=bf16)

    def encode(self, inputs: Mapping[str, Tensor]) -> Tensor:
        obs = super().encode(inputs)
        variant = inputs.get("variant")
        if variant is None:
            genes = self.genes[self.gene].expand(obs.shape[0], -1)
        else:
            genes = nn.functional.embedding(variant.where(variant >= 0, self.gene), self.genes)
        return torch.cat([obs, genes], dim=1)

    def snapshot(self) -> State:
        return super().snapshot() | {"genome": list(self.genome), "gene": self.gene}

    def restore(self, snapshot: State) -> None:
        super().restore(snapshot)
        self.gene = snapshot["gene"]

    def build(self) -> None:
        super().build()
        self.genes = nn.Parameter(torch.randn(self.genome.population, self.genome.size))

    def encoded_space(self) -> ObsSpace:
        return super().encoded_space().with_part("gene", self.genome.size)

    def hidden_layers(self, inputs: int, widths: list[int]) -> list[nn.Module]:
        if self.genome.conditioning != "film":
            return super().hidden_layers(inputs, widths)
        config = self.config
        first = MLP(*hidden_layers(inputs - self.genome.size, widths[:1], config.activation, config.layer_norm))
        rest = hidden_layers(widths[0], widths[1:], config.activation, config.layer_norm)
        return [Film(first, widths[0], self.genome.size), *rest]
