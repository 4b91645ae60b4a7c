"""Loads Warp and compiles its kernels, with none of its own output."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

from scrimmage.core.errors import UserError

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 3.0
_WAY_ROUND = 'Or set simulator = "rocketsim" in [game.rocket_league], which is slower and needs no Warp.'


@cache
def load_warp() -> Any:
    """Raises a UserError that says what to do if it cannot be loaded."""
    try:
        import warp

        warp.config.log_level = warp.LOG_ERROR
        with _without_native_errors():  # its library warns of a missing NVIDIA driver, whatever the log level
            warp.init()
    except Exception as error:
        fix = "Install it again: pip install --force-reinstall --no-deps warp-lang."
        raise UserError(
            f"Rocket League's physics needs Warp, which cannot be loaded ({error}). {fix} {_WAY_ROUND}"
        ) from None
    return warp


@cache
def load_kernels(module: ModuleType, device: str) -> None:
    """The first time on a machine, this compiles them. Warp keeps the result in a folder of its own."""
    warp = load_warp()
    try:
        with _showing_progress():
            warp.load_module(module, device)
    except Exception as error:
        fix = f"See that {warp.config.kernel_cache_dir} can be written to, and empty it."
        raise UserError(f"Warp cannot load Rocket League's physics ({error}). {fix} {_WAY_ROUND}") from None


@contextmanager
def _without_native_errors() -> Iterator[None]:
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
    """Kernels that are compiled already load before the first line."""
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
