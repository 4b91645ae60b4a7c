"""For a learner that needs no trajectories: the number of steps, and the sums that give observation statistics."""

from typing import NamedTuple

import numpy as np

from scrimmage.core.columns import Columns
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import Timesteps


class ObservationStats(NamedTuple):
    """One iteration's step count and observation sums. ES gets them in place of a rollout."""

    steps: int
    seen: int  # observations that were acted on
    total: Array  # their sum, [obs size]
    squares: Array  # the sum of their squares

    def state_dict(self) -> State:
        return self._asdict()


class ObservationStatsRecorder:
    """Has the methods of `RolloutRecorder`, and keeps no rows."""

    def __init__(self, role: RoleSpec, seats: int) -> None:
        self._nothing = ObservationStats(0, 0, np.zeros(role.obs.size), np.zeros(role.obs.size))
        self._sums = self._nothing
        self._has_acted = np.zeros(seats, np.bool_)

    @property
    def steps(self) -> int:
        return self._sums.steps

    def record(self, seats: Array, timesteps: Timesteps, decisions: Columns, version: int) -> int:
        had_acted = self._has_acted[seats]
        has_ended = timesteps.terminated | timesteps.truncated
        completed = int(np.count_nonzero(had_acted & (timesteps.acting | has_ended)))
        self._has_acted[seats] = timesteps.acting | (had_acted & ~has_ended)
        obs = timesteps.columns["obs"][timesteps.acting].astype(np.float64)
        self._add(ObservationStats(completed, len(obs), obs.sum(axis=0), np.einsum("ij,ij->j", obs, obs)))
        return completed

    def take_rollout(self) -> ObservationStats:
        sums = self._sums
        self._sums = self._nothing
        return sums

    def _add(self, more: ObservationStats) -> None:
        steps, seen, total, squares = self._sums
        self._sums = ObservationStats(steps + more.steps, seen + more.seen, total + more.total, squares + more.squares)

    def lend(self, seats: slice) -> State:
        return {"sums": self._nothing.state_dict(), "has_acted": self._has_acted[seats].copy()}

    def catch_up(self, seats: slice, state: State) -> None:
        self._add(ObservationStats(**state["sums"]))
        self._has_acted[seats] = state["has_acted"]

    def abandon(self, seats: Array | slice) -> None:
        self._has_acted[seats] = False

    def reserve(self, rows: int) -> None:
        pass

    def reserve_seats(self, seats: int) -> None:
        self._has_acted = np.pad(self._has_acted, (0, max(seats - len(self._has_acted), 0)))

    def state_dict(self) -> State:
        return {"sums": self._sums.state_dict(), "has_acted": self._has_acted.copy()}

    def load_state_dict(self, state: State) -> None:
        self._sums = ObservationStats(**state["sums"])
        kept = state["has_acted"][: len(self._has_acted)]
        self._has_acted[:] = False
        self._has_acted[: len(kept)] = kept
