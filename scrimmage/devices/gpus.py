"""Which GPU torch can use here, and if there is none, why not."""

import os
import platform
import sys
import warnings
from typing import NamedTuple

import torch

from scrimmage.core.commands import python_command
from scrimmage.core.nvidia import Card, find_card
from scrimmage.devices import cuda


class Gpu(NamedTuple):
    """A GPU that torch can use."""

    device: torch.device
    name: str


class NoGpu(NamedTuple):
    """Why torch can use no GPU."""

    cause: str  # a clause
    fix: str = ""  # a sentence, if there is a card that could be put to work


def find_gpu() -> Gpu | NoGpu:
    """An NVIDIA card, or else Apple's GPU."""
    return find_mps() if sys.platform == "darwin" else find_cuda()


def find_mps() -> Gpu | NoGpu:
    """The GPU of a Mac with Apple's own processor."""
    if torch.backends.mps.is_available():
        return Gpu(torch.device("mps"), f"Apple's GPU, {platform.machine()}")
    return NoGpu("torch finds no GPU of Apple's")


def find_cuda() -> Gpu | NoGpu:
    """The first NVIDIA card that torch can run a kernel on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch's own words on an old driver or card; ours have the fix too
        if not cuda.module().is_available():
            return _why_torch_sees_no_card()
        try:
            torch.ones(1, device=cuda.DEVICE).item()  # a build may see a card, and have no kernels for it
        except RuntimeError as error:
            return _why_the_card_fails(error)
    memory = cuda.module().get_device_properties(cuda.DEVICE).total_memory
    return Gpu(cuda.DEVICE, f"{cuda.module().get_device_name(cuda.DEVICE)}, {memory / 2**30:.0f} GiB")


def _why_torch_sees_no_card() -> NoGpu:
    card = find_card()
    if card is None:
        return NoGpu("no NVIDIA card with a working driver was found")
    if card.is_too_old:
        return NoGpu(f"the {card.name} is too old for torch")
    if torch.version.cuda is None:
        return NoGpu(f"torch {torch.__version__} is a build for the CPU only", _how_to_install_for(card))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible not in (None, "0"):
        return NoGpu(f"CUDA_VISIBLE_DEVICES={visible} hides the {card.name}")
    return NoGpu(f"torch {torch.__version__} does not work with driver {card.driver}", _how_to_install_for(card))


def _why_the_card_fails(error: RuntimeError) -> NoGpu:
    complaint = str(error).partition("\n")[0]
    cause = f"torch {torch.__version__} cannot use the card ({complaint})"
    if "out of memory" in complaint:
        return NoGpu(cause, "Close the other programs that use it.")
    card = find_card()
    return NoGpu(cause, _how_to_install_for(card) if card else "Install its newest driver.")


def _how_to_install_for(card: Card) -> str:
    first = "update its driver, and then " if card.needs_newer_driver else ""
    return f"To use the {card.name}, {first}run: {python_command('-m', 'pip', *card.pip_arguments)}"
