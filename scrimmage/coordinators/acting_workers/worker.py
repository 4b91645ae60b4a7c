"""A worker that acts, as the trainer sees it."""

import pickle
import time
from collections.abc import Callable, Hashable
from typing import Any

from scrimmage.coordinators.acting_workers.serving import STILL_PLAYING, Terms, serve
from scrimmage.coordinators.acting_workers.shelf import Shelf
from scrimmage.core.errors import ScrimmageError
from scrimmage.games.factory import GameRecipe
from scrimmage.games.worker_process import Lost, WorkerProcess


class ActingWorker(WorkerProcess):
    """Calls the methods of the `Server` in its process. Each `ask` is followed by one `answer`."""

    def __init__(self, recipe: GameRecipe, terms: Terms, actors: Shelf, result_bytes: int, timeout: float) -> None:
        self.editions: dict[str, Hashable] = {}  # of the actors that its process has
        self._knows_terms = False
        self._terms = terms
        self.results = Shelf(result_bytes)
        super().__init__(serve, (actors, self.results), recipe, timeout)

    def ask(self, method: Callable[..., Any], *arguments: object) -> None:
        if not self._knows_terms:
            self.send_bytes(pickle.dumps(self._terms))
            self._knows_terms = True
        self.send_bytes(pickle.dumps((method.__name__, arguments)))

    def answer(self, gives_up: Callable[[], bool], patience: float = 0) -> Any:
        """What the method returned, or else `Lost`.

        Once `gives_up()` is true, a worker that is silent for `patience` seconds is lost, and is not replaced.
        """
        reply = self._next_reply(gives_up, patience)
        while reply == STILL_PLAYING:
            reply = self._next_reply(gives_up, patience)
        if isinstance(reply, ScrimmageError):
            raise reply
        return reply

    def replace(self, fault: str) -> Lost:
        self.editions.clear()
        self._knows_terms = False
        return super().replace(fault)

    def _next_reply(self, gives_up: Callable[[], bool], patience: float) -> Any:
        deadline = time.monotonic() + patience
        reply = self.reply(lambda: gives_up() and time.monotonic() >= deadline)
        return Lost("its worker was silent when the run was stopped.") if reply is None else reply
