"""A tiny process that ends rlgym-learn's game processes if the trainer dies. They would wait for ever.

It reads process ids from standard input, and kills those that still live when that closes.
"""

import signal
import sys
from contextlib import suppress

import psutil


def main() -> None:
    """Wait for standard input to close, and then kill the processes that it named."""
    # A signal that stops the whole run must leave this process alive to do its work.
    for name in ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    games = []
    for line in sys.stdin:
        with suppress(psutil.Error):
            games.append(psutil.Process(int(line)))  # which remembers its start time, in case the id is reused
    for game in games:
        with suppress(psutil.Error):
            game.kill()


if __name__ == "__main__":
    main()
