"""Registers a kernel launch as a torch operation, so that code that traces torch's operations sees it.

Only this part of the physics imports torch.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from scrimmage.rocket_league.physics import launching

_kernels: dict[str, Any] = {}  # by name, since an operation of torch's takes only plain values


def run_on_tensors(kernel: Any, threads: int, reads: Sequence[Tensor], writes: Sequence[Tensor]) -> None:
    _kernels[kernel.key] = kernel
    torch.ops.scrimmage.launch(kernel.key, threads, list(reads), list(writes))


def _launch(kernel: str, threads: int, reads: list[Tensor], writes: list[Tensor]) -> None:
    device = writes[0].device
    buffers = tuple((tensor.data_ptr(), tuple(tensor.shape)) for tensor in (*reads, *writes))
    if device.type != "cuda":
        launching.launch(_kernels[kernel], threads, buffers, str(device))
        return
    with torch.cuda.device(device):  # Warp makes this GPU the thread's current one, and does not restore it
        launching.launch(_kernels[kernel], threads, buffers, str(device), torch.cuda.current_stream().cuda_stream)


# `torch.library.custom_op` would import torch's compiler at the first launch, which takes seconds.
torch.library.define("scrimmage::launch", "(str kernel, int threads, Tensor[] reads, Tensor(a!)[] writes) -> ()")
torch.library.impl("scrimmage::launch", "default", _launch)
