"""Records a vector game on its device. A tick has a row for every seat, so a row's successor is one tick on."""

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.observation_stats import ObservationStats
from scrimmage.buffers.recorder import count_steps, usable_rows
from scrimmage.buffers.rollout import OPEN, Rollout
from scrimmage.core import columns
from scrimmage.core.columns import Column, Layout
from scrimmage.core.state import State
from scrimmage.devices.precision import widest_float
from scrimmage.devices.transfers import as_array, upload

Tensors = dict[str, Tensor]

# What is known of a row only once its action has been played. `is_step` stands in for the successor.
_OUTCOME = ("action", "log_prob", "reward", "terminated", "truncated", "is_step")
_FINAL = "final."  # before the columns of an episode's last observation, where that is no tick of its own
_NO_ROWS = np.zeros(0, np.int32)


class VectorRecorder:
    """`seen` has what each seat sees and remembers now. Its owner writes it in place.

    `latest` has the outcome of the tick under way: a step writes it in place, and `end_tick` files it.
    With same-step autoreset, `latest_final` likewise has what each seat saw last, if its episode has ended.
    """

    def __init__(self, layout: Layout, seen: Tensors, *, is_same_step: bool) -> None:
        self.ticks = 0  # of the rollout so far
        self._layout = layout
        self._seen = seen
        self._seats = seats = len(seen["obs"])
        self._device = device = seen["obs"].device
        recorded = {name: column for name, column in layout.items() if name not in ("successor", "version")}
        recorded["is_step"] = Column((), "bool")
        self.latest = allocate({name: recorded[name] for name in _OUTCOME}, seats, device)
        self.latest_final = allocate({name: layout[name] for name in seen}, seats, device) if is_same_step else {}
        self._recorded = recorded | {_FINAL + name: layout[name] for name in self.latest_final}
        self._table: Tensors = {}  # each [room for ticks, seats, ...]; a tick that is filed never changes again
        self._earlier: Tensors = {}  # linked rows from before a resume, whose episodes could not go on

    def reserve(self, more_ticks: int) -> None:
        """Make room for this many more, and for what is seen after them."""
        ticks = self.ticks + more_ticks
        if self._table and ticks < len(self._table["is_step"]):
            return
        room = ticks + ticks // 8 + 2  # an iteration often needs a few more than were planned
        for name, column in self._recorded.items():
            table = torch.empty((room, self._seats, *column.shape), dtype=_dtype(column), device=self._device)
            if name in self._table:
                table[: self.ticks] = self._table[name][: self.ticks]
            self._table[name] = table

    def begin_tick(self) -> None:
        """File what each seat sees and remembers, before it acts."""
        for name, column in self._seen.items():
            self._table[name][self.ticks] = column

    def end_tick(self) -> None:
        for name, column in self.latest.items():
            self._table[name][self.ticks] = column
        for name, column in self.latest_final.items():
            self._table[_FINAL + name][self.ticks] = column
        self.ticks += 1

    def take_rollout(self, version: int, steps: int) -> Rollout:
        """Hand over every step. What the seats have seen since then bootstraps the last ones."""
        rows = self._linked_rows(version)
        self.ticks = 0
        self._table = {}
        self._earlier = {}
        return Rollout(rows)

    def set_aside(self, version: int) -> None:
        """The episodes are about to be aborted. Their steps stay, and the next tick does not follow on from them."""
        if self.ticks:
            self._earlier = self.take_rollout(version, 0).columns

    def state_dict(self, version: int, steps: int) -> State:
        """As a host game's recorder has it, so that either can go on from the other's."""
        rows = self._linked_rows(version) if self.ticks else self._earlier
        # The last tick's rows have yet to get their outcome.
        rows = rows | {name: rows[name].clone() for name in _OUTCOME if name in rows}
        earlier = len(self._earlier.get("successor", ()))
        return {
            "rows": rows or columns.allocate(self._layout, 0),
            "row_in_flight": _NO_ROWS,
            "ticks": self.ticks,
            "earlier": earlier,
        }

    def load_state_dict(self, state: State, *, goes_on: bool) -> int:
        """Returns the number of steps. If the saved episodes go on, the next tick follows on from the saved ones."""
        arrays = usable_rows(state["rows"], self._layout)
        rows = {name: upload(array, self._device) for name, array in arrays.items()}
        first_earlier = len(rows["successor"]) - state["earlier"] if goes_on else 0
        if first_earlier:
            self._refill_table(rows, state["ticks"])
        if first_earlier < len(rows["successor"]):
            self._earlier = _renumbered({name: each[first_earlier:] for name, each in rows.items()}, -first_earlier)
        return count_steps(arrays)

    def _linked_rows(self, version: int) -> Tensors:
        """The ticks in their order, then the last observations of same-step autoreset, then the earlier rows."""
        self.reserve(0)
        self.begin_tick()
        for name in _OUTCOME:
            self._table[name][self.ticks].zero_()
        rows = {name: table[: self.ticks + 1].flatten(0, 1) for name, table in self._table.items()}
        is_step = rows.pop("is_step")
        finals = {name: rows.pop(_FINAL + name) for name in self.latest_final}
        count = len(is_step)
        one_tick_on = torch.arange(self._seats, self._seats + count, dtype=torch.int32, device=self._device)
        rows["successor"] = one_tick_on.where(is_step, OPEN)
        rows["version"] = torch.full_like(one_tick_on, version)
        if finals:
            ended = (rows["terminated"] | rows["truncated"]).nonzero().squeeze(1)
            last = allocate(self._layout, len(ended), self._device)
            last |= {name: column.index_select(0, ended) for name, column in finals.items()}
            places = torch.arange(count, count + len(ended), dtype=torch.int32, device=self._device)
            rows["successor"].index_copy_(0, ended, places)
            rows = _joined(rows, last)
        return _joined(rows, self._earlier) if self._earlier else rows

    def _refill_table(self, rows: Tensors, ticks: int) -> None:
        """The reverse of `_linked_rows`."""
        self.reserve(ticks)
        self.ticks = ticks
        count = ticks * self._seats
        successor = rows["successor"][:count]
        filed = {name: column[:count] for name, column in rows.items()} | {"is_step": successor != OPEN}
        filed |= {_FINAL + name: rows[name].index_select(0, successor.clamp(min=0)) for name in self.latest_final}
        for name, table in self._table.items():
            table[:ticks] = filed[name].unflatten(0, (ticks, self._seats))


