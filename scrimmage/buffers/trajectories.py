"""Every seat's trajectory, in shared columns: a row per decision, linked to the same seat's next row."""

from typing import Final, NamedTuple

import numpy as np

from scrimmage.core.lineups import MAIN
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import Timesteps

OPEN: Final = -1  # no successor: the row is no step, but its observation bootstraps the one before
TERMINAL: Final = -2


class Decisions(NamedTuple):
    """What the seats that acted chose."""

    action: Array
    log_prob: Array
    version: int
    variant: Array | None = None


class Trajectories(NamedTuple):
    """Plain arrays, the meeting point of collecting and learning."""

    obs: Array
    mask: Array
    action: Array
    log_prob: Array
    version: Array  # of the policy that acted
    variant: Array
    reward: Array  # earned between this decision and the next
    successor: Array  # a row, OPEN or TERMINAL

    @classmethod
    def allocate(cls, role: RoleSpec, rows: int) -> "Trajectories":
        return cls(
            obs=np.zeros((rows, role.obs.size), np.float32),
            mask=np.zeros((rows, role.mask_width), np.bool_),
            action=np.zeros((rows, role.action.width), role.action.dtype),
            log_prob=np.zeros(rows, np.float32),
            version=np.zeros(rows, np.int32),
            variant=np.full(rows, MAIN, np.int32),
            reward=np.zeros(rows, np.float32),
            successor=np.full(rows, OPEN, np.int32),
        )

    @property
    def step_rows(self) -> Array:
        return np.flatnonzero(self.successor != OPEN)

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.successor != OPEN))

    def take(self, rows: Array | slice) -> "Trajectories":
        return Trajectories(*[column[rows] for column in self])


class TrajectoryRecorder:
    """Appends rows as timesteps arrive. Only `reward` and `successor` change once a row is written."""

    def __init__(self, role: RoleSpec, seats: int) -> None:
        self._role = role
        self._columns = Trajectories.allocate(role, 0)
        self._size = 0
        self._open_row = np.full(seats, OPEN, np.int32)
        self.steps = self.cuts = 0

    def reserve(self, rows: int) -> None:
        """Make room for `rows` more rows."""
        if self._size + rows > len(self._columns.obs):
            self._move(self._columns.take(slice(self._size)), self._size + rows)

    def record(self, seats: Array, timesteps: Timesteps, decisions: Decisions | None) -> int:
        """Add one tick and return the number of steps that it completed. `decisions` has a row per acting seat."""
        if self._size + len(seats) > len(self._columns.obs):
            self.reserve(len(seats) + self._size // 2)
        previous = self._open_row[seats]
        successor = np.full(len(seats), OPEN, np.int32)
        if decisions is not None:
            acting = slice(None) if len(decisions.action) == len(seats) else timesteps.acting
            rows = self._append(timesteps.columns["obs"][acting])
            self._columns.mask[rows] = timesteps.columns["mask"][acting]
            self._columns.action[rows] = decisions.action
            self._columns.log_prob[rows] = decisions.log_prob
            self._columns.version[rows] = decisions.version
            if decisions.variant is not None:
                self._columns.variant[rows] = decisions.variant
            successor[acting] = self._open_row[seats[acting]] = np.arange(rows.start, rows.stop)
        if decisions is None or len(decisions.action) < len(seats):
            timed_out = timesteps.truncated & ~timesteps.terminated
            rows = self._append(timesteps.columns["obs"][timed_out])
            successor[timed_out] = np.arange(rows.start, rows.stop)
            successor[timesteps.terminated] = TERMINAL
            self._open_row[seats[timesteps.terminated | timed_out]] = OPEN

        has_acted = previous != OPEN
        previous, successor = previous[has_acted], successor[has_acted]
        self._columns.reward[previous] += timesteps.reward[has_acted]
        self._columns.successor[previous] = successor
        completed = int(np.count_nonzero(successor != OPEN))
        self.steps += completed
        return completed

    def absorb(self, more: Trajectories, carried: Array | None) -> Array:
        """Take another recorder's cut, and return where its rows now stand.

        `carried` are our rows that it begins with. They were in flight at its last cut, so the trajectories join up.
        """
        known = np.zeros(0, np.intp) if carried is None else carried
        fresh = more.take(slice(len(known), None))
        if self._size + len(fresh.obs) > len(self._columns.obs):
            self.reserve(len(fresh.obs) + self._size // 2)
        rows = self._append(fresh.obs)
        for target, column in zip(self._columns[1:], fresh[1:], strict=True):
            target[rows] = column
        places = np.concatenate([known, np.arange(rows.start, rows.stop)])
        self._columns.reward[places] = more.reward
        self._columns.successor[places] = np.where(more.successor < 0, more.successor, places[more.successor.clip(0)])
        self.steps += more.steps
        return places

    def rows_in_flight(self) -> Array:
        rows: Array = self._open_row[self._open_row != OPEN]
        return rows

    def abandon(self, seats: Array | slice) -> None:
        """The actions in flight for these seats will never be answered."""
        self._open_row[seats] = OPEN

    def cut(self) -> Trajectories:
        """Hand over every completed step. Actions in flight carry over into fresh columns."""
        taken = self._columns.take(slice(self._size))
        in_flight = self._open_row != OPEN
        self._move(taken.take(self.rows_in_flight()), len(self._columns.obs))
        self._open_row[in_flight] = np.arange(self._size)
        self.steps, self.cuts = 0, self.cuts + 1
        return taken

    def state_dict(self) -> State:
        rows = self._columns.take(slice(self._size))
        rows = rows._replace(reward=rows.reward.copy(), successor=rows.successor.copy())
        return {"rows": rows._asdict(), "open_row": self._open_row.copy()}

    def load_state_dict(self, state: State) -> None:
        rows = Trajectories(**state["rows"])
        self._move(rows._replace(mask=fit_masks(rows.mask, self._role.mask_width)), len(self._columns.obs))
        self.steps = rows.steps
        same_seats = len(state["open_row"]) == len(self._open_row)
        self._open_row[:] = state["open_row"] if same_seats else OPEN

    def _append(self, obs: Array) -> slice:
        rows = slice(self._size, self._size + len(obs))
        self._columns.obs[rows] = obs
        self._size = rows.stop
        return rows

    def _move(self, rows: Trajectories, capacity: int) -> None:
        self._size = len(rows.obs)
        self._columns = Trajectories.allocate(self._role, max(capacity, self._size))
        for target, column in zip(self._columns, rows, strict=True):
            target[: self._size] = column


def fit_masks(mask: Array, width: int) -> Array:
    """Stored masks, for a game that has gained or lost its masks since."""
    return mask if mask.shape[1] == width else np.ones((len(mask), width), np.bool_)
