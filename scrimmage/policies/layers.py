"""The MLP, and the linear layer that it is made of."""

import math
from collections.abc import Sequence
from itertools import islice, zip_longest

import torch
from torch import Tensor, nn

from scrimmage.policies.config import Activation
from scrimmage.policies.kernels import Fused, linear

_ACTIVATIONS: dict[Activation, type[nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
}
_FUSED: dict[type, Fused] = {nn.ReLU: "relu", nn.Tanh: "tanh"}


class Linear(nn.Linear):
    """`nn.Linear` with orthogonal initial weights, and a faster kernel for large batches on a CPU."""

    def __init__(self, inputs: int, outputs: int, gain: float) -> None:
        super().__init__(inputs, outputs)
        nn.init.orthogonal_(self.weight, gain)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class MLP(nn.Sequential):
    """`nn.Sequential`, but a `Linear` and its ReLU or tanh are one kernel, unless a hook is registered on either."""

    def forward(self, input: Tensor) -> Tensor:
        layers = zip_longest(self, islice(self, 1, None))
        for layer, following in layers:
            if type(layer) is Linear and type(following) in _FUSED and not (_has_hook(layer) or _has_hook(following)):
                input = linear(input, layer.weight, layer.bias, _FUSED[type(following)])
                next(layers)
            else:
                input = layer(input)
        return input


def _has_hook(module: nn.Module) -> bool:
    return any((module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks))


class Film(nn.Module):
    """Takes rows that end in a gene e. Runs `first` on the rest, and returns h * (1 + G e) + B e."""

    def __init__(self, first: nn.Module, width: int, gene_size: int) -> None:
        super().__init__()
        self.first, self._gene_size = first, gene_size
        self.modulation = nn.Parameter(torch.zeros(gene_size, 2 * width))

    def forward(self, rows: Tensor) -> Tensor:
        obs, gene = rows.tensor_split([rows.shape[1] - self._gene_size], dim=1)
        gain, shift = (gene @ self.modulation).chunk(2, dim=1)
        return torch.addcmul(shift, self.first(obs.contiguous()), 1 + gain)


def hidden_layers(inputs: int, widths: Sequence[int], activation: Activation, layer_norm: bool) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for width in widths:
        layers.append(Linear(inputs, width, gain=math.sqrt(2)))
        if layer_norm:
            layers.append(nn.LayerNorm(width))
        layers.append(nn.ReLU(inplace=True) if activation == "relu" else _ACTIVATIONS[activation]())
        inputs = width
    return layers
