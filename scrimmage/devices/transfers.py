"""Moving data to a device and back. docs/performance.md says how often that may happen."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from scrimmage.core.state import Array, PendingArray
from scrimmage.devices import cuda

Copy = Callable[[Tensor], Any]  # how a state copies a tensor: `as_array` to save it, `Tensor.clone` on its device


def as_array(tensor: Tensor) -> Array:
    """A copy on the CPU."""
    return tensor.to("cpu", copy=True).numpy()


def upload(array: Array, device: torch.device) -> Tensor:
    """The array as a tensor on the device, with no wait for the work under way. On the CPU, the two share memory."""
    # Only CUDA is sure to have read the array by the time that a non-blocking copy returns.
    return torch.from_numpy(array).to(device, non_blocking=cuda.is_cuda(device))


def upload_together(arrays: Sequence[Array], device: torch.device) -> list[Tensor]:
    """Small arrays in one transfer, since each transfer costs more than their bytes do."""
    if device.type == "cpu" or len(arrays) == 1:
        return [upload(array, device) for array in arrays]
    # The widest types go first, so that each array begins at a multiple of its own width.
    order = sorted(range(len(arrays)), key=lambda place: -arrays[place].itemsize)
    packed = upload(np.concatenate([arrays[place].ravel().view(np.uint8) for place in order]), device)
    pieces = dict(zip(order, packed.split([arrays[place].nbytes for place in order]), strict=True))
    return [pieces[place].view(torch.from_numpy(array).dtype).view(array.shape) for place, array in enumerate(arrays)]


def download_together(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Tensors of one device, on the CPU after one transfer and one wait."""
    if len(tensors) == 1 or tensors[0].is_cpu:
        return [tensor.cpu() for tensor in tensors]
    packed = torch.cat([tensor.reshape(-1).view(torch.uint8) for tensor in tensors]).cpu()
    pieces = packed.split([tensor.numel() * tensor.element_size() for tensor in tensors])
    return [piece.clone().view(like.dtype).view(like.shape) for piece, like in zip(pieces, tensors, strict=True)]


def download_tables(tables: Sequence[Mapping[Any, Tensor]]) -> list[dict[Any, Array]]:
    """`download_together` for tensors by name, as arrays. On the CPU, they share the tensors' memory."""
    downloaded = iter(download_together([tensor for table in tables for tensor in table.values()]))
    return [{name: next(downloaded).numpy() for name in table} for table in tables]


class _Download(PendingArray):
    def __init__(self, tensor: Tensor, stream: Any) -> None:
        self._tensor = tensor
        self._stream = stream

    def fetch(self) -> Array:
        with cuda.module().stream(self._stream):
            return self._tensor.cpu().numpy()


def download_later(state: Any) -> Any:
    """The state with no tensors in it, ready to be saved. Its tensors must never be written to again.

    The saving thread downloads them beside the GPU's work, so that a save does not hold the training up.
    """
    stream = None

    def leaf_for(tensor: Tensor) -> Array | PendingArray:
        nonlocal stream
        if not cuda.is_cuda(tensor.device):
            return tensor.detach().cpu().numpy()
        if stream is None:
            stream = cuda.module().Stream()
            stream.wait_stream(cuda.module().current_stream())  # for the work that makes the tensors
        return _Download(tensor.detach(), stream)

    return tree_map_only(Tensor, leaf_for, state)


class Constant:
    """A tensor that is no part of a module, and so does not move with it. It is uploaded once for each device."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self._copies: dict[torch.device, Tensor] = {}

    def beside(self, other: Tensor) -> Tensor:
        """Its copy on the other tensor's device."""
        if other.is_cpu:
            return self._tensor
        if other.device not in self._copies:
            with torch.inference_mode(False):  # learning may use what acting has uploaded
                self._copies[other.device] = self._tensor.to(other.device)
        return self._copies[other.device]
