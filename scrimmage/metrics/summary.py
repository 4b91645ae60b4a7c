"""Metrics as text, through the standard `logging` module."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from scrimmage.metrics.log import Metrics

log = logging.getLogger(__name__)

_HEADLINES = (
    "episode_return",
    "episode_length",
    "touch_rate",
    "win_rate",
    "return",
    "kl",
    "clip_fraction",
    "entropy",
    "explained_variance",
    "teacher_kl",
    "unperturbed_fitness",
    "sigma",
    "novelty",
)
_SECONDS_BETWEEN_LINES = 1.0


def short_number(value: float | None) -> str:
    """A number for people to read: whole if it is an int or large, and otherwise to three significant digits."""
    if value is None:
        return "-"
    if abs(value) >= 1000 or isinstance(value, int):
        return f"{value:,.0f}"
    return f"{value:.3g}"


def _is_headline(name: str) -> bool:
    last_part = name.rpartition("/")[2]
    return last_part in _HEADLINES or name == "league/rating"


class PlainLines:
    """Logs a line per iteration, but at most one a second."""

    def __init__(self) -> None:
        self._next_at = 0.0

    def __call__(self, metrics: Metrics) -> None:
        now = time.monotonic()
        if now < self._next_at:
            return
        self._next_at = now + _SECONDS_BETWEEN_LINES
        names = ["iteration", "steps", "steps_per_second"]
        names += [name for name in metrics if _is_headline(name)]
        log.info("%s", "  ".join(f"{name} {short_number(metrics[name])}" for name in names))


@contextmanager
def logging_to(handler: logging.Handler | None = None) -> Iterator[None]:
    """Show Scrimmage's messages. With no handler: on standard error, unless the program has set up logging."""
    logger = logging.getLogger("scrimmage")
    if handler is None and logger.hasHandlers():
        yield
        return
    if handler is None:
        handler = logging.StreamHandler(sys.stderr)
    old_level = logger.level
    logger.addHandler(handler)
    if old_level == logging.NOTSET:
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(old_level)


@contextmanager
def only_errors_logged() -> Iterator[None]:
    """Inside this block, only errors are logged. `tune` and `bench` use it for their many small runs."""
    logger = logging.getLogger("scrimmage")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
