"""A tiny process that ends what the games have started if the trainer dies, and the trainer's handle on it.

It finds those processes in two ways. It notes the trainer's descendants every second. And they all inherit a tag in
their environment, which also gives away one that is newer than that, or that has left its parent.

This file runs as a script, so it imports nothing of Scrimmage's.
"""

import os
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

import psutil

_TAG = "SCRIMMAGE_PROCESS_TAG"
_LOOK_SECONDS = 1.0
_GRACE_SECONDS = 0.5
_ALL_IS_WELL = b"done\n"
# Most short jobs end during this sleep, and so never pay for the imports. The tag still finds what a killed one left.
_LATE_START = (
    "import sys, time; time.sleep(1); import runpy, site; site.main(); "
    "runpy.run_path(sys.argv.pop(1), run_name='__main__')"
)


class Reaper:
    """From now until `close`, the processes that this one starts will not outlive it, however it ends."""

    def __init__(self) -> None:
        spared = [str(child.pid) for child in psutil.Process().children(recursive=True)]
        self._outer_tag = os.environ.get(_TAG)
        tag = _new_tag()
        command = [sys.executable, "-P", "-S", "-c", _LATE_START, __file__, str(os.getpid()), tag, *spared]
        if sys.platform == "win32":  # with a console of its own, neither Ctrl-C nor a closed window reaches it
            flags = subprocess.CREATE_NO_WINDOW
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, creationflags=flags)
        else:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        _set_tag(tag)

    def close(self) -> None:
        """End the reaper. The processes that are still running, such as a callback's, live on."""
        _set_tag(self._outer_tag)
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.write(_ALL_IS_WELL)  # on Windows, the kill may reach only a launcher
        self._process.kill()
        self._process.communicate()


@contextmanager
def tagging_children() -> Iterator[str]:
    """Processes started in this block, and all that they ever start, have the tag that it yields."""
    outer_tag = os.environ.get(_TAG)
    tag = _new_tag()
    _set_tag(tag)
    try:
        yield tag
    finally:
        _set_tag(outer_tag)


def tagged_processes(tags: Collection[str]) -> list[psutil.Process]:
    """The living processes that have one of these tags."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(_TAG, "").startswith(tuple(tags)):
                found.append(process)
    return found


def end(processes: Collection[psutil.Process]) -> None:
    """Ask the processes to end, and kill those that do not."""
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
    _, living = psutil.wait_procs(processes, _GRACE_SECONDS)
    for process in living:
        with suppress(psutil.Error):
            process.kill()


def _new_tag() -> str:
    """It begins with the tag of this process, so that ending that one ends this one too."""
    return f"{os.environ.get(_TAG, '')}/{uuid.uuid4().hex}"


def _set_tag(tag: str | None) -> None:
    if tag is None:
        os.environ.pop(_TAG, None)
    else:
        os.environ[_TAG] = tag


# The reaper's own process.


def _main(trainer_pid: str, tag: str, *spared_pids: str) -> None:
    # A signal that stops the whole run must leave this process alive to do its work.
    for name in ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    lines: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=lambda: lines.put(sys.stdin.buffer.readline()), daemon=True).start()
    itself = psutil.Process()
    spared = {itself.pid, itself.ppid(), *map(int, spared_pids)}  # on Windows, its parent may be a launcher

    # A psutil.Process remembers its start time, so none of these is mistaken for a later one with the same id.
    descendants: set[psutil.Process] = set()
    line = None
    while line is None:
        family = _family_of(int(trainer_pid))
        descendants = {each for each in descendants if each.is_running()} | set(family[1:])
        try:
            line = lines.get(timeout=_LOOK_SECONDS)
        except Empty:
            line = None if family else b""  # a forked helper may hold the pipe open after the trainer's death

    if line != _ALL_IS_WELL:
        end({each for each in [*descendants, *tagged_processes([tag])] if each.pid not in spared})
    os._exit(0)  # the reading thread may still hold standard input


def _family_of(pid: int) -> list[psutil.Process]:
    """The process and its descendants, or nothing if it has ended."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return [process, *process.children(recursive=True)]
    return []


if __name__ == "__main__":
    _main(*sys.argv[1:])
