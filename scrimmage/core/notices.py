"""Messages that are logged once in a job, and not at every episode."""

import logging

_given: set[str] = set()


def warn_once(log: logging.Logger, message: str) -> None:
    """Give a warning, unless this job has given it before."""
    say_once(log, message, logging.WARNING)


def say_once(log: logging.Logger, message: str, level: int = logging.INFO) -> None:
    """Log a message, unless this job has logged it before. A worker process shows only warnings."""
    if message not in _given:
        _given.add(message)
        log.log(level, "%s", message)


def forget_warnings() -> None:
    """Forget which messages were logged. Call this when a job begins."""
    _given.clear()
