"""The trainer's record of the workers that act. It writes their requests and takes in their results.

It knows no transport and reads no clock. So a run is repeatable if the results come in a fixed order.
"""

import logging
import math
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from scrimmage.controller.agent_controller import AgentController
from scrimmage.controller.game_states import join_games, take_games
from scrimmage.controller.workers.collector import CollectRequest, CollectResult, WorkerSetup
from scrimmage.controller.workers.weights import WeightCache
from scrimmage.core.lineups import EpisodeResult, Lineup, draw_seed
from scrimmage.core.state import State
from scrimmage.core.timesteps import DRAW, WAIT

log = logging.getLogger(__name__)

_RESULTS_THAT_PROVE_HEALTH = 30  # for games whose episodes never end


@dataclass(eq=False)
class WorkerState:
    """What the trainer knows of one worker."""

    number: int
    games: range
    seats: slice  # in the trainer's recorders, which keep each seat's row in flight
    outliers: State  # the state of its outlier guard, at the start or at the last save
    lineups: dict[int, Lineup] = field(default_factory=dict)  # by id: those being played, and then the spares
    actor_versions: dict[str, Hashable] = field(default_factory=dict)  # by name: the actors that it has
    policy_versions: dict[str, int] = field(default_factory=dict)  # by role: the updates made at its last request
    quota: dict[str, int] = field(default_factory=dict)  # of its last request
    dropped_roles: list[str] = field(default_factory=list)  # those whose steps in its last result were too old
    episodes_last_time: int = 0
    results: int = 0  # since its process started

    @property
    def is_healthy(self) -> bool:
        """Whether its last result shows that its games can be played without killing it."""
        return self.episodes_last_time > 0 or self.results >= _RESULTS_THAT_PROVE_HEALTH


