"""The controller of host games: it takes their ticks, and answers with commands."""

from collections.abc import Mapping

from scrimmage.controller.base import Controller, Parts
from scrimmage.controller.collector import Collector
from scrimmage.controller.game_states import join_rows
from scrimmage.controller.replay import Replay
from scrimmage.core.lineups import EpisodeResult
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import EnvCommands, Tick


class AgentController(Controller[Collector]):
    """A coordinator calls `commands` and `receive`. If the workers act, a `WorkerPool` feeds its recorders."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.collector = Collector(
            self.spec,
            self.games,
            self.actors,
            self.matchmaker.next_lineup,
            parts.shared_at(0, 0),
            self.acting_rng,
            {role: learner.recording for role, learner in parts.learners.items()},
            parts.safeguards,
        )
        self._replay: Replay | None = None
        self._displaced = 0
        self.follow_schedules()

    @property
    def is_replaying(self) -> bool:
        return self._replay is not None

    def start(self, *, can_replay: bool, displaced: int = 0, lends_games: bool = False) -> None:
        """Give every game its first command. After a resume, the open episodes are restored first.

        `displaced` is the number of open episodes that the checkpoint had, and that found no game. If the controller
        `lends_games` to other collectors, its own begins no episode.
        """
        collector = self.collector
        collector.begins_episodes = not lends_games
        seats = self.games * self.spec.max_seats
        for role, recorder in collector.recorders.items():
            recorder.reserve(self.steps_wanted[role] * 17 // 16 + 2 * seats)  # with room for last observations
        self.matchmaker.start([lineup for lineup in collector.lineups if lineup], self.actors)
        for game, lineup in enumerate(collector.lineups):
            collector.seat(game, lineup and lineup.with_known(self.actors))
        self._displaced = displaced
        self._replay = Replay(collector, self.saved_games, can_replay=can_replay)
        self.saved_games = self._replay.states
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

    def keep_states(self, batches: Mapping[range, State | None]) -> None:
        """Before a save: the `state_dict` of every batch, by its games, or None for one that is lost."""
        if not self.is_replaying:  # else those of the checkpoint still hold
            in_order = sorted(batches, key=lambda games: games.start)
            self.saved_games = join_rows([batches[games] for games in in_order], [len(games) for games in in_order])

    def _end_replay_if_done(self) -> None:
        if self._replay is None or not self._replay.is_done:
            return
        lost_games = self._replay.finish(self._displaced)
        self._replay = None
        for game in lost_games:
            self.take_result(self.collector.abort(game))
        self.collector.fill_waiting_games()
