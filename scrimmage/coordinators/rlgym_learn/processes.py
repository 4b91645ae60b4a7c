"""Operating-system care for rlgym-learn's game processes."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import current_thread, main_thread


def unlink_shared_memory(flink: Path) -> None:
    """Remove the name of a game's shared memory, which the file `flink` holds.

    Once both sides have mapped the memory the name is not needed, and would leak the memory after a kill.
    """
    with suppress(OSError):
        if sys.platform == "linux":
            name = Path(flink.read_text()).name
            Path("/dev/shm", name).unlink()
        flink.unlink()


class Alarm:
    """Breaks rlgym-learn's endless wait, which holds the GIL, with an InterruptedError. Windows has no such thing."""

    def __init__(self) -> None:
        self.works = sys.platform != "win32" and current_thread() is main_thread()

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Handle SIGALRM inside this block. If other code uses that signal, leave it alone and clear `works`."""
        if sys.platform == "win32" or not self.works or signal.getsignal(signal.SIGALRM) != signal.SIG_DFL:
            self.works = False
            yield
            return
        signal.signal(signal.SIGALRM, lambda *_: None)
        try:
            yield
        finally:
            self.set(0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)

    def set(self, seconds: float) -> None:
        """Ring every `seconds` from now on. 0 turns the alarm off."""
        if sys.platform != "win32" and self.works:
            signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
