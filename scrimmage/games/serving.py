"""The loop of a game process. Nothing here imports torch."""

import os
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection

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
from scrimmage.usercode.code import hold_for_good

GIVE_STATES = b"\xff"  # no batch has this number


def serve(connection: Connection, mailboxes: list[Mailbox]) -> None:
    """Hold one batch of games per mailbox. On receiving a batch's number, play its commands and reply.

    The commands' `state`, if they have one, follows the number. GIVE_STATES asks for a list of the batches' states.
    """
    with as_a_worker(connection), ExitStack() as stack:
        recipe = read_briefing(connection)
        batches = []
        for mailbox in mailboxes:
            batch = recipe.open(len(mailbox.games), mailbox.games.start)
            batches.append(stack.enter_context(closing(batch)))
        settle_in()
        while True:
            message = connection.recv_bytes()
            if message == GIVE_STATES:
                connection.send([batch.state_dict() for batch in batches])
                continue
            index, state = message[0], message[1:]
            mailbox = mailboxes[index]
            commands = replace(mailbox.commands, state=pickle.loads(state)) if state else mailbox.commands
            try:
                tick = batches[index].play(commands)
                connection.send(mailbox.put_tick(tick))
            except ScrimmageError as error:
                connection.send(error)


@contextmanager
def as_a_worker(connection: Connection) -> Iterator[None]:
    """Around all that a worker does. It ends quietly when the trainer hangs up, or after sending it an error."""
    leave_signals_to_the_trainer()
    exit_with_parent()
    with forgiving_output(), suppress(EOFError, ConnectionError):
        try:
            yield
        except ScrimmageError as error:
            connection.send(error)


def read_briefing(connection: Connection) -> GameRecipe:
    """The trainer's first message has its versions of the user's code, and what to play."""
    recipe_json, code = connection.recv()
    hold_for_good(code)
    return GameRecipe.model_validate_json(recipe_json)


def settle_in() -> None:
    """Call this once the games are built."""
    collect_garbage_less()
    give_way_to_the_trainer(os.getpid())
