"""A worker process as the trainer sees it. One that dies or hangs is replaced."""

import multiprocessing
import time
from collections.abc import Callable, Collection
from contextlib import suppress

import numpy as np

from scrimmage.core.code import live_code
from scrimmage.core.errors import GameError, ScrimmageError
from scrimmage.core.timesteps import Tick
from scrimmage.games.factory import GameRecipe
from scrimmage.games.mailbox import Mailbox
from scrimmage.games.processes import children_deaf_at_first, single_threaded_children, start_resource_tracker
from scrimmage.games.reaper import end, tagged_processes, tagging_children
from scrimmage.games.serving import serve

_POLL_SECONDS = 0.25
_CLOSING_SECONDS = 2.0
_LEAST_STARTUP_SECONDS = 120.0


class Worker:
    """Starts a process that plays one batch of games for each mailbox. It may take `timeout` seconds to reply."""

    def __init__(self, recipe: GameRecipe, mailboxes: list[Mailbox], timeout: float) -> None:
        self.mailboxes = mailboxes
        self._recipe = recipe
        self._timeout = timeout
        self._faults: dict[int, str] = {}  # by mailbox: why its games are gone
        self._has_ever_replied = False
        self._is_warm = False  # whether the present process has replied, and so is done with starting
        self._spawn()

    def send(self, index: int) -> None:
        """Have the commands in a mailbox played."""
        if index not in self._faults:
            with suppress(OSError):  # `receive` finds out what became of the process
                self._brief()
                self._connection.send_bytes(bytes([index]))

    def receive(self, index: int, gives_up: Callable[[], bool]) -> Tick | None:
        """The answer to the oldest `send`. None if the wait was long and `gives_up()` was true.

        If the process has died or hung, it is replaced, and the tick aborts the mailbox's episodes.
        """
        mailbox = self.mailboxes[index]
        if index not in self._faults:
            limit = self._timeout if self._is_warm else max(self._timeout, _LEAST_STARTUP_SECONDS)
            try:
                # Counting polls, not reading a clock, forgives the time that the machine spends asleep.
                for _ in range(int(limit / _POLL_SECONDS) + 1):
                    if self._has_reply():
                        return self._read_reply(mailbox)
                    if gives_up():
                        return None
                self._replace(f"its worker hung for over {limit:g} s (coordinator.timeout) and was replaced.")
            except (EOFError, OSError):
                self._replace(self._cause_of_death())
        fault = self._faults.pop(index)
        return Tick.lost(np.array(mailbox.games), mailbox.commands.kind, fault)

    def hang_up(self) -> None:
        """Close the pipe, which tells the process to close its games and exit."""
        self._connection.close()

    def reap(self, deadline: float) -> None:
        """Let the process exit until `deadline`, a `time.monotonic()` value, and then kill it."""
        self._process.join(max(deadline - time.monotonic(), 0))
        self._process.kill()
        self._process.join()

    def _has_reply(self) -> bool:
        try:
            return self._connection.poll(_POLL_SECONDS)
        except InterruptedError:  # Ctrl-C on Windows, which says nothing about the worker
            return False

    def _read_reply(self, mailbox: Mailbox) -> Tick:
        reply = self._connection.recv()
        if isinstance(reply, ScrimmageError):
            raise reply
        self._is_warm = True
        self._has_ever_replied = True
        return mailbox.get_tick(reply)

    def _spawn(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, self.mailboxes), name="scrimmage-worker")
        start_resource_tracker()
        with single_threaded_children(), children_deaf_at_first(), tagging_children() as self.tag:
            self._process.start()
        theirs.close()
        self._is_briefed = False

    def _brief(self) -> None:
        """Tell a new process what to play. As an argument, so much text would make each start wait for its process."""
        if not self._is_briefed:
            self._connection.send((self._recipe.model_dump_json(), live_code().sources.files))
            self._is_briefed = True

    def _replace(self, fault: str) -> None:
        close_workers([self], patience=0)
        self._faults = dict.fromkeys(range(len(self.mailboxes)), fault)
        self._is_warm = False
        self._spawn()

    def _cause_of_death(self) -> str:
        """The fault to report. Raises if the process could not even start, since a replacement would fail too."""
        self._process.join(2)
        if self._process.exitcode == 1 and not self._has_ever_replied:
            raise GameError(
                "A game process failed while starting; its error is above. "
                'A script that trains must do so under `if __name__ == "__main__":`.'
            )
        return f"its worker died with exit code {self._process.exitcode} and was replaced."


def close_workers(workers: Collection[Worker], patience: float = _CLOSING_SECONDS) -> None:
    """End the workers, which have `patience` seconds to close their games, and then the helpers that those left."""
    for worker in workers:
        worker.hang_up()
    deadline = time.monotonic() + patience
    for worker in workers:
        worker.reap(deadline)
    end(tagged_processes([worker.tag for worker in workers]))
