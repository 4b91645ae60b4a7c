"""Requests from outside the loop. They only set flags, which are read between ticks."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

_ONE_KEY_PRESS_SECONDS = 0.1  # a wrapper process may pass on a signal that has already reached us


@dataclass
class Controls:
    stop: bool = False
    save: bool = False
    paused: bool = False
    was_signalled: bool = False


@contextmanager
def signals_stop(controls: Controls) -> Iterator[None]:
    """The first signal asks for a save and a stop. A second Ctrl-C raises KeyboardInterrupt."""
    interrupted_at: list[float] = []

    def handle(number: int, _: FrameType | None) -> None:
        controls.stop = controls.was_signalled = True
        if signal.Signals(number).name in ("SIGINT", "SIGBREAK"):
            interrupted_at.append(time.monotonic())
            if interrupted_at[-1] - interrupted_at[0] > _ONE_KEY_PRESS_SECONDS:
                raise KeyboardInterrupt

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for name in ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):  # as under nohup
                previous[number] = signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
