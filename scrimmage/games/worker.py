"""A worker that plays the commands in its mailboxes, as the trainer sees it."""

from collections.abc import Callable

import numpy as np

from scrimmage.core.errors import ScrimmageError
from scrimmage.core.timesteps import Tick
from scrimmage.games.factory import GameRecipe
from scrimmage.games.mailbox import Mailbox
from scrimmage.games.serving import serve
from scrimmage.games.worker_process import Lost, WorkerProcess


class Worker(WorkerProcess):
    """Its process has one batch of games for each mailbox."""

    def __init__(self, recipe: GameRecipe, mailboxes: list[Mailbox], timeout: float) -> None:
        self.mailboxes = mailboxes
        self._faults: dict[int, str] = {}  # by mailbox: why its games are gone
        super().__init__(serve, (mailboxes,), recipe, timeout)

    def send(self, index: int) -> None:
        """Have the commands in a mailbox played."""
        if index not in self._faults:
            self.send_bytes(bytes([index]))

    def receive(self, index: int, gives_up: Callable[[], bool]) -> Tick | None:
        """The answer to the oldest `send`. None if the wait was long and `gives_up()` was true.

        If the process has died or hung, it is replaced, and the tick aborts the mailbox's episodes.
        """
        mailbox = self.mailboxes[index]
        if index not in self._faults:
            reply = self.reply(gives_up)
            if isinstance(reply, ScrimmageError):
                raise reply
            if not isinstance(reply, Lost):
                return None if reply is None else mailbox.get_tick(reply)
            self._faults = dict.fromkeys(range(len(self.mailboxes)), reply.fault)
        return Tick.lost(np.array(mailbox.games), mailbox.commands.kind, self._faults.pop(index))
