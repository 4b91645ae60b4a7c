"""The MLP, and the linear layer that it is made of."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from scrimmage.policies.config import Activation
from scrimmage.policies.kernels import linear

_ACTIVATIONS: dict[Activation, type[nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "sigmoid": nn.Sigmoid,
}


class Linear(nn.Linear):
    """`nn.Linear` with orthogonal initial weights, and a faster kernel for large batches on a CPU."""

    def __init__(self, inputs: int, outputs: int, gain: float) -> None:
        super().__init__(inputs, outputs)
        nn.init.orthogonal_(self.weight, gain)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class OutputLinear(Linear):
    """A last layer. It stays in float32 under bf16, whose three digits are too few for a value or a logit."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_autocast_enabled(input.device.type):
            return linear(input, self.weight, self.bias)
        with torch.autocast(input.device.type, enabled=False):
            return linear(input.float(), self.weight, self.bias)


class MLP(nn.Sequential):
    """`nn.Sequential`, but a `Linear` and the tanh after it are one kernel, since torch's tanh is slow on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        layers = list(self)
        while layers:
            layer = layers.pop(0)
            has_tanh = layers and type(layers[0]) is nn.Tanh
            # The one kernel would run no hooks.
            if has_tanh and type(layer) is Linear and not (has_hook(layer) or has_hook(layers[0])):
                input = linear(input, layer.weight, layer.bias, tanh=True)
                del layers[0]
            else:
                input = layer(input)
        return input


def has_hook(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    )


class Film(nn.Module):
    """Feature-wise linear modulation: a gene e scales and shifts the outputs h of the `first` layer.

    It takes [rows, observation + gene_size], whose rows end in the gene, and returns h * (1 + G e) + B e,
    [rows, width]. G and B begin at 0, so that at first the gene changes nothing.
    """

    def __init__(self, first: nn.Module, width: int, gene_size: int) -> None:
        super().__init__()
        self.first = first
        self._gene_size = gene_size
        self.modulation = nn.Parameter(torch.zeros(gene_size, 2 * width))  # G and B, side by side

    def forward(self, rows: Tensor) -> Tensor:
        obs_size = rows.shape[1] - self._gene_size
        obs, gene = rows.tensor_split([obs_size], dim=1)
        gain, shift = (gene @ self.modulation).chunk(2, dim=1)
        hidden = self.first(obs.contiguous())
        return torch.addcmul(shift, hidden, 1 + gain)


def hidden_layers(inputs: int, widths: Sequence[int], activation: Activation, layer_norm: bool) -> list[nn.Module]:
    """The modules of an MLP's body: for each width a `Linear`, perhaps a `LayerNorm`, and the activation."""
    layers: list[nn.Module] = []
    for width in widths:
        layers.append(Linear(inputs, width, gain=math.sqrt(2)))
        if layer_norm:
            layers.append(nn.LayerNorm(width))
        layers.append(activation_layer(activation))
        inputs = width
    return layers


def activation_layer(activation: Activation) -> nn.Module:
    return nn.ReLU(inplace=True) if activation == "relu" else _ACTIVATIONS[activation]()
