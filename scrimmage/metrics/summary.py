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
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 or isinstance(value, int) else f"{value:.3g}"


class PlainLines:
    """Logs a line per iteration, but at most one a second."""

    def __init__(self) -> None:
        self._next_at = 0.0

    def __call__(self, metrics: Metrics) -> None:
        if time.monotonic() >= self._next_at:
            self._next_at = time.monotonic() + _SECONDS_BETWEEN_LINES
            names = ["iteration", "steps", "steps_per_second"]
            names += [name for name in metrics if name.rpartition("/")[2] in _HEADLINES or name == "league/rating"]
            log.info("%s", "  ".join(f"{name} {short_number(metrics[name])}" for name in names))


@contextmanager
def logging_to(handler: logging.Handler | None = None) -> Iterator[None]:
    """Show Scrimmage's messages. With no handler: on standard error, unless the program has set up logging."""
    logger = logging.getLogger("scrimmage")
    if handler is None and logger.hasHandlers():
        yield
        return
    handler, level = handler or logging.StreamHandler(sys.stderr), logger.level
    logger.addHandler(handler)
    logger.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
