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
    games: Array

    def send(self, commands: EnvCommands) -> None: ...

    def receive(self, gives_up: Callable[[], bool]) -> Tick | None: ...


class InProcessGroup:
    def __init__(self, games: Games, count: int) -> None:
        self.games, self._batch = np.arange(count), games

    def send(self, commands: EnvCommands) -> None:
        self._commands = commands

    def receive(self, gives_up: Callable[[], bool]) -> Tick:
        return self._batch.play(self._commands)


class WorkerGroup:
    def __init__(self, members: list[tuple[Worker, int]]) -> None:
        self._members = members
        self.games = np.concatenate([worker.mailboxes[index].games for worker, index in members])

    def send(self, commands: EnvCommands) -> None:
        row = 0
        for worker, index in self._members:
            mailbox = worker.mailboxes[index]
            mailbox.put_commands(commands, slice(row, row := row + len(mailbox.games)))
            worker.send(index)

    def receive(self, gives_up: Callable[[], bool]) -> Tick | None:
        ticks = []
        for worker, index in self._members:
            if (tick := worker.receive(index, gives_up)) is None:
                return None
            ticks.append(tick)
        return Tick.join(ticks)


def coordinate(session: Session, config: RunConfig) -> None:
    with ExitStack() as games, session:  # the last save comes before the games close
        if not session.is_over:
            groups = games.enter_context(_open_groups(config, session.controller.spec))
            _replay(session, groups)
            if not session.is_over:
                _train(session, groups)


def _replay(session: Session, groups: list[Group]) -> None:
    controller = session.controller
    while controller.is_replaying:
        for group in groups:
            group.send(controller.commands(group.games))
        ticks = []
        for group in groups:
            if (tick := group.receive(lambda: session.is_over)) is None or session.is_over:
                return
            ticks.append(tick)
        session.receive(Tick.join(ticks))


def _train(session: Session, groups: list[Group]) -> None:
    controller = session.controller
    turns = deque(sorted(groups, key=lambda group: controller.answer_order(group.games)))
    for group in turns:
        group.send(controller.commands(group.games))
    while not session.is_over and (tick := turns[0].receive(lambda: session.is_over)) is not None:
        session.receive(tick)
        turns[0].send(controller.commands(turns[0].games))
        turns.rotate()
        session.advance()


@contextmanager
def _open_groups(config: RunConfig, spec: GameSpec) -> Iterator[list[Group]]:
    workers_wanted, per_worker = config.coordinator.worker_count, config.games_per_worker
    if workers_wanted == 0:
        with global_generators_restored(), closing(config.recipe.open(per_worker)) as games:
            yield [InProcessGroup(games, per_worker)]
        return

    shared_values, first = len(config.game.shared_values(0)), 0
    mailboxes: list[dict[int, Mailbox]] = [{} for _ in range(workers_wanted)]  # by worker, then by group
    for group in (0, 1):
        for number, own in enumerate(mailboxes):
            if count := (per_worker + (group + number + 1) % 2) // 2:  # odd games go to the groups alternately
                own[group] = Mailbox(spec, range(first, first := first + count), shared_values)
    workers: list[Worker] = []
    try:
        for own in mailboxes:
            workers.append(Worker(config.recipe, list(own.values()), config.coordinator.timeout))
        members = [
            [(worker, list(own).index(group)) for worker, own in zip(workers, mailboxes, strict=True) if group in own]
            for group in (0, 1)
        ]
        yield [WorkerGroup(group) for group in members if group]
    finally:
        for worker in workers:
            worker.hang_up()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for worker in workers:
            worker.reap(deadline)
