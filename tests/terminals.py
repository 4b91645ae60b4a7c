"""A command in a terminal of its own, with a person at the keys: a console on Windows, and a pty elsewhere."""

import os
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from tests.support import ON_WINDOWS, ROOT, finish, launch

ESCAPE_SEQUENCES = {
    "down": "\x1b[B",
    "right": "\x1b[C",
    "page_down": "\x1b[6~",
    "delete": "\x1b[3~",
    "f1": "\x1bOP",
    "f2": "\x1bOQ",
    "f4": "\x1bOS",
    "shift_f2": "\x1b[1;2Q",
    "alt_q": "\x1bq",
}
# Each of these reaches a program as several bytes, the last of which may be one of Scrimmage's letters.
SPECIAL_KEYS = ["down", "page_down", "delete", "f9"] if ON_WINDOWS else list(ESCAPE_SEQUENCES)


def launch_in_a_terminal(*arguments, **options):
    """As `launch`, so that `interrupt` reaches all of its processes and none of ours."""
    apart = {"creationflags": subprocess.CREATE_NO_WINDOW} if ON_WINDOWS else {"process_group": 0}
    return launch(*arguments, **apart, **options)


def interrupt(process, name="SIGINT"):
    """As a terminal does at Ctrl-C: signal every process in it."""
    if ON_WINDOWS:
        at_the_console(process, name)
    else:
        os.killpg(process.pid, getattr(signal, name))


def at_the_console(process, *action):
    script = ROOT / "tests" / "windows_console.py"
    command = [sys.executable, script, str(process.pid), *action]
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=30).decode()


class WindowsConsole:
    def __init__(self, *arguments):
        self.process = launch_in_a_terminal(*arguments, stdin=None, stdout=None, stderr=None)

    def press(self, *keys):
        at_the_console(self.process, "press", *keys)

    def screen(self):
        return at_the_console(self.process, "screen")


class Pty:
    def __init__(self, *arguments):
        self._ours, theirs = os.openpty()
        self.resize(100, 40)
        environment = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        environment["TERM"] = "xterm"
        self.process = launch(*arguments, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
        os.close(theirs)
        self._shown = bytearray()
        self._is_open = True
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def resize(self, columns, lines):
        import termios

        termios.tcsetwinsize(self._ours, (lines, columns))

    def press(self, *keys):
        os.write(self._ours, "".join(ESCAPE_SEQUENCES.get(key, key) for key in keys).encode())

    def screen(self):
        """All that it has ever shown."""
        return self._shown.decode(errors="replace")

    def close(self):
        """What closing its window does."""
        self._is_open = False
        self._reader.join()
        os.close(self._ours)
        self.process.send_signal(signal.SIGHUP)
        finish(self.process, timeout=30)

    def _read(self):
        with suppress(OSError):
            while self._is_open and self.process.poll() is None:
                if select.select([self._ours], [], [], 0.05)[0]:
                    self._shown.extend(os.read(self._ours, 65536))


Terminal = WindowsConsole if ON_WINDOWS else Pty
