"""Games that take their turn together, in this process or in workers."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from scrimmage.core.state import Array, take_rows
from scrimmage.core.timesteps import EnvCommands, Tick
from scrimmage.games.batch import Games
from scrimmage.games.worker import Worker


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
        self.batch = games

    def send(self, commands: EnvCommands) -> None:
        self._commands = commands

    def receive(self, gives_up: Callable[[], bool]) -> Tick:
        return self.batch.play(self._commands)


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
            worker.send(index, commands.state and take_rows(commands.state, np.arange(start, end)))
            start = end

    def receive(self, gives_up: Callable[[], bool]) -> Tick | None:
        ticks = []
        for worker, index in self._members:
            tick = worker.receive(index, gives_up)
            if tick is None:
                return None
            ticks.append(tick)
        return Tick.join(ticks)
