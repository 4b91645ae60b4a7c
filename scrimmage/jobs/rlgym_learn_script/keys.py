"""The keys that rlgym-learn announces when it starts."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from rlgym_learn.util import KBHit

from scrimmage.training.session import HostSession

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.05


@contextmanager
def reading_keys(session: HostSession) -> Iterator[Callable[[], int]]:
    """Gives a function that obeys a key, if one was pressed. It returns the change in the number of processes."""
    if sys.stdin is None or sys.stdin.closed or not sys.stdin.isatty():
        yield lambda: 0
        return
    keyboard: Any = KBHit()  # type: ignore[no-untyped-call]
    try:
        yield partial(_obey, keyboard, session)
    finally:
        with suppress(Exception):  # the terminal may have gone
            keyboard.set_normal_term()


def _obey(keyboard: Any, session: HostSession) -> int:
    key = _pressed(keyboard)
    controls = session.controls
    if key == "p":
        log.info("Paused. Press any key to go on.")
        session.stopwatch.enter("paused")
        while not (_pressed(keyboard) or controls.stop):
            time.sleep(_PAUSE_SECONDS)
        session.stopwatch.enter("games")
        log.info("The pause is over.")
    elif key == "c":
        log.info("Saving a checkpoint.")
        controls.save = True
    elif key == "q":
        controls.stop = True
    elif key in ("j", "l"):
        log.info("The key %s does nothing here: the policy always acts for half of the processes at once.", key)
    return {"a": 1, "d": -1}.get(key, 0)


def _pressed(keyboard: Any) -> str:
    with suppress(OSError, UnicodeDecodeError):  # a terminal that has gone; an arrow key on Windows
        if keyboard.kbhit():
            return str(keyboard.getch())
    return ""
