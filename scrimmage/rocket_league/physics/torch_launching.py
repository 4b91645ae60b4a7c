"""A launch as an operation of torch's, so that whatever traces those sees it.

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
    _launch(kernel.key, threads, list(reads), list(writes))


@torch.library.custom_op("scrimmage::launch", mutates_args=["writes"])
def _launch(kernel: str, threads: int, reads: list[Tensor], writes: list[Tensor]) -> None:
    device = writes[0].device
    stream = torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else None
    memories = tuple((tensor.data_ptr(), tuple(tensor.shape)) for tensor in (*reads, *writes))
    launching.launch(_kernels[kernel], threads, memories, str(device), stream)
