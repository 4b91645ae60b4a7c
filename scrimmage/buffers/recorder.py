"""Builds rollouts from ticks."""

import logging

import numpy as np

from scrimmage.buffers.rollout import OPEN, OUTCOME, Rollout
from scrimmage.core import columns
from scrimmage.core.columns import ALL, Columns, Layout, selection
from scrimmage.core.notices import say_once
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import Timesteps

log = logging.getLogger(__name__)

_BOOKKEEPING = {*OUTCOME, "variant", "version"}  # the columns that no game, model or action space decides


class RolloutRecorder:
    """Appends a row for each decision of one role's seats, and links it to the seat's row before."""

    def __init__(self, layout: Layout, seats: int) -> None:
        self.steps = 0  # completed since the last rollout was taken
        self._layout = layout
        self._columns = columns.allocate(layout, 0)
        self._rows = 0
        self._row_in_flight = np.full(seats, OPEN, np.int32)  # each seat's decision that has not been answered

    def record(self, seats: Array, timesteps: Timesteps, decisions: Columns, version: int) -> int:
        """Add one tick, and return the number of steps that it completed.

        `decisions` has the columns `action` and `log_prob`, with a row for each seat that acted.
        """
        self._make_room(len(seats))
        first_row = self._rows
        previous = self._row_in_flight[seats]
        if timesteps.acting.all():
            successor = self._append(timesteps.columns | decisions)
            self._row_in_flight[seats] = successor
        else:
            successor = self._append_uneven_tick(seats, timesteps, decisions)
        self._columns["version"][first_row : self._rows] = version

        had_acted = selection(previous != OPEN)
        previous = previous[had_acted]
        successor = successor[had_acted]
        self._columns["reward"][previous] += timesteps.reward[had_acted]
        self._columns["successor"][previous] = successor
        completed = int(np.count_nonzero(successor != OPEN))
        self.steps += completed
        return completed

    def _append_uneven_tick(self, seats: Array, timesteps: Timesteps, decisions: Columns) -> Array:
        """Some seats have ended, or sit this tick out. Returns each seat's new row, or OPEN."""
        successor = np.full(len(seats), OPEN, np.int32)
        acting = timesteps.acting
        previous = self._row_in_flight[seats]
        ended = (timesteps.terminated | timesteps.truncated) & (previous != OPEN)
        successor[acting] = self._append(columns.take(timesteps.columns, acting) | decisions)
        self._row_in_flight[seats[acting]] = successor[acting]
        if ended.any():
            successor[ended] = self._append(columns.take(timesteps.columns, ended))
            self._row_in_flight[seats[ended]] = OPEN
            terminated = timesteps.terminated[ended]
            self._columns["terminated"][previous[ended]] = terminated
            self._columns["truncated"][previous[ended]] = ~terminated
        return successor

    def take_rollout(self) -> Rollout:
        """Hand over every completed step. The decisions in flight also begin the next rollout."""
        recorded = self._recorded()
        self._begin_with(columns.take(recorded, self._rows_in_flight()), self._capacity)
        self._row_in_flight[self._row_in_flight != OPEN] = np.arange(self._rows)
        self.steps = 0
        return Rollout.from_arrays(recorded)

    def lend(self, seats: slice) -> State:
        """The state of a recorder that takes over these seats, and their decisions in flight."""
        is_in_flight = self._row_in_flight[seats] != OPEN
        rows = columns.take(self._recorded(), self._rows_in_flight(seats))
        return {"rows": rows, "row_in_flight": np.where(is_in_flight, is_in_flight.cumsum() - 1, OPEN)}

    def catch_up(self, seats: slice, state: State) -> None:
        """Append the rows of a worker's recorder, which has these seats. The worker must not send those steps again.

        The worker's rows begin with those that are still unanswered here, so the trajectories join up.
        """
        rows = state["rows"]
        successor = rows["successor"]
        known = self._rows_in_flight(seats)
        self._make_room(len(successor) - len(known))
        appended = self._append(columns.take(rows, slice(len(known), None)))
        places = np.concatenate([known, appended])  # where each of its rows now stands
        outcome = rows | {"successor": np.where(successor == OPEN, OPEN, places[successor])}
        for name in OUTCOME:
            self._columns[name][places] = outcome[name]
        self.steps += count_steps(rows)

        theirs = state["row_in_flight"]
        ours = self._row_in_flight[seats]
        ours[:] = OPEN
        ours[theirs != OPEN] = places[theirs[theirs != OPEN]]

    def _rows_in_flight(self, seats: slice = ALL) -> Array:
        """The rows whose actions the games have yet to answer, by rising seat."""
        rows = self._row_in_flight[seats]
        in_flight: Array = rows[rows != OPEN]
        return in_flight

    def abandon(self, seats: Array | slice) -> None:
        """The actions in flight for these seats will never be answered."""
        self._row_in_flight[seats] = OPEN

    def reserve(self, rows: int) -> None:
        """Make room for `rows` more rows."""
        if self._rows + rows > self._capacity:
            self._begin_with(self._recorded(), self._rows + rows)

    def reserve_seats(self, seats: int) -> None:
        """Have at least this many seats. Ray adds some for each collector that joins."""
        missing = max(seats - len(self._row_in_flight), 0)
        self._row_in_flight = np.pad(self._row_in_flight, (0, missing), constant_values=OPEN)

    def state_dict(self) -> State:
        recorded = self._recorded()
        still_changing = {name: recorded[name].copy() for name in OUTCOME}
        return {"rows": recorded | still_changing, "row_in_flight": self._row_in_flight.copy()}

    def load_state_dict(self, state: State) -> None:
        rows = usable_rows(state["rows"], self._layout)
        self._begin_with(rows, self._capacity)
        self.steps = count_steps(rows)
        self._row_in_flight[:] = OPEN
        if self._rows:
            kept = state["row_in_flight"][: len(self._row_in_flight)]  # the number of games may have changed
            self._row_in_flight[: len(kept)] = kept

    @property
    def _capacity(self) -> int:
        return len(self._columns["successor"])

    def _recorded(self) -> Columns:
        return columns.take(self._columns, slice(self._rows))

    def _make_room(self, rows: int) -> None:
        if self._rows + rows > self._capacity:
            self.reserve(rows + self._rows // 2)

    def _append(self, values: Columns) -> Array:
        """Returns the new rows. The columns that `values` lacks keep their defaults."""
        start = self._rows
        self._rows += len(next(iter(values.values())))
        for name, array in values.items():
            self._columns[name][start : self._rows] = array
        return np.arange(start, self._rows)

    def _begin_with(self, rows: Columns, capacity: int) -> None:
        """In new arrays, since a learner or a save may still be reading the old ones."""
        self._columns = columns.allocate(self._layout, max(capacity, len(rows["successor"])), always_given="obs")
        self._rows = 0
        self._append(rows)


def count_steps(rows: Columns) -> int:
    return int(np.count_nonzero(rows["successor"] != OPEN))


def usable_rows(saved: Columns, layout: Layout) -> Columns:
    """Saved rows in today's layout. None is left if they lack what a seat now sees, which no default can stand for."""
    for name in sorted(saved.keys() - layout.keys()):
        say_once(log, f"The game no longer gives the column {name}, so new checkpoints will not hold it.")
    for name, column in layout.items():
        if name not in _BOOKKEEPING and (name not in saved or saved[name].shape[1:] != column.shape):
            say_once(log, f"The column {name} is new or has a new shape, so the saved steps are not learned from.")
            return columns.allocate(layout, 0)
    return columns.conform(saved, layout)
