"""Loads Warp and compiles its kernels, with none of its own output."""

import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from scrimmage.core.errors import UserError

log = logging.getLogger(__name__)

THREADS_IN_A_BLOCK = 32  # on a GPU

_SECONDS_BETWEEN_LINES = 3.0
_WORKAROUND = 'Or set simulator = "rocketsim" in [game.rocket_league], which is slower and needs no Warp.'


@cache
def load_warp() -> Any:
    """Raises a UserError that says what to do if it cannot be loaded."""
    try:
        import warp

        _start(warp)
    except UserError:
        raise
    except Exception as error:
        fix = "Install it again: pip install --force-reinstall --no-deps warp-lang."
        raise UserError(
            f"Rocket League's physics needs Warp, which cannot be loaded ({error}). {fix} {_WORKAROUND}"
        ) from None
    return warp


def check_device(device: str) -> None:
    """Raises a UserError that says what to do if Warp cannot run there."""
    if fault := why_it_cannot_use(device):
        workaround = 'Or play the games on the CPU: set coordinator.acting = "controller", or device = "cpu".'
        raise UserError(f"Rocket League's physics cannot run on {device}. {fault} {workaround}")


@cache
def load_kernels(module: str, device: str) -> None:
    """The first time on a machine, this compiles them. Warp keeps the result in a folder of its own."""
    check_device(device)
    warp = load_warp()
    try:
        with _showing_progress():
            _load_or_compile_anew(warp, module, device)
    except Exception as error:
        raise _cache_error(warp, error) from None


def _start(warp: Any) -> None:
    warp.config.log_level = warp.LOG_ERROR
    try:
        with _without_native_errors():  # its library warns of a missing NVIDIA driver, whatever the log level
            warp.init()
    except OSError as error:
        if warp.config.kernel_cache_dir is None:  # it has not come as far as making that folder
            raise
        raise _cache_error(warp, error) from None


def _load_or_compile_anew(warp: Any, module: str, device: str) -> None:
    """Warp trusts its cache, even a truncated file. So a failure clears it and compiles again."""
    try:
        warp.load_module(module, device, block_dim=THREADS_IN_A_BLOCK)
    except Exception:
        for folder in Path(warp.config.kernel_cache_dir).glob(f"wp_{module}_*"):
            shutil.rmtree(folder, ignore_errors=True)
        warp.load_module(module, device, block_dim=THREADS_IN_A_BLOCK)


def why_it_cannot_use(device: str) -> str:
    """The cause and its fix, or "". A torch that is built for an older CUDA supports more GPUs than Warp."""
    warp = load_warp()
    if device == "cpu":
        return ""
    toolkit = warp.get_cuda_toolkit_version()
    if toolkit is None or not device.startswith("cuda"):
        return "Use an NVIDIA card, with PyPI's build of Warp for Linux or Windows."
    if device not in map(str, warp.get_cuda_devices()):
        driver = ".".join(map(str, warp.get_cuda_driver_version() or ["none"]))
        return f"Warp needs an NVIDIA driver for CUDA {toolkit[0]} or newer, and it found {driver}. Update the driver."
    least = min(warp.get_cuda_supported_archs())
    if warp.get_device(device).arch < least:
        return f"Warp needs a compute capability of {least / 10} or more. Use a newer card."
    return ""


def _cache_error(warp: Any, error: Exception) -> UserError:
    return UserError(
        f"Warp cannot compile Rocket League's physics into {warp.config.kernel_cache_dir} ({error}). "
        f"Set the environment variable WARP_CACHE_PATH to a folder that can be written to. {_WORKAROUND}"
    )


@contextmanager
def _without_native_errors() -> Iterator[None]:
    if sys.__stderr__ is None:  # as under Windows' pythonw
        yield
        return
    with open(os.devnull, "wb") as null:  # noqa: PTH123
        usual = os.dup(2)
        os.dup2(null.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(usual, 2)
            os.close(usual)


@contextmanager
def _showing_progress() -> Iterator[None]:
    """Log a line every few seconds. Kernels that are already compiled load before the first line is due."""
    began = time.monotonic()
    is_done = threading.Event()

    def report() -> None:
        while not is_done.wait(_SECONDS_BETWEEN_LINES):
            log.info("Compiling the physics, once for this machine: %.0f s so far.", time.monotonic() - began)

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        is_done.set()
