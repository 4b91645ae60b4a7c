"""Warnings that would otherwise come at every episode."""

import logging

_given: set[str] = set()


def warn_once(log: logging.Logger, message: str) -> None:
    """Give a warning, unless this job has given it before."""
    say_once(log, message, logging.WARNING)


def say_once(log: logging.Logger, message: str, level: int = logging.INFO) -> None:
    """The same for a plain message, which a worker process does not show."""
    if message not in _given:
        _given.add(message)
        log.log(level, "%s", message)


def forget_warnings() -> None:
    """A new job begins."""
    _given.clear()
