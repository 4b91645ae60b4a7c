"""For a learner that needs no trajectories: the number of steps, and the sums that give observation statistics."""

from typing import NamedTuple

import numpy as np

from scrimmage.buffers.trajectories import Decisions
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import Timesteps

_NO_ROWS = np.zeros(0, np.intp)


class ObservationStats(NamedTuple):
    steps: int
    seen: int  # observations that were acted on
    total: Array
    squares: Array


class ObservationStatsRecorder:
    def __init__(self, role: RoleSpec, seats: int) -> None:
        self._nothing = self._sums = ObservationStats(0, 0, np.zeros(role.obs.size), np.zeros(role.obs.size))
        self._has_acted = np.zeros(seats, np.bool_)
        self.cuts = 0

    @property
    def steps(self) -> int:
        return self._sums.steps

    def reserve(self, rows: int) -> None:
        pass

    def record(self, seats: Array, timesteps: Timesteps, decisions: Decisions | None) -> int:
        has_acted, has_ended = self._has_acted[seats], timesteps.terminated | timesteps.truncated
        completed = int(np.count_nonzero(has_acted & (timesteps.acting | has_ended)))
        self._has_acted[seats] = timesteps.acting | (has_acted & ~has_ended)
        obs = timesteps.columns["obs"][timesteps.acting].astype(np.float64)
        self.absorb(ObservationStats(completed, len(obs), obs.sum(axis=0), np.einsum("ij,ij->j", obs, obs)))
        return completed

    def absorb(self, more: ObservationStats, carried: Array | None = None) -> Array:
        steps, seen, total, squares = self._sums
        self._sums = ObservationStats(steps + more.steps, seen + more.seen, total + more.total, squares + more.squares)
        return _NO_ROWS

    def rows_in_flight(self) -> Array:
        return _NO_ROWS

    def abandon(self, seats: Array | slice) -> None:
        self._has_acted[seats] = False

    def cut(self) -> ObservationStats:
        taken, self._sums = self._sums, self._nothing
        self.cuts += 1
        return taken

    def state_dict(self) -> State:
        return {"sums": self._sums._asdict(), "has_acted": self._has_acted.copy()}

    def load_state_dict(self, state: State) -> None:
        self._sums = ObservationStats(**state["sums"])
        self._has_acted[:] = state["has_acted"] if len(state["has_acted"]) == len(self._has_acted) else False
