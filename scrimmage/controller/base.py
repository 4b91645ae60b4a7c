"""The controller: it holds the learners and the league, and knows when a role has enough steps to learn from."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from scrimmage.buffers.recording import Collected
from scrimmage.controller.collector import Safeguards
from scrimmage.controller.matchmaker import Matchmaker
from scrimmage.controller.updates import PendingUpdate, Updater
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State, make_generator
from scrimmage.league.config import LeagueConfig
from scrimmage.league.league import League
from scrimmage.learners.base import Learner
from scrimmage.metrics.episodes import EpisodeMetrics, role_prefixes
from scrimmage.metrics.log import Metrics, as_json_numbers
from scrimmage.policies.actors import Actor
from scrimmage.policies.network import Network


class Learned(NamedTuple):
    """A finished update."""

    role: str
    metrics: Metrics


class Parts(NamedTuple):
    """What a controller is made of."""

    spec: GameSpec
    games: int
    learners: Mapping[str, Learner]
    league: League | None
    shared_at: Callable[[int, int], dict[str, float]]  # from the step count and the stage
    seed: int
    safeguards: Safeguards


class Collecting(Protocol):
    """What the loop and a checkpoint need of a collector, for host games or for a vector game."""

    ticks: int

    def steps_recorded(self, role: str) -> int: ...
    def take_rollout(self, role: str) -> Collected: ...
    def share(self, values: Mapping[str, float]) -> None: ...
    def fill_waiting_games(self) -> None: ...
    def outliers_state(self) -> State: ...
    def load_outliers(self, training: State) -> None: ...
    def state_dict(self) -> State: ...
    def load_state_dict(self, state: State) -> int: ...


CollectorType = TypeVar("CollectorType", bound=Collecting)


class Controller(Generic[CollectorType]):
    """A subclass collects. The loop calls `learn` and `start_updates` between its ticks.

    Its parts are for this package alone, and `saving` saves them.
    """

    collector: CollectorType

    def __init__(self, parts: Parts) -> None:
        self.spec = parts.spec
        self.games = parts.games
        self.league = parts.league
        self.iteration = 0
        self.role_steps = dict.fromkeys(parts.learners, 0)
        self.schedule_steps = 0  # the step count when the last rollout was taken; schedules move only then
        self.stage = 0
        self.updaters = {role: Updater(learner) for role, learner in parts.learners.items()}
        lineups_rng = make_generator(parts.seed, "lineups")
        self.matchmaker = Matchmaker(parts.learners, self.league, self.spec.teams, lineups_rng)
        self.acting_rng = make_generator(parts.seed, "acting")
        self._prefixes = role_prefixes(parts.learners)
        self.tally = EpisodeMetrics(self._prefixes)
        live_actors: dict[str, Actor] = {role: updater.actor for role, updater in self.updaters.items()}
        self.actors = ChainMap(live_actors, self.league.actors if self.league else {})
        self._shared_at = parts.shared_at
        self.saved_games: State | None = None  # host games' own states at the last save, if they can give them

    def due_updates(self) -> Iterator[Learned]:
        """End the iteration of each role that has enough steps, and yield each update that has finished."""
        # While a learner plays in rounds, as ES does, all roles learn only when a round is over.
        ends_round = self.is_round_over
        if ends_round:
            for updater in self.updaters.values():
                updater.learner.end_round()  # it may ask for another at once
        may_learn = not self.matchmaker.in_rounds or (ends_round and self.is_round_over)

        for role, updater in self.updaters.items():
            if may_learn and updater.pending and updater.learner.in_rounds:  # it failed before a resume
                yield self._finish_update(role)
            elif may_learn and self._has_enough_steps(role):
                if updater.pending:
                    yield self._finish_update(role)
                self._end_iteration(role)
            if updater.is_ready and (may_learn or updater.is_running):
                yield self._finish_update(role)
        if ends_round:
            self.collector.fill_waiting_games()

    def start_updates(self) -> None:
        """Start the updates that overlap with collecting. Until this call, they have changed no weight."""
        for updater in self.updaters.values():
            updater.start()

    def finish_running_updates(self) -> Iterator[Learned]:
        """Wait for the updates that `start_updates` started."""
        for role, updater in self.updaters.items():
            if updater.is_running:
                yield self._finish_update(role)

    def finish_failed_updates(self) -> Iterator[Learned]:
        """After a resume, repeat the updates that had failed when the run was saved."""
        waiting = [updater for updater in self.updaters.values() if updater.pending and not updater.is_running]
        if not waiting or self.matchmaker.in_rounds:
            return
        # An overlapped update may have failed just as the next iteration was waiting for it.
        if any(updater.is_ready for updater in waiting) or any(map(self._has_enough_steps, self.updaters)):
            yield from self.due_updates()

    def follow_schedules(self) -> None:
        """Bring what the config schedules to where it stands at `schedule_steps`."""
        steps = self.schedule_steps
        self.steps_wanted = {role: updater.learner.steps_wanted(steps) for role, updater in self.updaters.items()}
        self.shared_values = self._shared_at(steps, self.stage)
        self.collector.share(self.shared_values)
        if self.league:
            self.league.follow_schedules(steps)

    def enter_stage(self, stage: int, learners: Mapping[str, Any], league: LeagueConfig | None) -> None:
        """Take on a stage's configs, before the first tick of an iteration. Games follow at their next reset."""
        self.stage = stage
        for role, updater in self.updaters.items():
            updater.learner.reconfigure(learners[role])
        if self.league and league:
            self.league.reconfigure(league)
        self.follow_schedules()

    def mark_open_episodes(self, *, with_opponents: bool) -> None:
        """The game or the opponents have just changed. Lines of metrics will say if they have older episodes."""
        self.tally.mark_as_older(self.matchmaker.issued)
        for updater in self.updaters.values():
            updater.learner.forget_fitness()

    def _has_enough_steps(self, role: str) -> bool:
        return self.collector.steps_recorded(role) >= self.steps_wanted[role]

    def _end_iteration(self, role: str) -> None:
        updater = self.updaters[role]
        metrics = self.tally.take(self.games)
        if len(self.updaters) > 1:
            metrics |= self._named_for(role, {"steps": self.role_steps[role]})
        if self.league:
            that_played = {name: each.actor.network for name, each in self.updaters.items()}
            metrics |= self.league.end_iteration(self.steps, that_played)
        metrics |= self._named_for(role, updater.learner.end_iteration())
        rollout = self.collector.take_rollout(role)
        updater.hold(PendingUpdate(rollout, self.steps, as_json_numbers(metrics)))
        self.schedule_steps = self.steps
        self.follow_schedules()

    def _finish_update(self, role: str) -> Learned:
        update, metrics = self.updaters[role].finish()
        self.iteration += 1
        counts: Metrics = {"iteration": self.iteration, "steps": update.steps}
        return Learned(role, counts | update.metrics | self._named_for(role, metrics))

    def _named_for(self, role: str, metrics: Metrics) -> Metrics:
        return {self._prefixes[role] + name: value for name, value in metrics.items()}

    # Where the run stands.

    @property
    def steps(self) -> int:
        return sum(self.role_steps.values())

    @property
    def position(self) -> tuple[int, int]:
        """It changes with every tick and every update."""
        return self.collector.ticks, self.iteration

    @property
    def progress(self) -> float:
        """The collected share of the round, or else of the first role's iteration."""
        if self.matchmaker.in_rounds:
            return self.updaters[self.matchmaker.in_rounds[0]].learner.round_progress()
        role = next(iter(self.updaters))
        return self.collector.steps_recorded(role) / self.steps_wanted[role]

    @property
    def is_round_over(self) -> bool:
        return not self.is_replaying and self.matchmaker.is_round_over()

    @property
    def is_replaying(self) -> bool:
        """Whether open episodes are being brought back, after a resume."""
        return False

    @property
    def is_learning(self) -> bool:
        return any(updater.is_running for updater in self.updaters.values())

    @property
    def networks(self) -> dict[str, Network]:
        """Each role's policy as it is evaluated and saved. Ask for it only while `is_learning` is false."""
        return {role: updater.learner.played_network() for role, updater in self.updaters.items()}
