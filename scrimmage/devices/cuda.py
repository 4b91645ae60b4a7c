"""The CUDA device and `torch.cuda`. All code for NVIDIA cards uses these, so that the tests can swap in a stand-in."""

from typing import Any

import torch

DEVICE = torch.device("cuda")


def module() -> Any:
    """`torch.cuda`."""
    return torch.get_device_module(DEVICE)


def is_cuda(device: torch.device) -> bool:
    return device.type == DEVICE.type
