"""The loop of a game process. Nothing here imports torch."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing.connection import Connection

from scrimmage.errors import ScrimmageError
from scrimmage.games.factory import GameRecipe
from scrimmage.games.mailbox import Mailbox

_PR_SET_PDEATHSIG = 1
_THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")


def serve(connection: Connection, recipe_json: str, mailboxes: list[Mailbox]) -> None:
    """Hold one batch of games per mailbox. On receiving a batch's number, play its orders and reply."""
    leave_signals_to_the_trainer()
    _exit_with_parent()
    recipe = GameRecipe.model_validate_json(recipe_json)
    with ExitStack() as stack, suppress(EOFError, ConnectionError):  # the trainer hangs up when it is done
        try:
            batches = [stack.enter_context(closing(recipe.open(len(box.games), box.games.start))) for box in mailboxes]
        except ScrimmageError as error:
            connection.send(error)
            return
        while True:
            index = connection.recv_bytes()[0]
            try:
                connection.send(mailboxes[index].put_tick(batches[index].play(mailboxes[index].orders)))
            except ScrimmageError as error:
                connection.send(error)


def leave_signals_to_the_trainer() -> None:
    """Ctrl-C and service managers signal every process of a run; the trainer saves, and then ends the games."""
    for name in ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)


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


def _exit_with_parent() -> None:
    if sys.platform == "linux":  # works even if a game hangs while it holds the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if (parent := multiprocessing.parent_process()) is not None:

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()
