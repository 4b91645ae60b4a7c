"""The loop of a game process. Nothing here imports torch."""

import os
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection

from scrimmage.core.errors import ScrimmageError
from scrimmage.games.factory import GameRecipe
from scrimmage.games.mailbox import Mailbox
from scrimmage.games.processes import (
    collect_garbage_less,
    exit_with_parent,
    give_way_to_the_trainer,
    leave_signals_to_the_trainer,
)


def serve(connection: Connection, recipe_json: str, mailboxes: list[Mailbox]) -> None:
    """Hold one batch of games per mailbox. On receiving a batch's number, play its commands and reply."""
    leave_signals_to_the_trainer()
    exit_with_parent()
    recipe = GameRecipe.model_validate_json(recipe_json)
    with ExitStack() as stack, suppress(EOFError, ConnectionError):  # the trainer hangs up when it is done
        try:
            batches = [stack.enter_context(closing(recipe.open(len(box.games), box.games.start))) for box in mailboxes]
        except ScrimmageError as error:
            connection.send(error)
            return
        collect_garbage_less()
        give_way_to_the_trainer(os.getpid())
        while True:
            index = connection.recv_bytes()[0]
            try:
                connection.send(mailboxes[index].put_tick(batches[index].play(mailboxes[index].commands)))
            except ScrimmageError as error:
                connection.send(error)
