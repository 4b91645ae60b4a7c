"""Where the networks run."""

import torch

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array
from scrimmage.policies.config import Device


def choose_device(name: Device, *, bf16: bool = False) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    chosen = next(kind for kind, present in available.items() if present) if name == "auto" else name
    if not available[chosen]:
        raise UserError(
            f'device = "{name}", but torch {torch.__version__} finds no such device. '
            'Install a build of torch for your GPU, or set device = "auto".'
        )
    if bf16 and not (chosen == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)):
        raise UserError(f"bf16 needs a CUDA device that supports it, and this run is on {chosen}. Set bf16 = false.")
    return torch.device(chosen)


def upload(array: Array, device: torch.device) -> torch.Tensor:
    """Only CUDA is sure to have read the array by the time that a non-blocking copy returns."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")
