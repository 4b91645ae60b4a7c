"""How a game process behaves toward the operating system and the trainer."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker

import psutil

from scrimmage.core.closing import is_closing

if sys.platform == "win32":
    from scrimmage.core import windows

WORKER_NAME = "scrimmage-worker"
NO_MAIN_GUARD = 86  # an exit code that nothing else uses
_PR_SET_PDEATHSIG = 1
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")


@contextmanager
def signals_left_to_the_trainer() -> Iterator[None]:
    """Make this process ignore requests to stop.

    Ctrl-C and service managers signal every process of a run. The trainer saves, and then ends the games.
    """
    for name in ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: None)  # an env's own children would inherit SIG_IGN
    if sys.platform == "win32":
        with windows.closing_passed_on(multiprocessing.parent_process().pid):
            yield
    else:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        yield


def exit_if_a_starting_worker() -> None:
    """A worker begins by importing the trainer's script. If that import starts a job, the script has no main guard."""
    is_importing = multiprocessing.parent_process() is None  # it learns of its parent after the import
    if multiprocessing.current_process().name == WORKER_NAME and is_importing:
        sys.exit(NO_MAIN_GUARD)


@contextmanager
def children_deaf_at_first() -> Iterator[None]:
    """Block Ctrl-C inside this block. Processes that start in it inherit that, as they have no handler yet."""
    if is_closing.is_set():  # Windows lets no handler be changed while one runs
        yield
    elif sys.platform == "win32":
        # Those processes ignore Ctrl-C for good: even a handled one would break their wait for a command.
        # A Ctrl-C to this process is lost inside the block, so keep the block short.
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, True)
        try:
            yield
        finally:
            ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
    else:
        outer = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, outer)


def give_way_to_the_trainer() -> None:
    """Lower this game process's priority.

    A game that takes the core as soon as it is woken holds up the commands of all the others.
    """
    with suppress(OSError, psutil.Error):
        process = psutil.Process()
        if sys.platform == "linux":
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        if sys.platform == "win32":
            windows.run_at_full_speed()
            process.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
        else:
            process.nice(process.nice() + 5)


def collect_garbage_less() -> None:
    """Run the garbage collector less often, as envs make many short-lived objects.

    `gc.freeze` would spare more, but then a game's open files would not be flushed when the process ends.
    """
    gc.set_threshold(20_000)


def exit_with_parent() -> None:
    """Make this process end when its parent does, even if the parent is killed."""
    if sys.platform == "linux":  # works even if a game hangs while it holds the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    parent = multiprocessing.parent_process()
    if parent is None:
        return

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def start_resource_tracker() -> None:
    """Start multiprocessing's resource tracker now. Started with a worker, it would be killed with that worker."""
    if sys.platform != "win32":
        resource_tracker.ensure_running()


@contextmanager
def single_threaded_children() -> Iterator[None]:
    """Processes started in this block get one BLAS thread, since there is already one of them for each core."""
    added = [name for name in _THREAD_LIMITS if name not in os.environ]
    os.environ.update(dict.fromkeys(added, "1"))
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
