"""A linear layer's arithmetic, with faster kernels for large batches on a CPU."""

import os
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor


def is_intel(cpuinfo: Path = Path("/proc/cpuinfo")) -> bool:
    description = os.environ.get("PROCESSOR_IDENTIFIER", "")  # set by Windows
    with suppress(OSError), cpuinfo.open(errors="replace") as file:
        description = file.read(200)
    return "GenuineIntel" in description


HAS_ONEDNN = platform.machine().lower() in ("x86_64", "amd64") and hasattr(torch.ops.mkldnn, "_linear_pointwise")
# torch sends float32 products to MKL, which is the faster on Intel processors, but can run AMD's at half their speed.
# The maker decides, and not a timing, so that a resumed run rounds as it did before.
_USES_ONEDNN = HAS_ONEDNN and not is_intel()
_ONEDNN_MIN_PRODUCTS = 1_000_000  # below this, its cost per call outweighs the gain

Fused = Literal["none", "relu", "tanh"]  # the activations whose slope follows from their output


def linear(inputs: Tensor, weight: Tensor, bias: Tensor, activation: Fused = "none") -> Tensor:
    """activation(inputs @ weight.T + bias). oneDNN's ReLU makes 0 of a NaN, which still shows in the gradient."""
    is_large = inputs.ndim == 2 and inputs.shape[0] * weight.numel() >= _ONEDNN_MIN_PRODUCTS
    if not (is_large and _USES_ONEDNN and inputs.is_cpu):
        outputs = torch.nn.functional.linear(inputs, weight, bias)
        return outputs.relu_() if activation == "relu" else outputs.tanh_() if activation == "tanh" else outputs
    kernel = _OneDnnLinear.apply if torch.is_grad_enabled() else _onednn_linear
    return kernel(inputs, weight, bias, activation)


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, activation: Fused = "none") -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, activation, [], "")
    return outputs


def _transposed(matrix: Tensor) -> Tensor:
    """`matrix.t().contiguous()` in a third of the time: shuffling a pixel's channels is a vectorised transposition."""
    rows, columns = matrix.shape
    pixel = matrix.reshape(1, 1, 1, -1).permute(0, 3, 1, 2)
    return torch.channel_shuffle(pixel, rows).reshape(columns, rows)


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, activation: Fused) -> Tensor:
        outputs = _onednn_linear(inputs, weight, bias, activation)
        ctx.activation = activation
        ctx.save_for_backward(inputs, weight, None if activation == "none" else outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        (inputs, weight, outputs), (grad,) = ctx.saved_tensors, grads
        if ctx.activation == "relu":
            grad = torch.ops.aten.threshold_backward.default(grad, outputs, 0)
        elif ctx.activation == "tanh":
            grad = torch.ops.aten.tanh_backward.default(grad, outputs)
        input_grad = _onednn_linear(grad, weight.t()) if ctx.needs_input_grad[0] else None
        # The kernel wants its first argument in C order, so the narrower one goes there.
        if inputs.shape[1] < grad.shape[1]:
            weight_grad = _transposed(_onednn_linear(_transposed(inputs), grad.t()))
        else:
            weight_grad = _onednn_linear(_transposed(grad), inputs.t())
        return input_grad, weight_grad, grad.sum(0), None
