"""The local coordinator: worker processes with many games each, in two groups that take turns.

While the controller acts for one group, the workers step the other. The turns are fixed, so a run is repeatable.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Protocol

import numpy as np

from scrimmage.config.run import RunConfig
from scrimmage.coordinators.workers import Worker
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array
from scrimmage.core.timesteps import EnvCommands, Tick
from scrimmage.games.batch import Games
from scrimmage.games.factory import global_generators_restored
from scrimmage.games.mailbox import Mailbox
from scrimmage.training.session import Session

_CLOSING_SECONDS = 2.0


class Group(Protocol):
    """Games that take their turn together. Each `send` is followed by one `receive`."""

    games: Array  # their numbers in the run

    def send(self, commands: EnvCommands) -> None:
        """Hand over a command for each of `games`, without waiting."""

    def receive(self, gives_up: Callable[[], bool]) -> Tick | None:
        """Wait for the games' answer. None if the wait was long and `gives_up()` was true."""


class InProcessGroup:
    """A `Group` that is played in the trainer's own process, during `receive`."""

    def __init__(self, games: Games, count: int) -> None:
        self.games = np.arange(count)
        self._batch = games

    def send(self, commands: EnvCommands) -> None:
        self._commands = commands

    def receive(self, gives_up: Callable[[], bool]) -> Tick:
        return self._batch.play(self._commands)


class WorkerGroup:
    """A `Group` spread over worker processes. A member is a worker and the index of its mailbox for this group."""

    def __init__(self, members: list[tuple[Worker, int]]) -> None:
        self._members = members
        self.games = np.concatenate([worker.mailboxes[index].games for worker, index in members])

    def send(self, commands: EnvCommands) -> None:
        start = 0
        for worker, index in self._members:
            mailbox = worker.mailboxes[index]
            end = start + len(mailbox.games)
            mailbox.put_commands(commands, slice(start, end))
            worker.send(index)
            start = end

    def receive(self, gives_up: Callable[[], bool]) -> Tick | None:
        ticks = []
        for worker, index in self._members:
            tick = worker.receive(index, gives_up)
            if tick is None:
                return None
            ticks.append(tick)
        return Tick.join(ticks)


def coordinate(session: Session, config: RunConfig) -> None:
    """Run the session to its end, with the games on this machine."""
    with ExitStack() as open_games, session:  # the last save comes before the games close
        if session.is_over:
            return
        groups = open_games.enter_context(_open_groups(config, session.controller.spec))
        _replay(session, groups)
        if not session.is_over:
            _train(session, groups)


def _replay(session: Session, groups: list[Group]) -> None:
    """Play a checkpoint's open episodes back to where they stood, with all groups in step."""
    controller = session.controller
    while controller.is_replaying:
        for group in groups:
            group.send(controller.commands(group.games))
        ticks = []
        for group in groups:
            tick = group.receive(lambda: session.is_over)
            if tick is None or session.is_over:
                return
            ticks.append(tick)
        session.receive(Tick.join(ticks))


def _train(session: Session, groups: list[Group]) -> None:
    """Take the groups in turn: receive one's tick, and send it its next commands."""
    controller = session.controller
    # The group that answered longest ago goes first, so a resumed run takes the turns that an unbroken one would.
    turns = deque(sorted(groups, key=lambda group: controller.answer_order(group.games)))
    for group in turns:
        group.send(controller.commands(group.games))
    while not session.is_over:
        group = turns[0]
        tick = group.receive(lambda: session.is_over)
        if tick is None:
            return
        session.receive(tick)
        group.send(controller.commands(group.games))
        turns.rotate()
        session.advance()


@contextmanager
def _open_groups(config: RunConfig, spec: GameSpec) -> Iterator[list[Group]]:
    """Start the games, and close them when the block ends."""
    if config.coordinator.worker_count == 0:
        count = config.games_per_worker
        with global_generators_restored(), closing(config.recipe.open(count)) as games:
            yield [InProcessGroup(games, count)]
        return

    workers: list[Worker] = []
    members: dict[int, list[tuple[Worker, int]]] = {0: [], 1: []}  # by group
    try:
        for mailboxes in _make_mailboxes(config, spec):
            worker = Worker(config.recipe, list(mailboxes.values()), config.coordinator.timeout)
            workers.append(worker)
            for index, group in enumerate(mailboxes):
                members[group].append((worker, index))
        yield [WorkerGroup(own) for own in members.values() if own]
    finally:
        for worker in workers:
            worker.hang_up()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for worker in workers:
            worker.reap(deadline)


def _make_mailboxes(config: RunConfig, spec: GameSpec) -> list[dict[int, Mailbox]]:
    """Split each worker's games between the two groups. Returns, for each worker, its mailboxes by group."""
    shared_values = len(config.game.shared_values(0))
    half, left_over = divmod(config.games_per_worker, 2)
    by_worker: list[dict[int, Mailbox]] = [{} for _ in range(config.coordinator.worker_count)]
    first_game = 0
    for group in (0, 1):
        for worker_number, mailboxes in enumerate(by_worker):
            count = half
            if worker_number % 2 == group:  # the workers' odd games go to the groups alternately
                count += left_over
            if count:
                mailboxes[group] = Mailbox(spec, range(first_game, first_game + count), shared_values)
                first_game += count
    return by_worker