class WorkerPool:
    """The controller's own collector plays no game. The workers' steps go into its recorders."""

    def __init__(self, controller: AgentController, weights: WeightCache) -> None:
        self._controller = controller
        self._collector = controller.collector
        self._matchmaker = controller.matchmaker
        self._weights = weights
        self._workers_added = 0

    def add(self, games: range) -> WorkerState:
        """A new worker. No other may have any of these game numbers."""
        max_seats = self._controller.spec.max_seats
        seats = slice(games.start * max_seats, games.stop * max_seats)
        worker = WorkerState(self._workers_added, games, seats, self._collector.outliers.state_dict())
        self._workers_added += 1
        for recorder in self._collector.recorders.values():
            recorder.reserve_seats(seats.stop)
        return worker

    def setup(self, worker: WorkerState) -> WorkerSetup:
        controller = self._controller
        recordings = {role: updater.learner.recording for role, updater in controller.updaters.items()}
        safeguards = self._collector.safeguards
        return WorkerSetup(controller.spec, worker.games, controller.shared_values, recordings, safeguards)

    def release_own_games(self) -> None:
        """For workers that bring new games: the controller's games give back the lineups that they were to play."""
        self._collector.begins_episodes = False
        for game, lineup in enumerate(self._collector.lineups):
            if lineup is not None:
                self._matchmaker.take_back(lineup)
                self._collector.seat(game, None)
        self._collector.standing.kind[:] = WAIT

    def league_networks(self) -> list[State]:
        """The stored networks that a worker may be asked to rebuild."""
        league = self._controller.league
        return [network for bot in league.snapshots.values() for network in bot.values()] if league else []

    def note_working(self, workers: Collection[WorkerState]) -> None:
        """For the metrics, where workers come and go."""
        self._controller.games = sum(len(worker.games) for worker in workers)
        self._controller.tally.add("collectors", len(workers))

    # Requests.

    def steps_wanted(self) -> dict[str, int]:
        """By role: the steps of an iteration. It is empty for a generation, which ends with its last episode."""
        return {} if self._matchmaker.in_rounds else self._controller.steps_wanted

    def steps_lacking(self, busy: Collection[WorkerState] = ()) -> dict[str, int]:
        """By role: the steps that the iteration still needs, less those that the `busy` workers were asked for."""
        return {
            role: wanted - self._collector.steps_recorded(role) - sum(worker.quota[role] for worker in busy)
            for role, wanted in self.steps_wanted().items()
        }

    def requests(self, workers: Collection[WorkerState], steps: Mapping[str, int]) -> dict[WorkerState, CollectRequest]:
        """A request for each of these idle workers that has anything to play. They share the `steps`, by role."""
        controller = self._controller
        new_lineups = self._deal_lineups(workers)
        requests = {}
        for worker in workers:
            if not worker.lineups:
                continue
            worker.quota = {role: max(math.ceil(count / len(workers)), 1) for role, count in steps.items()}
            worker.policy_versions = {role: controller.actors[role].version for role in controller.spec.roles}
            requests[worker] = CollectRequest(
                actors=self._weights.changes(worker.actor_versions, worker.lineups.values(), controller.actors),
                lineups=new_lineups[worker],
                shared=controller.shared_values,
                seed=draw_seed(self._collector.acting.rng),
                dropped_roles=worker.dropped_roles,
                quota=worker.quota,
            )
        return requests

    def _deal_lineups(self, workers: Collection[WorkerState]) -> dict[WorkerState, list[Lineup]]:
        """Each worker's new lineups. They go to the workers in turn, so that all share the end of a generation."""
        dealt: dict[WorkerState, list[Lineup]] = {worker: [] for worker in workers}
        wanted = {worker: len(worker.games) + self._spares(worker) for worker in workers}
        for place in range(max(wanted.values(), default=0)):
            for worker in workers:
                if len(worker.lineups) <= place < wanted[worker]:
                    lineup = self._matchmaker.next_lineup()
                    if lineup is None:
                        return dealt
                    worker.lineups[lineup.id] = lineup
                    dealt[worker].append(lineup)
        return dealt

    def _spares(self, worker: WorkerState) -> int:
        """A game that finds no spare lineup waits for the next request."""
        if self._matchmaker.in_rounds:  # few, or one worker would have to play the end of the generation alone
            return worker.episodes_last_time
        return len(worker.games) // 2 + 2 * worker.episodes_last_time

    # Results.

    def receive(self, results: Iterable[tuple[WorkerState, CollectResult]], max_lag: int | None = None) -> None:
        """Take in the steps of all results first, so that an error loses none, and then their episodes.

        Steps whose policy is more than `max_lag` updates old are dropped.
        """
        received = []
        for worker, result in results:
            self._take_steps(worker, result, max_lag)
            received.append((worker, result))
        for worker, result in received:
            for warning in result.warnings:
                log.warning("Worker %d says: %s", worker.number, warning)
            worker.results += 1
            self._take_episodes(worker, result.episodes, result.unused)
        for _, result in received:
            if result.error is not None:
                raise result.error

    def lose(self, worker: WorkerState, *, may_be_the_games_fault: bool) -> None:
        """The worker's process is gone, and so are its open episodes. A new process may take its place.

        A trial is given up after a few aborts. One that cannot be its game's fault does not count toward that.
        """
        for recorder in self._collector.recorders.values():
            recorder.abandon(worker.seats)
        aborted = []
        unused = []
        for place, lineup in enumerate(worker.lineups.values()):
            result = EpisodeResult(lineup, [], DRAW, {}, aborted=True)
            if place >= len(worker.games):
                unused.append(lineup.id)
            elif lineup.on_trial() and not may_be_the_games_fault:
                self._controller.tally.add_episode(result)
                unused.append(lineup.id)
            else:
                aborted.append(result)
        self._take_episodes(worker, aborted, unused)
        worker.actor_versions.clear()
        worker.episodes_last_time = 0
        worker.results = 0

    def _take_steps(self, worker: WorkerState, result: CollectResult, max_lag: int | None) -> None:
        controller = self._controller
        worker.dropped_roles = []
        for role, recorder in self._collector.recorders.items():
            lag = controller.actors[role].version - worker.policy_versions[role]
            if max_lag is not None and lag > max_lag:
                worker.dropped_roles.append(role)
                recorder.abandon(worker.seats)
            else:
                recorder.catch_up(worker.seats, result.recorders[role])
                controller.role_steps[role] += result.steps[role]
        if max_lag is not None:
            controller.tally.add_up("steps_dropped", sum(result.steps[role] for role in worker.dropped_roles))
        self._collector.ticks += 1

    def _take_episodes(self, worker: WorkerState, episodes: list[EpisodeResult], unused: list[int]) -> None:
        for lineup_id in reversed(unused):
            self._matchmaker.take_back(worker.lineups.pop(lineup_id))
        worker.episodes_last_time = len(episodes)
        for episode in episodes:
            del worker.lineups[episode.lineup.id]
            self._controller.take_result(episode)

    # Saving and resuming. Only local workers continue their episodes after a resume.

    def lend_episodes(self, workers: Iterable[WorkerState]) -> dict[WorkerState, State]:
        """For each worker, the `state_dict` with which its collector begins. Call this once the replay is over."""
        games = self._collector.games_state()
        states = {}
        for worker in workers:
            seated = self._collector.lineups[worker.games.start : worker.games.stop]
            worker.lineups = {lineup.id: lineup for lineup in seated if lineup}
            recorders = {role: recorder.lend(worker.seats) for role, recorder in self._collector.recorders.items()}
            states[worker] = {"recorders": recorders, "games": take_games(games, worker.games)}
        return states

    def return_episodes(self, states: Mapping[WorkerState, State | None]) -> None:
        """Before a save: every worker's `games_state` in order, or None for a worker that has no open episode.

        The checkpoint is then the same as that of a controller that acts for the games itself.
        """
        games = [
            state or self.setup(worker).make_collector({}, lambda: None).games_state()
            for worker, state in states.items()
        ]
        self._collector.load_games(join_games(games))


def workers_state(workers: Iterable[WorkerState]) -> State:
    """What an exact resume needs, besides the controller's state."""
    return {"loans": [{"episodes_last_time": each.episodes_last_time, "outliers": each.outliers} for each in workers]}


def load_workers(workers: Collection[WorkerState], state: State | None) -> None:
    """From `workers_state`, unless the number of workers has changed."""
    if state and len(state["loans"]) == len(workers):
        for worker, saved in zip(workers, state["loans"], strict=True):
            worker.episodes_last_time = saved["episodes_last_time"]
            worker.outliers = saved["outliers"]
