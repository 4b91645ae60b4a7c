"""Workers that act: each is a whole collector, and the trainer only hands out rounds and takes in their steps."""

import logging
from collections import Counter
from contextlib import closing

import numpy as np

from scrimmage.buffers.rollout import rollout_layout
from scrimmage.config.run import RunConfig
from scrimmage.controller.lending import PART, LentGames, Loan
from scrimmage.coordinators.acting_workers.serving import RoundResult, Server, Terms
from scrimmage.coordinators.acting_workers.shelf import Shelf
from scrimmage.coordinators.acting_workers.worker import ActingWorker
from scrimmage.coordinators.collectors.collector import CollectRequest
from scrimmage.coordinators.collectors.editions import Editions
from scrimmage.core.columns import row_bytes
from scrimmage.core.errors import GameError, ScrimmageError
from scrimmage.core.timesteps import Tick
from scrimmage.games.worker_process import Lost, close_workers
from scrimmage.training.layout import MOST_TICKS_IN_A_ROUND
from scrimmage.training.session import STOPPING_SECONDS, HostSession

log = logging.getLogger(__name__)

_ROOM_FOR_ACTORS = 32 << 20
_ROOM_FOR_THE_REST = 1 << 20
_ROUNDS_THAT_PROVE_HEALTH = 30  # for games whose episodes never end


def coordinate(session: HostSession, lent: LentGames, config: RunConfig) -> None:
    """Run the session to its end."""
    crew = Crew(session, lent, config)
    with closing(crew), session:  # the last save comes before the games close
        if not session.is_over:
            crew.start()
        while not session.is_over:
            crew.play_round()
            session.advance()


