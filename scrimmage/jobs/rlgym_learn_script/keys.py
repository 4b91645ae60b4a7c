"""The keys that rlgym-learn announces when it starts."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from scrimmage.core.keys import on_keys
from scrimmage.training.controls import Controls

log = logging.getLogger(__name__)


@contextmanager
def obeying_keys(controls: Controls) -> Iterator[Callable[[], int]]:
    """Gives a function that returns the next change in the number of processes that the user has asked for, or 0."""
    changes: deque[int] = deque()

    def obey(key: str) -> None:
        if controls.paused:
            controls.paused = False
            log.info("The pause is over.")
        elif key == "p":
            controls.paused = True
            log.info("Paused. Press any key to go on.")
        elif key == "c":
            controls.save = True
            log.info("Saving a checkpoint.")
        elif key == "q":
            controls.stop = True
        elif key in ("a", "d"):
            changes.append(1 if key == "a" else -1)
        elif key in ("j", "l"):
            log.info("The key %s does nothing here: the policy always acts for half of the processes at once.", key)

    with on_keys(obey):
        yield lambda: changes.popleft() if changes else 0
