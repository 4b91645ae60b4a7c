"""The loop of a game process. Nothing here imports torch."""

import os
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection

from scrimmage.core.code import hold_for_good
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.streams import forgiving_output
from scrimmage.games.factory import GameRecipe
from scrimmage.games.mailbox import Mailbox
from scrimmage.games.processes import (
    collect_garbage_less,
    exit_with_parent,
    give_way_to_the_trainer,
    leave_signals_to_the_trainer,
)


def serve(connection: Connection, mailboxes: list[Mailbox]) -> None:
    """Hold one batch of games per mailbox. On receiving a batch's number, play its commands and reply."""
    leave_signals_to_the_trainer()
    exit_with_parent()
    # The trainer hangs up when it is done.
    with forgiving_output(), ExitStack() as stack, suppress(EOFError, ConnectionError):
        recipe_json, code = connection.recv()
        hold_for_good(code)
        recipe = GameRecipe.model_validate_json(recipe_json)
        batches = []
        try:
            for mailbox in mailboxes:
                batch = recipe.open(len(mailbox.games), mailbox.games.start)
                batches.append(stack.enter_context(closing(batch)))
        except ScrimmageError as error:
            connection.send(error)
            return
        collect_garbage_less()
        give_way_to_the_trainer(os.getpid())
        while True:
            index = connection.recv_bytes()[0]
            mailbox = mailboxes[index]
            try:
                tick = batches[index].play(mailbox.commands)
                connection.send(mailbox.put_tick(tick))
            except ScrimmageError as error:
                connection.send(error)