class Crew:
    """Carries the messages. What they say is up to `LentGames`. Between two rounds, every worker is idle."""

    def __init__(self, session: HostSession, lent: LentGames, config: RunConfig) -> None:
        self._session = session
        self._lent = lent
        self._config = config.coordinator
        self._workers: dict[Loan, ActingWorker] = {}
        self._actors = Shelf(_ROOM_FOR_ACTORS)
        self._in_step: set[Loan] = set()  # the worker has its games, and all that it has played has been taken in
        self._rounds_survived: Counter[Loan] = Counter()
        self._deaths_in_a_row: Counter[Loan] = Counter()

    def start(self) -> None:
        """Start the workers, bring a checkpoint's open episodes back, and hand them over."""
        session = self._session
        for loan in self._lent.loans:
            safeguards = self._lent.safeguards()._replace(first_game=loan.games.start)
            terms = Terms(session.controller.spec, loan.games, self._lent.recordings(), safeguards)
            self._workers[loan] = ActingWorker(
                session.recipe, terms, self._actors, _result_bytes(terms), self._config.timeout
            )
        while session.controller.is_replaying and not session.is_over:
            self._replay_a_tick()
        if session.is_over:
            return
        for (loan, worker), state in zip(self._workers.items(), self._lent.hand_out(), strict=True):
            worker.ask(Server.begin, state, loan.outliers)
        for loan, worker in self._workers.items():
            answer = worker.answer(self._session.is_stopping)
            if session.controls.stop:  # the controller still has the games, as they were
                return
            if isinstance(answer, Lost):
                self._lose(loan, answer)
            else:
                self._in_step.add(loan)
        session.saver.before_saving = self._bring_games_home
        session.saver.more_parts[PART] = self._lent.state_dict
        session.begin_collecting()

    def play_round(self) -> None:
        """An error is raised only after all that the workers have played is safe."""
        self._session.stopwatch.enter("acting")
        self._send_round()
        answers: dict[Loan, RoundResult | Lost] = {}
        errors = []
        for loan, worker in self._workers.items():
            self._session.stopwatch.enter("games")
            try:
                answer = worker.answer(self._session.is_stopping, STOPPING_SECONDS)
            except ScrimmageError as error:
                errors.append(error)
                answer = worker.replace("its worker could not go on.")
            self._session.stopwatch.enter("acting")
            if isinstance(answer, RoundResult):
                self._lent.take_steps(loan, worker.results.get(answer.recorders))
                self._in_step.add(loan)
            answers[loan] = answer

        for loan, answer in answers.items():
            if isinstance(answer, Lost):
                self._lose(loan, answer)
            else:
                self._take_episodes(loan, answer)
                errors += [answer.played.error] if answer.played.error else []
        if errors:
            raise errors[0]
        self._raise_if_hopeless(answers)

    def close(self) -> None:
        close_workers(self._workers.values())

    def _replay_a_tick(self) -> None:
        controller = self._session.controller
        sent = {loan: controller.commands(np.array(loan.games)) for loan in self._workers}
        for loan, worker in self._workers.items():
            worker.ask(Server.replay, sent[loan])
        ticks = []
        for loan, worker in self._workers.items():
            answer = worker.answer(self._session.is_stopping)
            if self._session.is_stopping():
                return
            if isinstance(answer, Lost):
                ticks.append(Tick.lost(np.array(loan.games), sent[loan].kind, answer.fault))
            else:
                ticks.append(answer.shifted(loan.games.start))
        self._session.receive(Tick.join(ticks))

    def _send_round(self) -> None:
        assignments, seeds, quota = self._lent.next_round()
        self._in_step.clear()
        self._actors.clear()
        editions = Editions(self._actors.put)
        existing = self._lent.actor_names()
        for worker, assignment, seed in zip(self._workers.values(), assignments, seeds, strict=True):
            actors = editions.changes(worker.editions, assignment.actors, existing)
            request = CollectRequest(
                actors, assignment.new_lineups, assignment.shared, quota, ticks=MOST_TICKS_IN_A_ROUND
            )
            worker.ask(Server.play_round, request, seed)

    def _take_episodes(self, loan: Loan, result: RoundResult) -> None:
        episodes, warnings, _ = result.played
        for warning in warnings:
            log.warning("Worker %d says: %s", self._lent.loans.index(loan), warning)
        self._rounds_survived[loan] += 1
        if episodes or self._rounds_survived[loan] >= _ROUNDS_THAT_PROVE_HEALTH:
            self._deaths_in_a_row[loan] = 0
        self._lent.take_episodes(loan, episodes, result.unused)

    def _lose(self, loan: Loan, lost: Lost) -> None:
        self._in_step.discard(loan)
        self._rounds_survived[loan] = 0
        self._deaths_in_a_row[loan] += 1
        log.warning("Aborted the episodes in games %d to %d, as %s", loan.games[0], loan.games[-1], lost.fault)
        self._lent.lose(loan)

    def _raise_if_hopeless(self, answers: dict[Loan, RoundResult | Lost]) -> None:
        for loan, answer in answers.items():
            if isinstance(answer, Lost) and self._deaths_in_a_row[loan] >= self._config.max_failures:
                raise GameError(
                    f"Games {loan.games[0]} to {loan.games[-1]} failed {self._config.max_failures} episodes in a row "
                    f"(coordinator.max_failures). The last time, {answer.fault}"
                )

    def _bring_games_home(self) -> None:
        at_work = {loan: worker for loan, worker in self._workers.items() if loan in self._in_step}
        for loan in self._workers.keys() - at_work:
            self._lent.lose(loan)  # if it still has any, as after an error in the middle of a round
        for worker in at_work.values():
            worker.ask(Server.state)
        games = {}
        batches = {}
        for loan, worker in at_work.items():
            answer = worker.answer(self._session.is_stopping, STOPPING_SECONDS)
            if isinstance(answer, Lost):
                self._lose(loan, answer)
            else:
                games[loan], loan.outliers, batches[loan] = answer
        self._lent.bring_home([games.get(loan) for loan in self._workers])
        self._session.controller.keep_states({loan.games: batches.get(loan) for loan in self._workers})


def _result_bytes(terms: Terms) -> int:
    """Room for a round's rows, and for those that were in flight before it."""
    rows = (MOST_TICKS_IN_A_ROUND + 1) * len(terms.games) * terms.spec.max_seats
    widest = 0
    for role, recording in terms.recordings.items():
        if recording.rows:
            widest = max(widest, row_bytes(rollout_layout(terms.spec.roles[role], recording.state_columns)))
    return rows * widest + _ROOM_FOR_THE_REST
