"""`launching.Arrays` for tensors. Only this part of the physics imports torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scrimmage.core.state import Array
from scrimmage.rocket_league.physics import launching

_kernels: dict[str, Any] = {}  # by name, since an operation of torch's takes only plain values


class TorchArrays:
    def __init__(self, device: torch.device | str) -> None:
        self._device = torch.device(device)

    def zeros(self, shape: tuple[int, ...], dtype: str) -> Any:
        with torch.inference_mode(False):  # or nothing outside that mode could write to it
            return torch.zeros(shape, dtype=getattr(torch, dtype), device=self._device)

    def convert(self, array: Any, dtype: str) -> Any:
        if not isinstance(array, Tensor):
            array = torch.from_numpy(np.array(array, dtype, order="C"))
        return array.to(self._device, getattr(torch, dtype)).contiguous()

    def view(self, array: Any, dtype: str) -> Any:
        return array.view(getattr(torch, dtype))

    def copy(self, array: Any) -> Any:
        return array.clone(memory_format=torch.contiguous_format)

    def to_numpy(self, array: Any) -> Array:
        return np.asarray(array.cpu().numpy())

    def launch(self, kernel: Any, threads: int, reads: Sequence[Any], writes: Sequence[Any]) -> None:
        _kernels[kernel.key] = kernel
        _launch(kernel.key, threads, list(reads), list(writes))


@torch.library.custom_op("scrimmage::launch", mutates_args=["writes"])
def _launch(kernel: str, threads: int, reads: list[Tensor], writes: list[Tensor]) -> None:
    """As an operation of torch's, a launch is seen by whatever watches those."""
    device = writes[0].device
    stream = torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else None
    memories = tuple((tensor.data_ptr(), tuple(tensor.shape)) for tensor in (*reads, *writes))
    launching.launch(_kernels[kernel], threads, memories, str(device), stream)
