"""Which devices have hardware for bfloat16. On any other, it would be many times slower than float32."""

import torch

from scrimmage.devices import cuda


def has_bf16(device_type: str) -> bool:
    if device_type == cuda.DEVICE.type:
        return bool(cuda.module().is_bf16_supported(including_emulation=False))
    return device_type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
