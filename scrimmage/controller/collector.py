"""The collecting half of the controller: ticks in, orders out. It needs only actors and lineups."""

from collections.abc import Callable, Mapping

import numpy as np

from scrimmage.buffers.trajectories import Decisions, TrajectoryRecorder
from scrimmage.controller.episode_log import EpisodeLog
from scrimmage.controller.faults import FaultWatch
from scrimmage.controller.scoreboard import Scoreboard
from scrimmage.lineups import EpisodeResult, Lineup, Player
from scrimmage.policies.actors import Actor, act_together
from scrimmage.spaces import GameSpec
from scrimmage.state import Array, State
from scrimmage.timesteps import DRAW, RESET, STEP, WAIT, Ending, Orders, Tick, Timesteps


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
        *,
        replay_ticks: int = 0,
        max_failures: int = 10,
    ) -> None:
        self.spec, self._actors, self._next_lineup, self.rng = spec, actors, next_lineup, rng
        self.recorders = {name: TrajectoryRecorder(role, games * spec.max_seats) for name, role in spec.roles.items()}
        self.standing = Orders.waiting(spec, games, len(shared))
        self.lineups: list[Lineup | None] = [None] * games
        self.log = EpisodeLog(spec, games, list(shared), replay_ticks)
        self.ordered_at = np.zeros(games, np.int64)  # tells a resumed coordinator whose turn it is
        self.ticks = 0
        self.max_ticks: int | None = None  # longer episodes are cut off as draws
        self._scoreboard = Scoreboard(spec, games)
        self.faults = FaultWatch(max_failures)
        self._players: list[Player] = []
        self._player_numbers: dict[Player, int] = {}
        self._learns: Array = np.zeros(0, np.bool_)  # by player number
        self._player_ids = {role: np.zeros((games, spec.max_seats), np.int32) for role in spec.roles}  # by team
        self.share(shared)

    def share(self, values: Mapping[str, float]) -> None:
        """These values go out with every order from now on."""
        self._shared = np.array(list(values.values()), np.float64)
        self.log.note_shared(self._shared)

    def fill_waiting_games(self) -> None:
        for game in np.flatnonzero(self.standing.command == WAIT).tolist():
            self._begin_episode(game)

    def receive(self, tick: Tick) -> tuple[dict[str, int], list[EpisodeResult]]:
        """Take the games' answers and replace their orders. Returns the new steps by role, and the ended episodes."""
        # Acting is what can fail, so it comes before any change.
        choices = {role: self._choose(role, rows) for role, rows in tick.roles.items() if rows.rows}
        self.log.append(tick.games, self.standing)
        self.ticks += 1
        self.ordered_at[tick.games] = self.ticks
        self.standing.command[tick.games] = STEP
        self.standing.shared[tick.games] = self._shared
        steps = {role: self._record(role, tick.roles[role], *choice) for role, choice in choices.items()}
        results = [self._end_episode(ending) for ending in tick.endings if self.lineups[ending.game]]
        if self.max_ticks is not None:
            overdue = tick.games[self.log.length[tick.games] > self.max_ticks]
            results += [self._end_episode(Ending(game, DRAW)) for game in overdue.tolist()]
        return steps, results

    def abort(self, game: int) -> EpisodeResult:
        """Give up an open episode through no fault of its game."""
        return self._end_episode(Ending(game, fault=""))

    def state_dict(self) -> State:
        return {
            "recorders": {role: recorder.state_dict() for role, recorder in self.recorders.items()},
            "games": {
                "command": self.standing.command.copy(),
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
        self.standing.command[:] = games["command"]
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
        players = self._players
        ids = self._player_ids[role][rows.game, rows.team]
        is_uniform = len(players) == 1 or bool((ids == ids[0]).all())
        owned = players[ids[0]].learns if is_uniform else self._learns[ids]
        obs, mask = rows.obs, rows.mask
        if not rows.acting.all():
            obs, mask, ids = obs[rows.acting], mask[rows.acting], ids[rows.acting]
        if not len(ids):
            return owned, None
        if is_uniform:
            actor = self._actors[players[ids[0]].actor]
            return owned, Decisions(*actor.act(obs, mask, self.rng), actor.version)

        numbers = sorted(set(ids.tolist()), key=players.__getitem__)  # by name, as numbers differ after a resume
        shares = [(self._actors[players[number].actor], np.flatnonzero(ids == number)) for number in numbers]
        versions = [actor.version for (actor, _), number in zip(shares, numbers, strict=True) if players[number].learns]
        actions, log_probs = act_together(shares, self.spec.roles[role].action, obs, mask, self.rng)
        return owned, Decisions(actions, log_probs, max(versions, default=0))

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
            decisions = Decisions(decisions.action[chosen], decisions.log_prob[chosen], decisions.version)
        return self.recorders[role].record(seats[owned], rows.take(owned), decisions)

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
        self.seat(game, self._next_lineup())
        self.standing.command[game] = WAIT if self.lineups[game] is None else RESET
        self.standing.shared[game] = self._shared

    def seat(self, game: int, lineup: Lineup | None) -> None:
        self.lineups[game] = lineup
        if lineup is not None:
            self.standing.seed[game] = lineup.seed
            for role, players in lineup.players.items():
                ids = [self._number_of(player) for player in players]
                self._player_ids[role][game] = (ids * self.spec.max_seats)[: self.spec.max_seats]

    def _number_of(self, player: Player) -> int:
        if player not in self._player_numbers:
            self._player_numbers[player] = len(self._players)
            self._players.append(player)
            self._learns = np.append(self._learns, player.learns)
        return self._player_numbers[player]
