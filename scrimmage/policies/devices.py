"""Where the networks run, and under which of torch's settings."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array
from scrimmage.policies.config import Device


def choose_device(name: Device, *, bf16: bool = False) -> torch.device:
    """The device that the config names, or for "auto" the best that there is."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    best = next(kind for kind, is_there in available.items() if is_there)
    chosen = best if name == "auto" else name
    if not available[chosen]:
        raise UserError(
            f'device = "{name}", but torch {torch.__version__} finds no such device. '
            'Install a build of torch for your GPU, or set device = "auto".'
        )
    if bf16 and not (chosen == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)):
        raise UserError(f"bf16 needs a CUDA device that supports it, and this run is on {chosen}. Set bf16 = false.")
    return torch.device(chosen)


def upload(array: Array, device: torch.device) -> torch.Tensor:
    """The array as a tensor on the device. On the CPU, the two share their memory."""
    # Only CUDA is sure to have read the array by the time that a non-blocking copy returns.
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


@contextmanager
def with_gradients() -> Iterator[None]:
    """A game or a script in this process may have turned them off. It gets its own setting back."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Gradients, and float32 as the default type. That type is the whole process's, so use this in one thread only."""
    outer_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with with_gradients():
            yield
    finally:
        torch.set_default_dtype(outer_dtype)
