"""A network that is many policies at once: each row's `variant` picks a learned vector, its gene."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from scrimmage.core.spaces import ObsSpace, RoleSpec
from scrimmage.core.state import State
from scrimmage.devices.transfers import Copy, as_array
from scrimmage.policies.config import Genome, PolicyConfig
from scrimmage.policies.layers import MLP, Film, hidden_layers
from scrimmage.policies.network import Network


class GeneNetwork(Network):
    """The gene joins the observation. With FiLM, it scales and shifts the first hidden layer instead."""

    input_names = ("obs", "variant")
    _gene_on_the_device: Tensor

    def __init__(
        self, role: RoleSpec, config: PolicyConfig, genome: Genome, seed: int = 0, *, bf16: bool = False
    ) -> None:
        self.genome = genome
        super().__init__(role, config, seed, bf16=bf16)
        self._gene = 0
        self.register_buffer("_gene_on_the_device", torch.zeros((), dtype=torch.int32), persistent=False)

    @property
    def gene(self) -> int:
        """The deployed one, which plays unless another is asked for."""
        return self._gene

    @gene.setter
    def gene(self, gene: int) -> None:
        self._gene = gene
        self._gene_on_the_device.fill_(gene)  # a graph would bake in the number

    def encode(self, inputs: Mapping[str, Tensor]) -> Tensor:
        obs = super().encode(inputs)
        variant = inputs.get("variant")
        if variant is None:
            genes = self.genes[self.gene].expand(obs.shape[0], -1)
        else:
            genes = self._genes_of(variant.where(variant >= 0, self._gene_on_the_device))
        return torch.cat([obs, genes], dim=1)

    def _genes_of(self, variant: Tensor) -> Tensor:
        if variant.is_cpu or not (torch.is_grad_enabled() and self.genes.requires_grad):
            return nn.functional.embedding(variant, self.genes)
        # On a GPU, a product's gradient is sure to be summed in the same order each time.
        is_chosen = variant.unsqueeze(1) == torch.arange(len(self.genes), device=variant.device)
        return is_chosen.to(self.genes.dtype) @ self.genes

    def snapshot(self, copy: Copy = as_array) -> State:
        return super().snapshot(copy) | {"genome": list(self.genome), "gene": self.gene}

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
