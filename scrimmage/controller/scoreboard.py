"""Each seat's running totals, and the result when its episode ends."""

import numpy as np

from scrimmage.lineups import EpisodeResult, Lineup, SeatResult
from scrimmage.spaces import GameSpec
from scrimmage.state import Array, State
from scrimmage.timesteps import BY_RETURNS, DRAW, Ending, Timesteps

_EMPTY = -1


class Scoreboard:
    def __init__(self, spec: GameSpec, games: int) -> None:
        self._roles, self._max_seats = sorted(spec.roles), spec.max_seats
        seats = games * spec.max_seats
        self._columns: dict[str, Array] = {
            "role": np.full(seats, _EMPTY, np.int32),
            "team": np.zeros(seats, np.int32),
            "total_reward": np.zeros(seats, np.float64),
            "decisions": np.zeros(seats, np.int64),
        }

    def add(self, role: str, seats: Array, rows: Timesteps) -> None:
        self._columns["role"][seats] = self._roles.index(role)
        self._columns["team"][seats] = rows.team
        self._columns["total_reward"][seats] += rows.reward
        self._columns["decisions"][seats] += rows.acting

    def close(self, ending: Ending, lineup: Lineup) -> EpisodeResult:
        own = slice(ending.game * self._max_seats, (ending.game + 1) * self._max_seats)
        seats = [
            SeatResult(self._roles[role], team, lineup.player(self._roles[role], team), total_reward, decisions)
            for role, team, total_reward, decisions in zip(
                *(column[own].tolist() for column in self._columns.values()), strict=True
            )
            if role != _EMPTY
        ]
        for name, column in self._columns.items():
            column[own] = _EMPTY if name == "role" else 0
        winner = _best_team(seats) if ending.winner == BY_RETURNS else ending.winner
        return EpisodeResult(lineup, seats, winner, ending.stats or {}, aborted=ending.fault is not None)

    def state_dict(self) -> State:
        return {name: column.copy() for name, column in self._columns.items()}

    def load_state_dict(self, state: State) -> None:
        for name, column in self._columns.items():
            column[:] = state[name]


def _best_team(seats: list[SeatResult]) -> int:
    """By mean return, so that a larger team has no head start."""
    returns: dict[int, list[float]] = {}
    for seat in seats:
        returns.setdefault(seat.team, []).append(seat.total_reward)
    ranked = sorted(((sum(values) / len(values), team) for team, values in returns.items()), reverse=True)
    return ranked[0][1] if len(ranked) > 1 and ranked[0][0] > ranked[1][0] else DRAW
