"""Launches kernels on memory that numpy or torch owns. Warp itself allocates nothing."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from scrimmage.rocket_league.arrays import AnyArray, device_of
from scrimmage.rocket_league.physics.warp_library import THREADS_IN_A_BLOCK, load_kernels, load_warp

Buffer = tuple[int, tuple[int, ...]]  # a contiguous array's address and shape


def dtype_of(struct: Any) -> np.dtype[np.void]:
    """The layout of one of Warp's structs."""
    layout: np.dtype[np.void] = np.dtype(struct.numpy_dtype())
    return layout


def run_kernel(kernel: Any, threads: int, reads: Sequence[AnyArray], writes: Sequence[AnyArray]) -> None:
    """The kernel's parameters are `reads` and then `writes`. All arrays must be contiguous."""
    if device_of(writes[0]) is None:
        launch(kernel, threads, tuple((array.ctypes.data, array.shape) for array in (*reads, *writes)), "cpu")
    else:
        from scrimmage.rocket_league.physics.torch_launching import run_on_tensors

        run_on_tensors(kernel, threads, reads, writes)


def launch(kernel: Any, threads: int, buffers: tuple[Buffer, ...], device: str, stream: int | None = None) -> None:
    """Every launch goes through here. On a GPU it only queues the kernel on this stream, so a graph can hold it."""
    _command(kernel, threads, buffers, device).launch(None if stream is None else _stream(device, stream))


@cache
def for_cuda(kernel: Any) -> Any:
    """The same kernel, with CUDA's quick divisions and roots, which save a quarter of its time.

    They differ in the last bits, and keep NaN. On a CPU, the same option would let the compiler assume there is no NaN.
    """
    warp = load_warp()
    module = f"{kernel.module.name}.cuda"
    # Warp's default is PTX, which the driver compiles once more, into a cache that a container does not keep.
    warp.set_module_options({"enable_backward": False, "fast_math": True, "cuda_output": "cubin"}, module)
    return warp.kernel(kernel.func, module=module)


@lru_cache(maxsize=256)
def _command(kernel: Any, threads: int, buffers: tuple[Buffer, ...], device: str) -> Any:
    """A recorded launch. It holds only addresses, so it is valid for whichever arrays are at them now."""
    if device != "cpu":
        kernel = for_cuda(kernel)
    load_kernels(kernel.module.name, device)
    kinds = [parameter.type for parameter in kernel.adj.args]
    arrays = [_array(buffer, kind.dtype, kind.ndim, device) for buffer, kind in zip(buffers, kinds, strict=True)]
    return load_warp().launch(kernel, threads, arrays, device=device, block_dim=THREADS_IN_A_BLOCK, record_cmd=True)


@lru_cache(maxsize=4096)
def _array(buffer: Buffer, dtype: Any, axes: int, device: str) -> Any:
    """A Warp array over this buffer. Axes beyond `axes` are the fields of a struct."""
    address, shape = buffer
    return load_warp().array(ptr=address, dtype=dtype, shape=shape[:axes], device=device)


@cache
def _stream(device: str, handle: int) -> Any:
    """Cached, since Warp makes an event for each of these objects. It neither waits for the stream nor destroys it."""
    return load_warp().Stream(device, cuda_stream=handle or None)
