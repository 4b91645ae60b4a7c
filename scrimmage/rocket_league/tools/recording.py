"""Records the episodes of a match, frame by frame, for replays and for scouting."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.lineups import Lineup
from scrimmage.core.state import Array
from scrimmage.core.timesteps import Tick
from scrimmage.games.batch import Games
from scrimmage.games.env_batch import EnvBatch
from scrimmage.league.players import Side
from scrimmage.rocket_league.game.game import RocketLeague
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.players.saved_views import FOR_OTHER_GAMES
from scrimmage.rocket_league.rlgym.from_rlgym import read_game_state
from scrimmage.rocket_league.rlgym.referee import is_rocket_league
from scrimmage.rocket_league.tools.critics import Critics
from scrimmage.training.matches import Episode, MatchRules, actors_of, home_team, play_match

_BLOCKS = ("ticks", "scoreboard", "physics", "world", "cars")  # the arrays of a state that a frame holds

Digest = TypeVar("Digest")


@dataclass(frozen=True)
class Recording:
    """One episode. Its `state` has a row for each frame, where a game's has one for each arena."""

    state: ArenaState
    values: Array  # [frames, 2]: the estimates of blue's critic and orange's, or NaN where there is none
    home: int  # the first player's team

    @cached_property
    def rallies(self) -> list[range]:
        """The frames from each kickoff, or other start, to the next."""
        starts = np.flatnonzero(self.state.ticks == 0).tolist()
        return [range(start, end) for start, end in pairwise([*starts, len(self.state.ticks)])]

    @cached_property
    def goal_frames(self) -> list[int]:
        """The first frame of each goal. An env may play on while the ball is in the net."""
        is_in = self.state.goal != 0
        return [int(frame) + 1 for frame in np.flatnonzero(is_in[1:] & ~is_in[:-1])]

    def scorer(self, frame: int) -> int:
        """The team that has scored at one of `goal_frames`."""
        return int(self.state.ball_position[frame, 1] < 0)


def record(
    rules: MatchRules,
    home: Side,
    away: Side | None,
    digest: Callable[[Recording], Digest],
    progress: Callable[[float], None] = lambda share: None,
) -> list[tuple[Episode, Digest]]:
    """Play the match. Only the `digest` of each episode is kept, so that any number of them fits in memory."""
    recorder = _Recorder(Critics(rules, actors_of(home, away)), digest)
    episodes = play_match(rules, home, away, watch=recorder.watch, progress=progress)
    return [(episode, recorder.digest_of(episode.result.lineup)) for episode in episodes]


def rlgym_state(games: Games, game: int) -> Any:
    """The `GameState` of a watched game, or None unless that is an RLGym env of Rocket League."""
    if isinstance(games.batch, EnvBatch) and is_rocket_league(env := games.batch.env(game)):
        return env.state
    return None


@dataclass
class _Tape:
    """The frames of an episode that is under way. Each is one flat array."""

    lineup: Lineup
    state: ArenaState  # that the frames are copied from
    first_tick: int = 0  # an RLGym env does not count from 0
    frames: list[Array] = field(default_factory=list)

    def add(self, row: int, values: Array) -> None:
        # A guest also acts between two steps of the game, and the state is then as it was.
        if not self.frames or self.frames[-1][0] != self.state.ticks[row]:
            blocks = [getattr(self.state, name)[row].ravel() for name in _BLOCKS]
            self.frames.append(np.concatenate([*blocks, values], dtype=np.float32))

    def recording(self) -> Recording:
        table = np.stack(self.frames)
        state = ArenaState(len(table), len(self.state.team) // 2, has_previous=False)
        for name in _BLOCKS:
            block = getattr(state, name)
            columns, table = np.split(table, [block[0].size], axis=1)
            block[...] = columns.reshape(block.shape)
        return Recording(state, table.copy(), home_team(self.lineup))


class _Recorder(Generic[Digest]):
    def __init__(self, critics: Critics, digest: Callable[[Recording], Digest]) -> None:
        self._critics = critics
        self._digest = digest
        self._tapes: dict[int, _Tape] = {}  # by game
        # By the episode's id and seed: an aborted episode is played again with the same id and a new seed.
        self._digests: dict[tuple[int, int], Digest] = {}

    def watch(self, games: Games, tick: Tick, lineups: Mapping[int, Lineup]) -> None:
        for game, lineup in lineups.items():
            if game not in self._tapes or self._tapes[game].lineup is not lineup:
                self._finish(game)
                self._tapes[game] = _new_tape(games, game, lineup)
                self._critics.forget(game)
        self._critics.follow(tick, lineups)
        for game in lineups:
            tape = self._tapes[game]
            if isinstance(games.batch, RocketLeague):
                tape.add(game, self._critics.values[game])
            else:
                state = rlgym_state(games, game)
                read_game_state(tape.state, state, state.tick_count - tape.first_tick, is_first=not tape.frames)
                tape.add(0, self._critics.values[game])
        for ending in tick.endings:
            self._finish(ending.game)

    def digest_of(self, lineup: Lineup) -> Digest:
        """The digest of this lineup's episode. Call it after the match: it also closes those that were cut off."""
        for game in list(self._tapes):
            self._finish(game)
        return self._digests[lineup.id, lineup.seed]

    def _finish(self, game: int) -> None:
        if tape := self._tapes.pop(game, None):
            self._digests[tape.lineup.id, tape.lineup.seed] = self._digest(tape.recording())


def _new_tape(games: Games, game: int, lineup: Lineup) -> _Tape:
    if isinstance(games.batch, RocketLeague):
        return _Tape(lineup, games.batch.state)
    state = rlgym_state(games, game)
    if state is None:
        raise UserError(f"The replay page shows only Rocket League. {FOR_OTHER_GAMES}")
    arena = ArenaState(1, max(len(state.cars), 1), has_previous=False)  # they may all be of one team
    return _Tape(lineup, arena, state.tick_count)
