"""Single key presses, read on a thread."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_POLL_SECONDS = 0.1

# Waits up to _POLL_SECONDS, and returns the plain keys that were pressed, or "".
_KeyReader = Callable[[], str]

if sys.platform == "win32":
    import msvcrt
    import time

    @contextmanager
    def _key_reader() -> Iterator[_KeyReader | None]:
        def read_keys() -> str:
            time.sleep(_POLL_SECONDS)
            if not msvcrt.kbhit():
                return ""
            key = msvcrt.getch()
            if key in (b"\x00", b"\xe0") and msvcrt.kbhit():  # an arrow, say: its second byte looks like a letter
                msvcrt.getch()
                return ""
            return key.decode("ascii", "ignore")

        yield read_keys

else:
    import re
    import select
    import termios
    import tty

    # What a terminal sends for an arrow, a function key or a key with Alt. Each ends in what looks like a letter.
    _ESCAPE_SEQUENCE = re.compile(rb"\x1b(\[\[?[0-?]*[ -/]*|O\d*)?[ -~]")

    @contextmanager
    def _key_reader() -> Iterator[_KeyReader | None]:
        """Make the terminal pass on keys without waiting for Enter. Yields None in a background job."""
        descriptor = sys.stdin.fileno()
        if not _is_foreground(descriptor):
            yield None  # a background job that touches the terminal is suspended
            return

        def read_keys() -> str:
            readable, _, _ = select.select([descriptor], [], [], _POLL_SECONDS)
            if not readable:
                return ""
            return _ESCAPE_SEQUENCE.sub(b"", os.read(descriptor, 4096)).decode("ascii", "ignore")

        original_mode = termios.tcgetattr(descriptor)
        tty.setcbreak(descriptor)
        try:
            yield read_keys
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
    if sys.stdin is None or sys.stdin.closed or not sys.stdin.isatty():
        yield
        return
    done = threading.Event()

    def listen(read_keys: _KeyReader) -> None:
        with suppress(OSError):
            while not done.is_set():
                for key in read_keys():
                    handle(key.lower())

    with _key_reader() as read_keys:
        if read_keys is None:
            yield
            return
        thread = threading.Thread(target=listen, args=(read_keys,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
