"""The collecting half of the controller: ticks in, commands out. It needs only actors and lineups."""

from collections.abc import Callable, Mapping

import numpy as np

from scrimmage.buffers.recording import Recording
from scrimmage.buffers.trajectories import Decisions
from scrimmage.controller.episode_log import EpisodeLog
from scrimmage.controller.faults import FaultWatch
from scrimmage.controller.scoreboard import Scoreboard
from scrimmage.core.lineups import MAIN, EpisodeResult, Lineup
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import DRAW, RESET, STEP, WAIT, Ending, EnvCommands, Tick, Timesteps
from scrimmage.policies.actors import Actor, act_together


class Collector:
    """Always holds a standing order for every game: the one that the game has yet to answer."""

    def __init__(
        self,
        spec: GameSpec,
        games: int,
        actors: Mapping[str, Actor],
        next_lineup: Callable[[], Lineup | None],
        shared: Mapping[str, float],
        rng: np.random.Generator,
        recordings: Mapping[str, Recording],
        *,
        replay_ticks: int = 0,
        max_failures: int = 10,
    ) -> None:
        self.spec, self._actors, self._next_lineup, self.rng = spec, actors, next_lineup, rng
        self.recordings, seats = recordings, games * spec.max_seats
        self.recorders = {name: recordings[name].recorder(role, seats) for name, role in spec.roles.items()}
        self.standing = EnvCommands.waiting(spec, games, len(shared))
        self.lineups: list[Lineup | None] = [None] * games
        self.log = EpisodeLog(spec, games, list(shared), replay_ticks)
        self.ordered_at = np.zeros(games, np.int64)  # tells a resumed coordinator whose turn it is
        self.ticks = 0
        self.absent: set[int] = set()  # games that no process plays at present, and that get no lineup
        self._max_ticks = min(filter(None, [each.max_ticks for each in recordings.values()]), default=None)
        self._scoreboard = Scoreboard(spec, games, [role for role, each in recordings.items() if each.last_obs])
        self.faults = FaultWatch(max_failures)
        self._actor_numbers: dict[str, int] = {}
        self._actor_names: list[str] = []
        self._has_variants = False
        # By game and team: the actor's number, whether it learns, and its variant.
        self._casts = {role: np.zeros((games, spec.max_seats, 3), np.int32) for role in spec.roles}
        self.share(shared)

    def share(self, values: Mapping[str, float]) -> None:
        """These values go out with every order from now on."""
        self._shared = np.array(list(values.values()), np.float64)
        self.log.note_shared(self._shared)

    def fill_waiting_games(self) -> None:
        for game in np.flatnonzero(self.standing.kind == WAIT).tolist():
            self._begin_episode(game)

    def receive(self, tick: Tick) -> tuple[dict[str, int], list[EpisodeResult]]:
        """Take the games' answers and replace their commands. Returns the new steps by role, and the ended episodes."""
        # Acting is what can fail, so it comes before any change.
        choices = {role: self._choose(role, rows) for role, rows in tick.roles.items() if rows.rows}
        self.log.append(tick.games, self.standing)
        self.ticks += 1
        self.ordered_at[tick.games] = self.ticks
        self.standing.kind[tick.games] = STEP
        self.standing.shared[tick.games] = self._shared
        steps = {role: self._record(role, tick.roles[role], *choice) for role, choice in choices.items()}
        results = [self._end_episode(ending) for ending in tick.endings if self.lineups[ending.game]]
        if self._max_ticks is not None:
            results += self._cut_off(tick, tick.games[self.log.length[tick.games] > self._max_ticks])
        return steps, results

    def abort(self, game: int) -> EpisodeResult:
        """Give up an open episode through no fault of its game."""
        return self._end_episode(Ending(game, fault=""))

    def withdraw(self, game: int) -> Lineup | None:
        """Mark a game that is between episodes as absent, and return the lineup that it was about to play."""
        lineup = self.lineups[game]
        self.absent.add(game)
        self._begin_episode(game)
        return lineup

    def state_dict(self) -> State:
        return {
            "recorders": {role: recorder.state_dict() for role, recorder in self.recorders.items()},
            "games": {
                "command": self.standing.kind.copy(),
                "actions": {role: table.copy() for role, table in self.standing.actions.items()},
                "shared": self.standing.shared.copy(),
                "lineups": [lineup and lineup.to_json() for lineup in self.lineups],
                "ordered_at": self.ordered_at.copy(),
                "scoreboard": self._scoreboard.state_dict(),
                "log": self.log.state_dict(),
            },
        }

    def load_state_dict(self, state: State) -> list[Lineup]:
        """Returns the lineups that have no game any more, because the number of games or seats has changed."""
        for role, recorder in self.recorders.items():
            recorder.load_state_dict(state["recorders"][role])
        games = state["games"]
        lineups = [Lineup.from_json(lineup) if lineup else None for lineup in games["lineups"]]
        if any(games["actions"][role].shape != table.shape for role, table in self.standing.actions.items()):
            for recorder in self.recorders.values():
                recorder.abandon(slice(None))
            return [lineup for lineup in lineups if lineup]
        for game, lineup in enumerate(lineups):
            self.seat(game, lineup)
        self.standing.kind[:] = games["command"]
        for role, table in self.standing.actions.items():
            table[:] = games["actions"][role]
        self.standing.shared[:] = self.log.in_todays_columns(games["shared"], games["log"], self._shared)
        self.ordered_at[:] = games["ordered_at"]
        self.ticks = int(self.ordered_at.max())
        self._scoreboard.load_state_dict(games["scoreboard"])
        self.log.load_state_dict(games["log"], self._shared)
        return []

    def _choose(self, role: str, rows: Timesteps) -> tuple[Array | bool, Decisions | None]:
        """One forward pass per actor. Returns which rows a learner owns, and the acting seats' decisions."""
        cast = self._casts[role][rows.game, rows.team]
        is_uniform = bool((cast[:, :2] == cast[0, :2]).all())
        owned = bool(cast[0, 1]) if is_uniform else cast[:, 1] > 0
        obs, mask = rows.columns["obs"], rows.columns["mask"]
        if not rows.acting.all():
            obs, mask, cast = obs[rows.acting], mask[rows.acting], cast[rows.acting]
        if not len(cast):
            return owned, None
        variants = cast[:, 2] if self._has_variants else None
        if is_uniform:
            actor = self._actors[self._actor_names[cast[0, 0]]]
            return owned, Decisions(*actor.act(obs, mask, self.rng, variants), actor.version, variants)

        names = sorted(self._actor_names[number] for number in set(cast[:, 0].tolist()))  # numbers change in a resume
        shares = [(self._actors[name], np.flatnonzero(cast[:, 0] == self._actor_numbers[name])) for name in names]
        actions, log_probs = act_together(shares, self.spec.roles[role].action, obs, mask, self.rng, variants)
        return owned, Decisions(actions, log_probs, self._actors[role].version if role in names else 0, variants)

    def _record(self, role: str, rows: Timesteps, owned: Array | bool, decisions: Decisions | None) -> int:
        seats = rows.game.astype(np.intp) * self.spec.max_seats + rows.seat
        self._scoreboard.add(role, seats, rows)
        self.log.fold(seats, rows)
        if decisions is not None:
            table = self.standing.actions[role]
            table.reshape(-1, table.shape[2])[seats[rows.acting]] = decisions.action
        if isinstance(owned, bool):
            return self.recorders[role].record(seats, rows, decisions) if owned else 0
        if decisions is not None:
            chosen = owned[rows.acting]
            action, log_prob, version, variant = decisions
            variant = None if variant is None else variant[chosen]
            decisions = Decisions(action[chosen], log_prob[chosen], version, variant)
        return self.recorders[role].record(seats[owned], rows.take(owned), decisions)

    def _cut_off(self, tick: Tick, games: Array) -> list[EpisodeResult]:
        for rows in tick.roles.values() if len(games) else ():
            unplayed = rows.take(rows.acting & np.isin(rows.game, games))
            self._scoreboard.uncount(unplayed.game * self.spec.max_seats + unplayed.seat)
        return [self._end_episode(Ending(game, DRAW)) for game in games.tolist()]

    def _end_episode(self, ending: Ending) -> EpisodeResult:
        game, lineup = ending.game, self.lineups[ending.game]
        assert lineup is not None
        self.faults.note(ending, int(self.log.length[game]))
        result = self._scoreboard.close(ending, lineup)
        for recorder in self.recorders.values():
            recorder.abandon(slice(game * self.spec.max_seats, (game + 1) * self.spec.max_seats))
        self.log.clear(game)
        self._begin_episode(game)
        return result

    def _begin_episode(self, game: int) -> None:
        self.seat(game, None if game in self.absent else self._next_lineup())
        self.standing.kind[game] = WAIT if self.lineups[game] is None else RESET
        self.standing.shared[game] = self._shared

    def seat(self, game: int, lineup: Lineup | None) -> None:
        self.lineups[game] = lineup
        if lineup is not None:
            self.standing.seed[game] = lineup.seed
            for role, players in lineup.players.items():
                cast = [(self._number_of(player.actor), player.learns, player.variant) for player in players]
                self._casts[role][game] = (cast * self.spec.max_seats)[: self.spec.max_seats]
                self._has_variants |= any(player.variant != MAIN for player in players)

    def _number_of(self, actor: str) -> int:
        if actor not in self._actor_numbers:
            self._actor_numbers[actor] = len(self._actor_names)
            self._actor_names.append(actor)
        return self._actor_numbers[actor]
