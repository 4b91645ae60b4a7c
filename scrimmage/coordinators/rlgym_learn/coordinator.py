"""The rlgym-learn coordinator: a batch of games in each of rlgym-learn's processes.

The processes form two groups that take fixed turns, as under the local coordinator, so a run is repeatable.
"""

import logging
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np

from scrimmage.config.run import RunConfig
from scrimmage.coordinators.local import fetch_states, replay, take_turns
from scrimmage.coordinators.rlgym_learn.worker import RLGymLearnWorker
from scrimmage.core.timesteps import EnvCommands, Tick
from scrimmage.games.groups import Group, WorkerGroup
from scrimmage.games.mailbox import Mailbox
from scrimmage.games.worker_process import close_workers
from scrimmage.training.loop import run_loop
from scrimmage.training.session import HostSession

log = logging.getLogger(__name__)


def coordinate(
    session: HostSession,
    config: RunConfig,
    render_delay: float | None = None,
    more_processes: Callable[[], int] = lambda: 0,
) -> None:
    """Run the session to its end.

    With a `render_delay`, one game is drawn. `more_processes` is called before each tick, and returns how many
    to add, or if negative to remove.
    """
    pool = ProcessPool(session, config.coordinator.timeout, render_delay)

    def collect() -> None:
        if more := more_processes():
            pool.resize(more)
        if not session.is_over:
            pool.take_turn()

    with closing(pool), session:  # the last save comes before the games close
        if session.is_over:
            return
        pool.start(config.workers)
        run_loop(session, collect)


class ProcessPool:
    """Shares the session's games among processes. A game that is drawn gets one more process, to itself."""

    take_turn: Callable[[], None]

    def __init__(self, session: HostSession, timeout: float, render_delay: float | None) -> None:
        self._session = session
        self._timeout = timeout
        self._render_delay = render_delay
        self._workers: list[RLGymLearnWorker] = []
        self._count = 0  # without the process whose game is drawn
        games = session.controller.games
        self._shared_games = games if render_delay is None else max(games - 1, 1)
        if session.controller.spec.saves_state:
            session.saver.before_saving = lambda: fetch_states(session, self._workers)

    def start(self, count: int) -> None:
        """Start `count` processes, bring back a checkpoint's open episodes, and send the first commands."""
        session = self._session
        games = session.controller.games
        self._count = count = min(count, self._shared_games)
        log.info("Games: %d, shared by %d of rlgym-learn's processes.", games, count)
        for numbers in np.array_split(np.arange(self._shared_games), count):
            self._add(range(numbers[0], numbers[-1] + 1))
        middle = (count + 1) // 2
        halves = self._workers[:middle], self._workers[middle:]
        groups: list[Group] = [WorkerGroup([(worker, 0) for worker in half]) for half in halves if half]
        apart = [self._add(range(games - 1, games))] if games > self._shared_games else []

        replay(session, groups + [WorkerGroup([(worker, 0)]) for worker in apart])
        self._workers[-1].render_delay = self._render_delay
        if not session.is_over:
            self.take_turn = take_turns(session, groups + [UnhurriedGroup(worker, self._timeout) for worker in apart])

    def resize(self, more: int) -> None:
        """Share the games among more processes, or fewer. The open episodes end, and their steps are learned from."""
        count = self._count + more
        if not 1 <= count <= self._shared_games:
            log.info("This run needs from 1 to %d processes, so it keeps %d.", self._shared_games, self._count)
            return
        self.close()
        controller = self._session.controller
        games = np.arange(controller.games)
        self._session.receive(Tick.lost(games, controller.commands(games).kind, fault=""))
        self.start(count)

    def close(self) -> None:
        close_workers(self._workers)
        self._workers = []

    def _add(self, games: range) -> RLGymLearnWorker:
        recipe = self._session.recipe
        mailbox = Mailbox(self._session.controller.spec, games, len(recipe.stages.names))
        self._workers.append(RLGymLearnWorker(recipe, mailbox, self._timeout))
        return self._workers[-1]


class UnhurriedGroup(WorkerGroup):
    """One worker, which passes its turn until it has replied. So a game that is drawn slows no other."""

    def __init__(self, worker: RLGymLearnWorker, timeout: float) -> None:
        super().__init__([(worker, 0)])
        self._worker = worker
        self._timeout = timeout
        self._has_commands = False
        self._deadline = 0.0

    def send(self, commands: EnvCommands) -> None:
        if not self._has_commands:  # or else these are the same again
            super().send(commands)
            self._has_commands = True
            self._deadline = time.monotonic() + self._timeout

    def receive(self, gives_up: Callable[[], bool]) -> Tick | None:
        if not self._worker.has_replied and time.monotonic() < self._deadline:  # after that, it may have hung
            return Tick(self.games[:0], {})
        self._has_commands = False
        return super().receive(gives_up)
