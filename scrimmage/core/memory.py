"""How much memory this process may have, and what to say when that or a GPU's runs out."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Only the first has an exception class of its own.
_GPU_IS_FULL = ("CUDA out of memory", "CUDA error: out of memory", "_STATUS_ALLOC_FAILED", "MPS backend out of memory")


def memory_limit() -> int:
    """In bytes: the machine's memory, or less if a container or `ulimit` says so."""
    limits = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA):
            limits.append(psutil.Process().rlimit(kind)[0])
        for file in _CONTAINER_LIMITS:
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                limits.append(int(Path(file).read_text()))
    return min(limit for limit in limits if limit > 0)


def is_out_of_memory(error: BaseException) -> bool:
    """torch has no class of its own for this on the CPU."""
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error))


def out_of_memory(fix: str) -> str:
    """The message for that error."""
    return f"Out of memory, of which the limit here is {memory_limit() / 1e9:,.1f} GB. {fix}"


def is_out_of_gpu_memory(error: BaseException | None) -> bool:
    """Whether torch, CUDA or one of CUDA's libraries has found the GPU's memory full."""
    return isinstance(error, RuntimeError) and any(words in str(error) for words in _GPU_IS_FULL)
