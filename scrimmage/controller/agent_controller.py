"""Joins collecting and learning into iterations. It knows no algorithm."""

import logging
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from scrimmage.controller.collector import Collector
from scrimmage.controller.matchmaker import Matchmaker
from scrimmage.controller.replay import Replay
from scrimmage.controller.updates import Harvest, Updater
from scrimmage.core.lineups import EpisodeResult
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array, State, generator_state, make_generator, restore_generator
from scrimmage.core.timesteps import EnvCommands, Tick
from scrimmage.league.league import League
from scrimmage.learners.base import Learner
from scrimmage.metrics.episodes import EpisodeTally
from scrimmage.metrics.log import Metrics, as_json_numbers
from scrimmage.policies.actors import Actor
from scrimmage.policies.network import Network

log = logging.getLogger(__name__)


class AgentController:
    def __init__(
        self,
        spec: GameSpec,
        games: int,
        learners: Mapping[str, Learner],
        shared_at: Callable[[int], dict[str, float]],
        *,
        league: League | None = None,
        seed: int = 0,
        replay_ticks: int = 0,
        max_failures: int = 10,
    ) -> None:
        self.spec, self.league, self._shared_at = spec, league, shared_at
        self.role_steps = dict.fromkeys(learners, 0)
        self.iteration, self.games = 0, games
        self._steps_at_cut = 0
        self._updaters = {role: Updater(learner) for role, learner in learners.items()}
        self.wanted = {role: learner.steps_wanted(0) for role, learner in learners.items()}
        self.tally = EpisodeTally()
        self.matchmaker = Matchmaker(learners, league, spec.teams, make_generator(seed, "lineups"))
        live_actors: dict[str, Actor] = {role: updater.actor for role, updater in self._updaters.items()}
        self.actors = ChainMap(live_actors, league.actors if league else {})
        self._replay: Replay | None = None
        self._displaced = 0
        self.collector = Collector(
            spec,
            games,
            self.actors,
            self.matchmaker.next_lineup,
            shared_at(0),
            make_generator(seed, "acting"),
            {role: learner.recording for role, learner in learners.items()},
            replay_ticks=replay_ticks,
            max_failures=max_failures,
        )

    @property
    def steps(self) -> int:
        return sum(self.role_steps.values())

    @property
    def pending_steps(self) -> int:
        return sum(map(self._pending, self.role_steps))

    @property
    def progress(self) -> float:
        """The collected fraction of the first role's iteration."""
        for role in self.matchmaker.in_rounds:
            return self._updaters[role].learner.round_progress
        role = next(iter(self.wanted))
        return self.collector.recorders[role].steps / self.wanted[role]

    @property
    def has_enough(self) -> bool:
        """Whether a role's next update could begin."""
        return any(self.collector.recorders[role].steps >= steps > 0 for role, steps in self.wanted.items())

    @property
    def shared_values(self) -> dict[str, float]:
        return self._shared_at(self._steps_at_cut)

    @property
    def is_replaying(self) -> bool:
        return self._replay is not None

    @property
    def is_learning(self) -> bool:
        return any(updater.is_running for updater in self._updaters.values())

    @property
    def networks(self) -> dict[str, Network]:
        """The newest that no update is changing."""
        return {
            role: (each.actor if each.is_running else each.learner).network for role, each in self._updaters.items()
        }

    def start(self, *, can_replay: bool) -> None:
        """Give every game its first order. Open episodes from a checkpoint are played back first."""
        seats = len(self.collector.lineups) * self.spec.max_seats
        for role, recorder in self.collector.recorders.items():
            recorder.reserve(self.wanted[role] * 17 // 16 + 2 * seats)  # with room for last observations
        self.matchmaker.start(list(filter(None, self.collector.lineups)), self.actors)
        for game, lineup in enumerate(self.collector.lineups):
            self.collector.seat(game, lineup and lineup.with_known(self.actors))
        self._replay = Replay(self.collector, is_possible=can_replay)
        self._end_replay_if_done()

    def set_present(self, games: Array, is_present: bool) -> None:
        """A game that no process plays must hold no lineup, or a round would never end."""
        for game in games.tolist():
            if is_present:
                self.collector.absent.discard(game)
            elif lineup := self.collector.withdraw(game):
                self.matchmaker.take_back(lineup)
        self.collector.fill_waiting_games()

    def commands(self, games: Array) -> EnvCommands:
        """What these games must do next. Asking again gives the same commands until they have been answered."""
        return self._replay.commands(games) if self._replay else self.collector.standing.take(games)

    def receive(self, tick: Tick) -> None:
        if self._replay:
            self._replay.receive(tick)
            self._end_replay_if_done()
            return
        steps, results = self.collector.receive(tick)
        for role, count in steps.items():
            self.role_steps[role] += count
        for result in results:
            self.take_result(result)
        if any(result.aborted for result in results) and self.matchmaker.has_queue:
            self.collector.fill_waiting_games()
        self.collector.faults.raise_if_hopeless()

    def absorb(self, role: str, collected: Any, carried: Array | None) -> Array:
        """Take what a collector on another machine has recorded. See `TrajectoryRecorder.absorb`."""
        self.role_steps[role] += collected.steps
        self.collector.ticks += 1
        return self.collector.recorders[role].absorb(collected, carried)

    def learn(self) -> Iterator[Metrics]:
        """Cut and learn for each role that has enough, and yield a line of metrics for each finished update."""
        may_cut = not self.matchmaker.in_rounds
        if ends_round := not self.is_replaying and self.matchmaker.is_round_over():
            for updater in self._updaters.values():
                updater.learner.end_round()
            may_cut = self.matchmaker.is_round_over()
        for role, updater in self._updaters.items():
            if may_cut and updater.has_result and updater.learner.in_rounds:  # its update failed before a resume
                yield self._finish_update(role)
            elif may_cut and self.collector.recorders[role].steps >= self.wanted[role]:
                if updater.harvest is not None:
                    yield self._finish_update(role)
                self._cut(role)
            if updater.has_result and (may_cut or updater.is_running):
                yield self._finish_update(role)
        if ends_round:
            self.collector.fill_waiting_games()

    def finish_running_updates(self) -> Iterator[Metrics]:
        for role, updater in self._updaters.items():
            if updater.is_running:
                yield self._finish_update(role)

    def state_dict(self, *, with_buffer: bool = True, with_pending: bool = True) -> dict[str, State]:
        """A checkpoint's parts. Without the pending data, its steps are not counted either."""
        learners = {role: updater.learner.state_dict() for role, updater in self._updaters.items()}
        buffers = {role: state.pop("buffer", {}) for role, state in learners.items()}
        unfinished = {role: state.pop("pending", {}) for role, state in learners.items()}
        matchmaker = self.matchmaker.state_dict()
        dealt = matchmaker.pop("pending")
        training = {
            "role_steps": {
                role: steps if with_pending else steps - self._pending(role) for role, steps in self.role_steps.items()
            },
            "iteration": self.iteration,
            "steps_at_cut": self._steps_at_cut,
            "dealer": matchmaker,
            "acting_generator": generator_state(self.collector.rng),
            "learners": learners,
        }
        policy = {role: updater.learner.network.snapshot() for role, updater in self._updaters.items()}
        parts: dict[str, State] = {"policy": policy, "training": training}
        if self.league:
            parts["league"] = self.league.state_dict()
        if with_buffer:
            parts["buffer"] = buffers
        if with_pending:
            parts["pending"] = {
                "collector": self.collector.state_dict(),
                "updaters": {role: updater.state_dict() for role, updater in self._updaters.items()},
                "learners": unfinished,
                "dealer": dealt,
                "tally": self.tally.state_dict(),
            }
        return parts

    def load_state_dict(self, parts: Mapping[str, State], snapshots: Mapping[str, State]) -> None:
        training, pending = parts["training"], parts.get("pending")
        self.role_steps = {role: training["role_steps"][role] for role in self.role_steps}
        self.iteration, self._steps_at_cut = training["iteration"], training["steps_at_cut"]
        self.matchmaker.load_state_dict(training["dealer"] | {"pending": pending and pending["dealer"]})
        restore_generator(self.collector.rng, training["acting_generator"])
        self._follow_schedules()
        for role, updater in self._updaters.items():
            updater.learner.network.restore(parts["policy"][role])
            buffer = parts.get("buffer", {}).get(role, {})
            unfinished = pending["learners"][role] if pending else {}
            updater.learner.load_state_dict(training["learners"][role] | {"buffer": buffer, "pending": unfinished})
            updater.load_state_dict(pending["updaters"][role] if pending else {})
        if self.league and "league" in parts:
            self.league.load_state_dict(parts["league"], snapshots)
        if pending:
            self.tally.load_state_dict(pending["tally"])
            self._displaced = len(self.collector.load_state_dict(pending["collector"]))

    def prefix(self, role: str) -> str:
        """What begins the names of a role's metrics."""
        return f"{role}/" if len(self._updaters) > 1 else ""

    def _pending(self, role: str) -> int:
        harvest = self._updaters[role].harvest
        return self.collector.recorders[role].steps + (harvest.collected.steps if harvest else 0)

    def take_result(self, result: EpisodeResult) -> None:
        self.tally.count(aborted=result.aborted)
        if scored := self.matchmaker.take_result(result):
            self.tally.add(f"league/win_rate/{scored[0]}", scored[1])
        if result.aborted:
            return
        for seat in result.seats:
            if seat.player.learns:
                for prefix in {"", self.prefix(seat.role)}:
                    self.tally.add(f"{prefix}episode_return", seat.total_reward)
                    self.tally.add(f"{prefix}episode_length", seat.decisions)
        for name, value in result.stats.items():
            self.tally.add(f"game/{name}", value)

    def _cut(self, role: str) -> None:
        metrics = self.tally.take(self.games)
        if self.prefix(role):
            metrics[f"{role}/steps"] = self.role_steps[role]
        if self.league:
            acting = {name: updater.actor.network for name, updater in self._updaters.items()}
            metrics |= as_json_numbers(self.league.end_iteration(self.steps, acting))
        own = self._updaters[role].learner.end_iteration()
        metrics |= as_json_numbers({self.prefix(role) + name: value for name, value in own.items()})
        self._updaters[role].begin(Harvest(self.collector.recorders[role].cut(), self.steps, metrics))
        self._steps_at_cut = self.steps
        self._follow_schedules()

    def _follow_schedules(self) -> None:
        self.wanted = {role: each.learner.steps_wanted(self._steps_at_cut) for role, each in self._updaters.items()}
        self.collector.share(self.shared_values)
        if self.league:
            self.league.follow_schedules(self._steps_at_cut)

    def _finish_update(self, role: str) -> Metrics:
        harvest, learned = self._updaters[role].finish()
        self.iteration += 1
        learned = {self.prefix(role) + name: value for name, value in learned.items()}
        return {"iteration": self.iteration, "steps": harvest.steps, **harvest.metrics, **learned}

    def _end_replay_if_done(self) -> None:
        if self._replay is None or not self._replay.is_done:
            return
        restored, lost = self._replay.outcome()
        self._replay = None
        for game in lost:
            self.take_result(self.collector.abort(game))
        self.collector.fill_waiting_games()
        if restored or lost or self._displaced:
            note = " Their steps are still learned from." if lost or self._displaced else ""
            log.info("Open episodes: %d continued, %d aborted.%s", len(restored), len(lost) + self._displaced, note)
