"""A linear layer's arithmetic, with faster kernels for large batches on a CPU."""

import os
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


def is_intel(cpuinfo: Path = Path("/proc/cpuinfo")) -> bool:
    """Whether Intel made this machine's processor. False where the system does not say."""
    description = os.environ.get("PROCESSOR_IDENTIFIER", "")  # set by Windows
    with suppress(OSError), cpuinfo.open(errors="replace") as file:
        description = file.read(200)
    return "GenuineIntel" in description


_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
HAS_ONEDNN = _IS_X86 and hasattr(torch.ops.mkldnn, "_linear_pointwise")
# torch sends float32 products to MKL. That is faster, except on AMD's processors with AVX-512, which it leaves idle.
# The processor decides, and not a timing, so that a resumed run rounds as it did before.
_USES_ONEDNN = HAS_ONEDNN and not is_intel() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_ONEDNN_MIN_PRODUCTS = 1_000_000  # below this, its cost per call outweighs the gain


def linear(inputs: Tensor, weight: Tensor, bias: Tensor, *, tanh: bool = False) -> Tensor:
    """inputs @ weight.T + bias, or its tanh, from [..., inputs] to [..., outputs], by the fastest kernel."""
    is_large = _USES_ONEDNN and inputs.ndim == 2 and inputs.shape[0] * weight.numel() >= _ONEDNN_MIN_PRODUCTS
    if is_large and inputs.is_cpu and not torch.is_autocast_enabled("cpu"):  # torch uses oneDNN for bf16 anyway
        kernel = _OneDnnLinear.apply if torch.is_grad_enabled() else _onednn_linear
        return kernel(inputs, weight, bias, tanh)
    outputs = torch.nn.functional.linear(inputs, weight, bias)
    return outputs.tanh_() if tanh else outputs


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, tanh: bool = False) -> Tensor:
    """`linear` by oneDNN. It records no gradient."""
    activation = "tanh" if tanh else "none"
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, activation, [], "")
    return outputs


def _transposed(matrix: Tensor) -> Tensor:
    """`matrix.t().contiguous()` in a third of the time: shuffling a pixel's channels is a vectorised transposition."""
    rows, columns = matrix.shape
    pixel = matrix.reshape(1, 1, 1, -1).permute(0, 3, 1, 2)  # an image of one pixel, with its channels last in memory
    return torch.channel_shuffle(pixel, rows).reshape(columns, rows)


class _OneDnnLinear(torch.autograd.Function):
    """`_onednn_linear` with a backward pass, whose products use the same kernel."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, tanh: bool) -> Tensor:
        outputs = _onednn_linear(inputs, weight, bias, tanh)
        ctx.save_for_backward(inputs, weight, outputs if tanh else None)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        inputs, weight, tanh_outputs = ctx.saved_tensors
        (grad,) = grads
        if tanh_outputs is not None:
            grad = torch.ops.aten.tanh_backward.default(grad, tanh_outputs)

        # input_grad = grad @ weight
        input_grad = None
        if ctx.needs_input_grad[0]:
            input_grad = _onednn_linear(grad, weight.t())

        # weight_grad = grad.T @ inputs. The kernel's first argument must be copied into C order, so the narrower
        # of the two goes there.
        if inputs.shape[1] < grad.shape[1]:
            weight_grad = _transposed(_onednn_linear(_transposed(inputs), grad.t()))
        else:
            weight_grad = _onednn_linear(_transposed(grad), inputs.t())

        bias_grad = grad.sum(0)
        return input_grad, weight_grad, bias_grad, None
