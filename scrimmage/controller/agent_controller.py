"""The loop: collect until a role has enough steps, learn from them, and go on. It knows no algorithm."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from scrimmage.controller.collector import Collector, Safeguards
from scrimmage.controller.game_states import join_rows
from scrimmage.controller.matchmaker import Matchmaker
from scrimmage.controller.replay import Reload, Replay, Restoration
from scrimmage.controller.updates import PendingUpdate, Updater
from scrimmage.core.lineups import EpisodeResult
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array, State, make_generator
from scrimmage.core.timesteps import EnvCommands, Tick
from scrimmage.league.config import LeagueConfig
from scrimmage.league.league import League
from scrimmage.learners.base import Learner
from scrimmage.metrics.episodes import EpisodeTally, role_prefixes
from scrimmage.metrics.log import Metrics, as_json_numbers
from scrimmage.policies.actors import Actor
from scrimmage.policies.network import Network


class Learned(NamedTuple):
    """A finished update."""

    role: str
    metrics: Metrics


class AgentController:
    """A coordinator calls `commands` and `receive`. The session calls `learn` and `start_updates` in between.

    Its parts are for this package alone: `saving` saves them, and `lending` and `remote` serve collectors elsewhere.
    """

    def __init__(
        self,
        spec: GameSpec,
        games: int,
        learners: Mapping[str, Learner],
        league: League | None,
        shared_at: Callable[[int, int], dict[str, float]],  # from the step count and the stage
        seed: int,
        safeguards: Safeguards,
    ) -> None:
        self.spec = spec
        self.games = games
        self.league = league
        self.iteration = 0
        self.role_steps = dict.fromkeys(learners, 0)
        self.schedule_steps = 0  # the step count when the last rollout was taken; schedules move only then
        self.stage = 0
        self.updaters = {role: Updater(learner) for role, learner in learners.items()}
        self.matchmaker = Matchmaker(learners, league, spec.teams, make_generator(seed, "lineups"))
        self._prefixes = role_prefixes(learners)
        self.tally = EpisodeTally(self._prefixes)
        live_actors: dict[str, Actor] = {role: updater.actor for role, updater in self.updaters.items()}
        self.actors = ChainMap(live_actors, league.actors if league else {})
        self.collector = Collector(
            spec,
            games,
            self.actors,
            self.matchmaker.next_lineup,
            shared_at(0, 0),
            make_generator(seed, "acting"),
            {role: learner.recording for role, learner in learners.items()},
            safeguards,
        )
        self._shared_at = shared_at
        self.saved_games: State | None = None  # the games' own states at the last save, if they can give them
        self._replay: Restoration | None = None
        self._displaced = 0
        self.follow_schedules()

    # Collecting.

    def start(self, *, can_replay: bool, displaced: int = 0, lends_games: bool = False) -> None:
        """Give every game its first command. After a resume, the open episodes are brought back first.

        `displaced` is the number of open episodes that the checkpoint had, and that found no game. If the controller
        `lends_games` to other collectors, its own begins no episode.
        """
        collector = self.collector
        if lends_games:
            collector.absent.update(range(self.games))
        seats = self.games * self.spec.max_seats
        for role, recorder in collector.recorders.items():
            recorder.reserve(self.steps_wanted[role] * 17 // 16 + 2 * seats)  # with room for last observations
        self.matchmaker.start([lineup for lineup in collector.lineups if lineup], self.actors)
        for game, lineup in enumerate(collector.lineups):
            collector.seat(game, lineup and lineup.with_known(self.actors))
        self._displaced = displaced
        self._replay = self._restoration(can_replay=can_replay)
        self._end_replay_if_done()

    def commands(self, games: Array) -> EnvCommands:
        """What these games must do next. Asking again gives the same commands until they have been answered."""
        return (self._replay or self.collector).commands(games)

    def receive(self, tick: Tick) -> None:
        """Take the games' answer to their commands, and work out their next."""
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
        self.collector.raise_if_hopeless()

    def take_result(self, result: EpisodeResult) -> None:
        """Tell the learners, the league and the metrics of an episode that has ended."""
        league_score = self.matchmaker.take_result(result)
        self.tally.add_episode(result, league_score)

    def answer_order(self, games: Array) -> int:
        """Lower for the games that answered longer ago, also across a resume."""
        return int(self.collector.answered_at[games].max())

    def set_present(self, games: Array, is_present: bool) -> None:
        """Say whether a process plays these games. One that is absent holds no lineup, or a round would never end."""
        for game in games.tolist():
            if is_present:
                self.collector.absent.discard(game)
            elif lineup := self.collector.withdraw(game):
                self.matchmaker.take_back(lineup)
        self.collector.fill_waiting_games()

    def keep_states(self, batches: Mapping[range, State | None]) -> None:
        """Before a save: the `state_dict` of every batch, by its games, or None for one that is lost."""
        if not self.is_replaying:  # else those of the checkpoint still hold
            in_order = sorted(batches, key=lambda games: games.start)
            self.saved_games = join_rows([batches[games] for games in in_order], [len(games) for games in in_order])

    def _restoration(self, *, can_replay: bool) -> Restoration:
        has_states = self.saved_games is not None
        if not can_replay:
            cause = "This coordinator cannot bring them back."
        elif self.spec.saves_state and not has_states:
            cause = "This game goes on from a saved state, and the checkpoint has none."
        elif has_states and not self.spec.saves_state:
            cause = "The checkpoint has their state, which this game cannot load."
        else:
            return Reload(self.collector, self.saved_games) if has_states else Replay(self.collector)
        self.saved_games = None
        nothing = Reload(self.collector, None)
        nothing.causes.add(cause)
        return nothing

    def _end_replay_if_done(self) -> None:
        if self._replay is None or not self._replay.is_done:
            return
        lost_games = self._replay.finish(self._displaced)
        self._replay = None
        for game in lost_games:
            self.take_result(self.collector.abort(game))
        self.collector.fill_waiting_games()

    # Learning.

    def learn(self) -> Iterator[Learned]:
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
        """Do what was due before the next tick, and what a failed update cut short before a resume."""
        waiting = [updater for updater in self.updaters.values() if updater.pending and not updater.is_running]
        if not waiting or self.matchmaker.in_rounds:
            return
        # An overlapped update may have failed just as the next iteration was waiting for it.
        if any(updater.is_ready for updater in waiting) or any(map(self._has_enough_steps, self.updaters)):
            yield from self.learn()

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
        rollout, _ = self.collector.take_rollout(role)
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
        return self._replay is not None

    @property
    def is_learning(self) -> bool:
        return any(updater.is_running for updater in self.updaters.values())

    @property
    def networks(self) -> dict[str, Network]:
        """Each role's policy as trained so far. It is whole only while `is_learning` is false."""
        return {role: updater.learner.network for role, updater in self.updaters.items()}