class VectorStatsRecorder:
    """Has the methods of `VectorRecorder`, for a learner that needs only observation statistics."""

    def __init__(self, obs: Tensor) -> None:
        """`obs` is what the seats see now, [seats, size]."""
        self._obs = obs
        self._sums = obs.new_zeros((2, obs.shape[1]), dtype=widest_float(obs.device))

    def reserve(self, more_ticks: int) -> None:
        pass

    def begin_tick(self) -> None:
        pass

    def add(self, is_step: Tensor) -> None:
        """Add the observations of these steps to the sums."""
        obs = self._obs.to(self._sums.dtype, copy=True)
        weights = is_step.to(obs.dtype)
        self._sums[0].add_(weights @ obs)
        self._sums[1].add_(weights @ obs.square_())

    def end_tick(self) -> None:
        pass

    def take_rollout(self, version: int, steps: int) -> ObservationStats:
        total, squares = as_array(self._sums).astype(np.float64)
        self._sums.zero_()
        return ObservationStats(steps, steps, total, squares)

    def set_aside(self, version: int) -> None:
        pass

    def state_dict(self, version: int, steps: int) -> State:
        total, squares = self._sums.clone()
        return {"sums": {"steps": steps, "seen": steps, "total": total, "squares": squares}, "has_acted": _NO_ROWS}

    def load_state_dict(self, state: State, *, goes_on: bool) -> int:
        stats = ObservationStats(**state["sums"])
        share = stats.steps / max(stats.seen, 1)  # a host game has also summed the decisions in flight
        self._sums[0] = torch.from_numpy(stats.total * share).to(self._sums.dtype)
        self._sums[1] = torch.from_numpy(stats.squares * share).to(self._sums.dtype)
        return stats.steps


def allocate(layout: Layout, rows: int, device: torch.device) -> Tensors:
    """Each column holds its default."""
    return {
        name: torch.full((rows, *column.shape), column.default, dtype=_dtype(column), device=device)
        for name, column in layout.items()
    }


def _dtype(column: Column) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, column.dtype)
    return dtype


def _joined(first: Tensors, second: Tensors) -> Tensors:
    second = _renumbered(second, len(first["successor"]))
    return {name: torch.cat([column, second[name]]) for name, column in first.items()}


def _renumbered(rows: Tensors, shift: int) -> Tensors:
    successor = rows["successor"]
    return rows | {"successor": (successor + shift).where(successor != OPEN, OPEN)}
