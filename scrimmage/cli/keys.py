"""Single key presses, read on a thread."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_POLL_SECONDS = 0.1

if sys.platform == "win32":
    import msvcrt
    import time

    @contextmanager
    def _key_source() -> Iterator[Callable[[], str] | None]:
        def read() -> str:
            time.sleep(_POLL_SECONDS)
            return msvcrt.getwch() if msvcrt.kbhit() else ""

        yield read

else:
    import select
    import termios
    import tty

    @contextmanager
    def _key_source() -> Iterator[Callable[[], str] | None]:
        descriptor = sys.stdin.fileno()

        def read() -> str:
            is_ready = select.select([descriptor], [], [], _POLL_SECONDS)[0]
            return os.read(descriptor, 1).decode(errors="ignore") if is_ready else ""

        try:
            is_foreground = os.tcgetpgrp(descriptor) == os.getpgrp()
        except OSError:  # not our controlling terminal, so there is no job control to stop us
            is_foreground = True
        if not is_foreground:
            yield None
            return
        original = termios.tcgetattr(descriptor)
        tty.setcbreak(descriptor)
        try:
            yield read
        finally:
            with suppress(termios.error):  # the terminal may be gone
                termios.tcsetattr(descriptor, termios.TCSANOW, original)


@contextmanager
def on_keys(handle: Callable[[str], None]) -> Iterator[None]:
    if sys.stdin is None or not sys.stdin.isatty():
        yield
        return
    done = threading.Event()

    def listen(read: Callable[[], str] | None) -> None:
        with suppress(OSError):
            while read is not None and not done.is_set():
                if key := read():
                    handle(key.lower())

    with _key_source() as read:
        thread = threading.Thread(target=listen, args=(read,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
