"""Single key presses, read on a thread."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_POLL_SECONDS = 0.1

# Waits up to _POLL_SECONDS, and returns the key that was pressed, or "".
_KeyReader = Callable[[], str]

if sys.platform == "win32":
    import msvcrt
    import time

    @contextmanager
    def _key_reader() -> Iterator[_KeyReader | None]:
        def read_key() -> str:
            time.sleep(_POLL_SECONDS)
            return msvcrt.getwch() if msvcrt.kbhit() else ""

        yield read_key

else:
    import select
    import termios
    import tty

    @contextmanager
    def _key_reader() -> Iterator[_KeyReader | None]:
        """Make the terminal pass on keys without waiting for Enter. Yields None in a background job."""
        descriptor = sys.stdin.fileno()
        if not _is_foreground(descriptor):
            yield None  # a background job that touches the terminal is suspended
            return

        def read_key() -> str:
            readable, _, _ = select.select([descriptor], [], [], _POLL_SECONDS)
            if not readable:
                return ""
            return os.read(descriptor, 1).decode(errors="ignore")

        original_mode = termios.tcgetattr(descriptor)
        tty.setcbreak(descriptor)
        try:
            yield read_key
        finally:
            with suppress(termios.error):  # the terminal may be gone
                termios.tcsetattr(descriptor, termios.TCSANOW, original_mode)

    def _is_foreground(descriptor: int) -> bool:
        try:
            return os.tcgetpgrp(descriptor) == os.getpgrp()
        except OSError:  # not our controlling terminal, so there is no job control to stop us
            return True


@contextmanager
def on_keys(handle: Callable[[str], None]) -> Iterator[None]:
    """Inside this block, a thread calls `handle` with each key pressed, in lower case. It needs a terminal."""
    if sys.stdin is None or not sys.stdin.isatty():
        yield
        return
    done = threading.Event()

    def listen(read_key: _KeyReader) -> None:
        with suppress(OSError):
            while not done.is_set():
                key = read_key()
                if key:
                    handle(key.lower())

    with _key_reader() as read_key:
        if read_key is None:
            yield
            return
        thread = threading.Thread(target=listen, args=(read_key,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
