"""Chooses the device that a run's networks live on, and says why."""

import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch

from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.devices.cuda import is_cuda
from scrimmage.devices.gpus import NoGpu, find_cuda, find_gpu, find_mps
from scrimmage.devices.precision import has_bf16
from scrimmage.policies.network import Network

log = logging.getLogger(__name__)

CPU = torch.device("cpu")
# An estimate, for the actor and the critic together. With fewer weights, a CPU finishes a tick's forward pass in
# about the time that it takes to launch a GPU's kernels and wait for them.
_WEIGHTS_WORTH_A_GPU = 50_000
_GAMES_WORTH_A_GPU = 1024  # of a vector game, however small the networks. This too is an estimate


class DeviceChoice(NamedTuple):
    """The chosen device, with the name, reason and advice that a run logs at its start."""

    device: torch.device
    name: str
    reason: str
    advice: str = ""

    def announce(self) -> None:
        log.info("Device: %s, because %s.", self.name, self.reason)
        if self.advice:
            log.warning("%s", self.advice)


def choose_device(config: RunConfig, networks: Iterable[Network], vector_games: Callable[[], int]) -> DeviceChoice:
    """The device that the config names, or for "auto" the one that suits these networks.

    `vector_games` says how many games would play on a card, if there is one.
    """
    choice = _automatic(config, networks, vector_games) if config.device == "auto" else _named(config)
    if config.bf16 and not has_bf16(choice.device.type):
        raise UserError(
            "bf16 needs a CUDA device from the RTX 30 series on, or a processor with AVX-512 BF16, such as a Ryzen "
            f"from the 7000 series on. This run is on {choice.name}, because {choice.reason}. Set bf16 = false. "
            f"{choice.advice}".strip()
        )
    return choice


def _named(config: RunConfig) -> DeviceChoice:
    reason = f'device = "{config.device}"'
    if config.device == "cpu":
        return DeviceChoice(CPU, _name_of_the_cpu(config), reason)
    gpu = find_cuda() if config.device == "cuda" else find_mps()
    if isinstance(gpu, NoGpu):
        raise UserError(f'{reason}, but {gpu.cause}. Set device = "auto" to train on the CPU. {gpu.fix}'.strip())
    return DeviceChoice(gpu.device, f"{gpu.device} ({gpu.name})", reason)


def _automatic(config: RunConfig, networks: Iterable[Network], vector_games: Callable[[], int]) -> DeviceChoice:
    gpu = find_gpu()
    if isinstance(gpu, NoGpu):
        return DeviceChoice(CPU, _name_of_the_cpu(config), gpu.cause, gpu.fix)
    are_tiny = all(map(_is_tiny, networks)) and not config.bf16
    if are_tiny and not (is_cuda(gpu.device) and vector_games() >= _GAMES_WORTH_A_GPU):
        reason = f'the networks are too small to gain from a GPU; device = "{gpu.device}" uses it all the same'
        return DeviceChoice(CPU, _name_of_the_cpu(config), reason)
    return DeviceChoice(gpu.device, f"{gpu.device} ({gpu.name})", "there is a GPU")


def _name_of_the_cpu(config: RunConfig) -> str:
    threads = config.learning_threads
    return f"cpu ({threads} learning thread{'s' if threads > 1 else ''})"


def _is_tiny(network: Network) -> bool:
    """Whether it is a small MLP. Attention, convolutions and user modules may cost much even with few weights."""
    weights = sum(parameter.numel() for parameter in network.parameters())
    is_mlp = network.config.module is None and network.attention is None and network.images is None
    return is_mlp and weights < _WEIGHTS_WORTH_A_GPU
