"""Which number types a device has hardware for."""

import torch

from scrimmage.devices import cuda


def has_bf16(device_type: str) -> bool:
    """Without hardware for it, bfloat16 would be many times slower than float32."""
    if device_type == cuda.DEVICE.type:
        return bool(cuda.module().is_bf16_supported(including_emulation=False))
    return device_type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def widest_float(device: torch.device) -> torch.dtype:
    """Apple's GPU has no float64."""
    return torch.float32 if device.type == "mps" else torch.float64
