"""The MLP, and the linear layer that it is made of."""

import math
import platform
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from scrimmage.policies.config import Activation

_ACTIVATIONS: dict[Activation, type[nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
}

# torch sends float32 products to MKL, which runs AMD processors at half their speed; oneDNN does not.
_HAS_ONEDNN = platform.machine().lower() in ("x86_64", "amd64") and hasattr(torch.ops.mkldnn, "_linear_pointwise")
_ONEDNN_MIN_PRODUCTS = 1_000_000  # below this, its cost per call outweighs the gain


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")
    return outputs


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        (inputs, weight), (grad,) = ctx.saved_tensors, grads
        input_grad = _onednn_linear(grad, weight.t()) if ctx.needs_input_grad[0] else None
        # The kernel has to copy its first argument into C order, so that is the narrower one.
        if inputs.shape[1] < grad.shape[1]:
            return input_grad, _onednn_linear(inputs.t(), grad.t()).t(), grad.sum(0)
        return input_grad, _onednn_linear(grad.t(), inputs.t()), grad.sum(0)


class Linear(nn.Linear):
    """`nn.Linear` with orthogonal initial weights, and a faster kernel for large batches on a CPU."""

    def __init__(self, inputs: int, outputs: int, gain: float) -> None:
        super().__init__(inputs, outputs)
        nn.init.orthogonal_(self.weight, gain)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        is_large = input.numel() * self.out_features >= _ONEDNN_MIN_PRODUCTS
        if not (is_large and _HAS_ONEDNN and input.is_cpu):
            return nn.functional.linear(input, self.weight, self.bias)
        kernel = _OneDnnLinear.apply if torch.is_grad_enabled() else _onednn_linear
        return kernel(input, self.weight, self.bias)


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
