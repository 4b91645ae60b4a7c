"""CUDA, by one name. All code for NVIDIA cards goes through it, so that the tests can put a stand-in in its place."""

from typing import Any

import torch

DEVICE = torch.device("cuda")


def module() -> Any:
    """`torch.cuda`."""
    return torch.get_device_module(DEVICE)


def is_cuda(device: torch.device) -> bool:
    return device.type == DEVICE.type
