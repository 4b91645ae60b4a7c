"""The collecting half of the controller: ticks in, commands out. It needs only actors and lineups."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from scrimmage.buffers.recording import Collected, Recording
from scrimmage.controller.acting import Acting, Turn
from scrimmage.controller.episode_log import EpisodeLog
from scrimmage.controller.faults import FaultCounter
from scrimmage.controller.game_states import count_games, join_games, take_games, with_guests, with_shared_values
from scrimmage.controller.outliers import OutlierGuard
from scrimmage.controller.scoreboard import Scoreboard
from scrimmage.core import columns
from scrimmage.core.columns import ALL, selection
from scrimmage.core.lineups import EpisodeResult, Lineup
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import BY_RETURNS, DRAW, RESET, STEP, WAIT, Ending, EnvCommands, Tick
from scrimmage.policies.actors import Actor


class Safeguards(NamedTuple):
    """How a collector deals with crashes and with faulty games."""

    replay_ticks: int = 0  # an open episode up to this long can be played back after a resume
    max_failures: int = 10  # aborted episodes in a row, after which the run stops
    outlier_factor: float = 0  # see OutlierGuard; 0 lets every finite number in
    first_game: int = 0  # what messages call its game 0, if it has only some of the run's


class Collector:
    """Always holds a *standing* command for every game: the one that the game has not answered yet."""

    def __init__(
        self,
        spec: GameSpec,
        games: int,
        actors: Mapping[str, Actor],
        next_lineup: Callable[[], Lineup | None],
        shared: Mapping[str, float],
        rng: np.random.Generator,
        recordings: Mapping[str, Recording],
        safeguards: Safeguards,
    ) -> None:
        self.spec = spec
        self.safeguards = safeguards
        self.recorders = {
            role: recordings[role].recorder(role_spec, games * spec.max_seats) for role, role_spec in spec.roles.items()
        }
        self.standing = EnvCommands.waiting(spec, games, len(shared))
        self.lineups: list[Lineup | None] = [None] * games
        self.acting = Acting(spec, games, actors, rng)
        self.log = EpisodeLog(spec, games, list(shared), 0 if spec.saves_state else safeguards.replay_ticks)
        self.outliers = OutlierGuard(safeguards.outlier_factor, games, safeguards.first_game)
        self.ticks = 0
        self.answered_at = np.zeros(games, np.int64)  # each game's last tick, which tells whose turn it is
        self.begins_episodes = True  # false in the trainer, if the workers act
        self._actors = actors
        self._next_lineup = next_lineup
        self._faults = FaultCounter(safeguards.max_failures, safeguards.first_game)
        self._scoreboard = Scoreboard(spec, games, [role for role, each in recordings.items() if each.last_obs])
        self._max_ticks = min((each.max_ticks for each in recordings.values() if each.max_ticks), default=None)
        self.share(shared)

    def commands(self, games: Array) -> EnvCommands:
        """What these games must do next."""
        return self.standing.take(games)

    def receive(self, tick: Tick) -> tuple[dict[str, int], list[EpisodeResult]]:
        """Take the games' answers and replace their commands. Returns the new steps by role, and the ended episodes."""
        tick = self.outliers.screen(tick, self.ticks)
        if self.spec.has_lone_teams:
            self._drop_opponents_of_lone_teams(tick)
        # Acting is what can fail, so it comes before any change.
        turns = self.acting.decide({role: rows for role, rows in tick.roles.items() if rows.rows})

        self.log.append(tick.games, self.standing)
        self.ticks += 1
        self.answered_at[tick.games] = self.ticks
        self.standing.kind[tick.games] = STEP
        self.standing.shared[tick.games] = self._shared
        steps = {}
        for role, turn in turns.items():
            self._play(role, turn)
            self.log.hash_answers(turn.seats, turn.timesteps, tick.obs_hashes.get(role))
            if role in self.recorders:  # a guest never learns
                steps[role] = self._record(role, turn)

        results = [self._end_episode(ending) for ending in tick.endings if self.lineups[ending.game]]
        if self._max_ticks is not None:
            results += self._cut_off(tick, self._too_long(tick.games, self._max_ticks))
        return steps, results

    def raise_if_hopeless(self) -> None:
        """Raise GameError if a game has failed too often in a row. Call it once the results of `receive` are safe."""
        self._faults.raise_if_hopeless()

    @property
    def is_idle(self) -> bool:
        """Whether every game waits for a lineup."""
        return bool((self.standing.kind == WAIT).all())

    def steps_recorded(self, role: str) -> int:
        """Since the role's last rollout was taken."""
        return self.recorders[role].steps

    def take_rollout(self, role: str) -> Collected:
        """All that the role has recorded."""
        return self.recorders[role].take_rollout()

    def share(self, values: Mapping[str, float], *, with_standing_resets: bool = False) -> None:
        """Send these values with every new command. Change the standing resets too only if none has been sent."""
        self._shared_by_name = values
        self._shared = np.array(list(values.values()), np.float64)
        self.log.note_shared(self._shared)
        # The log keeps one row for each step count, so commands that were just made with an earlier one must follow.
        self.standing.shared[self.standing.shared[:, 0] == self._shared[0]] = self._shared
        if with_standing_resets:
            self.standing.shared[self.standing.kind == RESET] = self._shared

    def fill_waiting_games(self) -> None:
        """Offer a lineup to each game that has none."""
        for game in np.flatnonzero(self.standing.kind == WAIT).tolist():
            self._begin_episode(game)

    def seat(self, game: int, lineup: Lineup | None) -> None:
        """The game is played by this lineup from now on."""
        self.lineups[game] = lineup
        if lineup is not None:
            self.standing.seed[game] = lineup.seed
            self.acting.assign(game, lineup)
            if self.spec.guests:
                self.standing.views[game] = self._views_of(lineup)

    def abort(self, game: int) -> EpisodeResult:
        """Abort an open episode. This does not count as a failure of its game."""
        return self._end_episode(Ending(game, fault=""))

    def outliers_state(self) -> State:
        """Its entry in a checkpoint's `training` part."""
        return {"outliers": self.outliers.state_dict()}

    def load_outliers(self, training: State) -> None:
        if "outliers" in training:  # or else the run was a vector game
            self.outliers.load_state_dict(training["outliers"])

    def state_dict(self) -> State:
        recorders = {role: recorder.state_dict() for role, recorder in self.recorders.items()}
        return {"recorders": recorders, "games": self.games_state()}

    def load_state_dict(self, state: State) -> int:
        """Returns how many open episodes have no game any more, because the games or the seats have changed."""
        for role, recorder in self.recorders.items():
            recorder.load_state_dict(state["recorders"][role])
        if "games" not in state:  # the run was a vector game
            return int(state["open_episodes"])
        saved = state["games"]
        actions = self.standing.actions
        seats_fit = all(saved["actions"][role].shape[1:] == actions[role].shape[1:] for role in self.spec.roles)
        is_worth_keeping = count_games(saved) == len(self.lineups) or (saved["command"] == STEP).any()
        if seats_fit and is_worth_keeping:
            kept = min(count_games(saved), len(self.lineups))
            games = with_shared_values(with_guests(take_games(saved, range(kept)), actions), self._shared_by_name)
            if kept < len(self.lineups):
                gained = take_games(self.games_state(), range(kept, len(self.lineups)))
                gained["log"]["shared_rows"] = games["log"]["shared_rows"][:0]  # a replay needs the saved values
                games = join_games([games, gained])
            self.load_games(games)
        else:
            kept = 0
            for recorder in self.recorders.values():
                recorder.abandon(slice(None))
        return sum(lineup is not None for lineup in saved["lineups"][kept:])

    def games_state(self) -> State:
        """The open episodes: all of `state_dict` except the steps. `game_states.py` can split and join it."""
        return {
            "command": self.standing.kind.copy(),
            "actions": {role: table.copy() for role, table in self.standing.actions.items()},
            "shared": self.standing.shared.copy(),
            "lineups": [lineup and lineup.to_json() for lineup in self.lineups],
            "answered_at": self.answered_at.copy(),
            "seat_states": self.acting.states.state_dict(),
            "scoreboard": self._scoreboard.state_dict(),
            "log": self.log.state_dict(),
        }

    def load_games(self, games: State) -> None:
        """From a `games_state` with as many games, and the same shared values."""
        for game, lineup in enumerate(games["lineups"]):
            self.seat(game, Lineup.from_json(lineup) if lineup else None)
        self.standing.kind[:] = games["command"]
        for role, table in self.standing.actions.items():
            table[:] = games["actions"][role]
        self.standing.shared[:] = games["shared"]
        self.answered_at[:] = games["answered_at"]
        self.ticks = max(self.ticks, int(self.answered_at.max()))
        self.acting.states.load_state_dict(games["seat_states"])
        self._scoreboard.load_state_dict(games["scoreboard"])
        self.log.load_state_dict(games["log"])

    def _views_of(self, lineup: Lineup) -> list[int]:
        numbers = {name: number for number, name in enumerate(self.spec.guests, 1)}
        (role,) = self.spec.roles
        return [numbers.get(lineup.player(role, team).actor, 0) for team in range(self.spec.teams)]

    def _drop_opponents_of_lone_teams(self, tick: Tick) -> None:
        """If an episode begins with only one team, the learner plays that team, even if an opponent was to."""
        for game in tick.games[self.standing.kind[tick.games] == RESET].tolist():
            lineup = self.lineups[game]
            teams = {team for rows in tick.roles.values() for team in rows.team[rows.game == game].tolist()}
            # The game has already given a guest's team the guest's view, so the learner cannot take that team.
            has_guest = len(teams) == 1 and self.standing.views[game, min(teams) % self.spec.teams] > 0
            if lineup is not None and len(teams) == 1 and not has_guest:
                self.seat(game, lineup.without_opponents())

    def _play(self, role: str, turn: Turn) -> None:
        """Put the turn's actions into the standing commands, and add its rewards to the scoreboard."""
        table = self.standing.actions[role]
        by_seat = table.reshape(-1, table.shape[2])
        by_seat[turn.acting_seats] = turn.action
        self.acting.keep_states(turn)
        self._scoreboard.add(
            role if role in self.spec.roles else next(iter(self.spec.roles)), turn.seats, turn.timesteps
        )

    def _record(self, role: str, turn: Turn) -> int:
        """Add the learner's rows to its rollout. Returns the number of steps that they completed."""
        seats = turn.seats
        timesteps = turn.timesteps
        decisions = {"action": turn.action, "log_prob": turn.log_prob}
        if selection(turn.learns) is not ALL:
            decisions = columns.take(decisions, turn.learns[timesteps.acting])
            seats = seats[turn.learns]
            timesteps = timesteps.take(turn.learns)
        if not len(seats):
            return 0
        return self.recorders[role].record(seats, timesteps, decisions, self._actors[role].version)

    def _too_long(self, games: Array, max_ticks: int) -> Array:
        """The game also stops for a guest, so a learner's episode against one is measured in the learner's actions."""
        games = games[self.log.length[games] > max_ticks]
        if not self.spec.guests or not len(games):
            return games
        is_too_long = []
        for game in games.tolist():
            lineup = self.lineups[game]
            own = self._scoreboard.learners_decisions(game, lineup) if lineup else []
            is_too_long.append(not own or max(own) > max_ticks)
        return np.compress(is_too_long, games)

    def _cut_off(self, tick: Tick, games: Array) -> list[EpisodeResult]:
        """End these games' episodes as a time limit of their own would."""
        if not len(games):
            return []
        for rows in tick.roles.values():
            unplayed = rows.take(rows.acting & np.isin(rows.game, games))
            self._scoreboard.uncount(unplayed.game * self.spec.max_seats + unplayed.seat)
        winner = DRAW if self.spec.knows_winner else BY_RETURNS
        return [self._end_episode(Ending(game, winner)) for game in games.tolist()]

    def _end_episode(self, ending: Ending) -> EpisodeResult:
        game = ending.game
        lineup = self.lineups[game]
        assert lineup is not None
        self._faults.note(ending, int(self.log.length[game]))
        result = self._scoreboard.close(ending, lineup)
        seats = slice(game * self.spec.max_seats, (game + 1) * self.spec.max_seats)
        for recorder in self.recorders.values():
            recorder.abandon(seats)
        self.acting.states.clear(seats)
        self.log.clear(game)
        self._begin_episode(game)
        return result

    def _begin_episode(self, game: int) -> None:
        lineup = self._next_lineup() if self.begins_episodes else None
        self.seat(game, lineup)
        self.standing.kind[game] = WAIT if lineup is None else RESET
        self.standing.shared[game] = self._shared
