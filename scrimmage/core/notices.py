"""Warnings that would otherwise come at every episode."""

import logging

_given: set[str] = set()


def warn_once(log: logging.Logger, message: str) -> None:
    """Give a warning, unless this job has given it before."""
    if message not in _given:
        _given.add(message)
        log.warning("%s", message)


def forget_warnings() -> None:
    """A new job begins."""
    _given.clear()
