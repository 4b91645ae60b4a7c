"""Blocks inside which torch's global settings are as Scrimmage needs them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch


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


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Inside this block, torch's draws on the CPU and on the device follow from the seed."""
    gpus = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(gpus, device_type=device.type if gpus else "cuda"):
        torch.default_generator.manual_seed(seed)
        seed_device(seed, device)
        yield


def seed_device(seed: int, device: torch.device) -> None:
    """The device's next draws follow from the seed."""
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def tf32_products(is_wanted: bool) -> Iterator[None]:
    """Inside this block, a card may round the factors of float32 products to TF32, for its tensor cores."""
    matmul = torch.backends.cuda.matmul
    outer = None
    with suppress(RuntimeError):  # the user's script has chosen through torch's newer `fp32_precision`, which stands
        outer = matmul.allow_tf32
    if outer is None or outer == is_wanted:
        yield
        return
    matmul.allow_tf32 = is_wanted
    try:
        yield
    finally:
        matmul.allow_tf32 = outer


@contextmanager
def repeatable_convolutions() -> Iterator[None]:
    """Inside this block, cuDNN uses only kernels that give the same bits each time."""
    outer = torch.backends.cudnn.deterministic
    torch.backends.cudnn.deterministic = True
    try:
        yield
    finally:
        torch.backends.cudnn.deterministic = outer


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """Inside this block, torch computes on this many threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
