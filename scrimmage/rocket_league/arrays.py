"""Array helpers that work on numpy and on torch, beyond the array API. A device of None means numpy.

Some of array-api-compat's functions are too slow for a step. On torch, `xp.maximum(x, 0)` uploads its 0, and `xp.sign`
indexes by a mask. On numpy, `xp.clip` is slow. Use `x.clip(min=0)`, and the functions here.
"""

from collections.abc import Hashable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import array_api_compat.numpy
import numpy as np

from scrimmage.core.state import Array

AnyArray: TypeAlias = Any  # a numpy array or a tensor
Device: TypeAlias = Any  # None or a torch.device


@cache
def namespace(device: Device) -> Any:
    """The array API namespace for this device. None does not load torch."""
    return array_api_compat.numpy if device is None else import_module("array_api_compat.torch")


def _torch() -> Any:
    import torch

    return torch


def device_of(array: AnyArray) -> Device:
    return None if isinstance(array, (np.ndarray, np.generic)) else array.device


def namespace_of(array: AnyArray) -> Any:
    return namespace(device_of(array))


def zeros(shape: int | Sequence[int], dtype: str, device: Device) -> AnyArray:
    """An array of zeros that stays writable in and out of torch's inference mode."""
    if device is None:
        return np.zeros(shape, dtype)
    torch = _torch()
    with torch.inference_mode(False):
        return torch.zeros(shape, dtype=getattr(torch, dtype), device=device)


def to_device(array: AnyArray, device: Device) -> AnyArray:
    """Upload a copy of a numpy array. A tensor is assumed to be on the device already."""
    if device is None or device_of(array) is not None:
        return array
    torch = _torch()
    with torch.inference_mode(False):
        return torch.from_numpy(np.array(array, order="C")).to(device)


def to_host(array: AnyArray) -> Array:
    """As a numpy array, which may share its memory."""
    on_host: Array = array if device_of(array) is None else array.cpu().numpy()
    return on_host


def to_host_together(tensors: Sequence[AnyArray]) -> list[Array]:
    """`to_host` for several tensors, in one transfer."""
    from scrimmage.devices.transfers import download_together

    return [tensor.numpy() for tensor in download_together([tensor.contiguous() for tensor in tensors])]


def wait_for(device: Device) -> None:
    """Wait until the GPU has finished this thread's work."""
    if device is not None and device.type == "cuda":
        _torch().cuda.current_stream(device).synchronize()


def copy(array: AnyArray) -> AnyArray:
    """A contiguous copy."""
    if device_of(array) is None:
        return array.copy()
    return array.clone(memory_format=_torch().contiguous_format)


def floats(array: AnyArray) -> AnyArray:
    """As float32. It is copied only if it has to be."""
    return array.astype(np.float32, copy=False) if device_of(array) is None else array.float()


def write_where(target: AnyArray, mask: AnyArray, values: AnyArray | float) -> None:
    """Write `values` in place, where `mask` is true. The mask covers the first axes, and `values` are broadcast."""
    if isinstance(target, np.ndarray):
        count = np.count_nonzero(mask)
        if count == mask.size:
            target[...] = values
        elif count and isinstance(values, int | float):
            target[mask] = values  # indexing is several times as fast as a masked copy
        elif count and isinstance(values, np.ndarray) and values.shape == target.shape:
            target[mask] = values[mask]
        elif count:
            np.copyto(target, values, "unsafe", where=_padded(mask, target.ndim))
    elif isinstance(values, int | float):
        target.masked_fill_(_padded(mask, target.ndim), values)
    else:
        _torch().where(_padded(mask, target.ndim), values.to(target.dtype), target, out=target)


def fill(array: AnyArray, value: float) -> None:
    """`array[...] = value` would make a tensor of the value on the host."""
    if isinstance(array, np.ndarray):
        array.fill(value)
    else:
        array.fill_(value)


def may_be_any(mask: AnyArray) -> bool:
    """False if work under this mask can be skipped. Always true for a tensor, since reading it waits for the GPU."""
    return not isinstance(mask, np.ndarray) or np.count_nonzero(mask) > 0


def may_be_false(mask: AnyArray) -> bool:
    """`may_be_any(~mask)`, without making the inverse."""
    return not isinstance(mask, np.ndarray) or np.count_nonzero(mask) < mask.size


def rows_of(mask: Array) -> list[int]:
    """The indexes at which a one-dimensional numpy mask is true."""
    rows: list[int] = mask.nonzero()[0].tolist()
    return rows


def _padded(mask: AnyArray, axes: int) -> AnyArray:
    return mask.reshape(*mask.shape, *[1] * (axes - mask.ndim))


def sign(array: AnyArray) -> AnyArray:
    return np.sign(array) if device_of(array) is None else array.sign()


def take(array: AnyArray, indexes: AnyArray, axis: int) -> AnyArray:
    """`indexes` may have any shape, which takes the place of this axis."""
    if device_of(array) is None:
        return array.take(indexes, axis)
    return array[(*[slice(None)] * (axis % array.ndim), indexes)]


def take_each(array: AnyArray, indexes: AnyArray, axis: int) -> AnyArray:
    """As `take`, but the axes before `axis` are the first of `indexes` too. So each row has its own indexes."""
    device = device_of(array)
    rows = array.reshape(-1, *array.shape[axis + 1 :])
    first_rows = namespace(device).arange(0, len(rows), array.shape[axis], device=device)
    return take(rows, _padded(first_rows.reshape(array.shape[:axis]), indexes.ndim) + indexes, axis=0)


def write_counts(arrays: Sequence[AnyArray]) -> list[int | None]:
    """How often each tensor or a view of it has been written to, or None if torch does not count."""
    return [None if tensor.is_inference() else tensor._version for tensor in arrays]


class Constants:
    """Numbers that are uploaded once to each device. They are kept, since a CUDA graph holds their addresses."""

    def __init__(self) -> None:
        self.uploaded: dict[Hashable, AnyArray] = {}

    def on(self, device: Device, values: Any) -> AnyArray:
        """`values` are a numpy array, a number or nested lists. Floats become float32."""
        array = np.asarray(values)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        if device is None:
            return array
        key = (device, array.dtype, array.shape, array.tobytes())
        if key not in self.uploaded:
            self.uploaded[key] = to_device(array, device)
        return self.uploaded[key]
