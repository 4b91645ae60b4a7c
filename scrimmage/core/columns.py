"""Columns by name: arrays whose first axis is the rows.

A game or a model declares a column. Shared memory, Ray, checkpoints and buffers then carry it, whatever its name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array

# What the collector records and the learners add. A game's own columns need other names.
_TAKEN_NAMES = frozenset(
    {"obs", "mask", "variant", "action", "log_prob", "version", "reward", "terminated", "truncated", "successor"}
    | {"value", "advantage", "value_target", "weight", "next_step"}
)


@dataclass(frozen=True)
class Column:
    """What each row of a column holds."""

    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    default: float = 0  # for a row that was given no value

    def allocate(self, rows: int) -> Array:
        # Zeros take no RAM until they are written to.
        array = np.zeros((rows, *self.shape), self.dtype)
        if self.default:
            array[:] = self.default
        return array


Layout = Mapping[str, Column]
Columns = dict[str, Array]

ALL = slice(None)
CRITIC_OBS = "critic_obs"  # the column of a game's own that a central critic reads
# For a teacher with its own view: its observation, its mask, and whether it is mirrored relative to the student.
TEACHER_OBS = "teacher.obs"
TEACHER_MASK = "teacher.mask"
TEACHER_IS_MIRRORED = "teacher.is_mirrored"


def check_name(name: object) -> None:
    """Refuse a name that a game cannot give to a column of its own."""
    if not (isinstance(name, str) and name.isidentifier()):
        raise UserError(f"The game has a column named {name!r}. Name it with letters, digits and _ alone.")
    if name in _TAKEN_NAMES:
        raise UserError(f"The game has a column named {name!r}, which is one of Scrimmage's own. Rename it.")


def allocate(layout: Layout, rows: int, always_given: str = "") -> Columns:
    """New columns, filled with their defaults. The column `always_given` is left uninitialised, which is faster."""
    return {
        name: np.empty((rows, *column.shape), column.dtype) if name == always_given else column.allocate(rows)
        for name, column in layout.items()
    }


def row_bytes(layout: Layout) -> int:
    return sum(column.allocate(1).nbytes for column in layout.values())


def selection(is_chosen: Array) -> Array | slice:
    """An index for the chosen rows. When that is all of them, as it mostly is, it copies nothing."""
    return ALL if np.count_nonzero(is_chosen) == len(is_chosen) else is_chosen


def take(columns: Columns, rows: Array | slice) -> Columns:
    if rows is ALL:
        return columns
    return {name: array[rows] for name, array in columns.items()}


def concatenate(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def conform(saved: Columns, layout: Layout) -> Columns:
    """Convert saved rows to `layout`. A column that is new, or has changed its shape, holds its default."""
    rows = len(next(iter(saved.values())))
    columns = {}
    for name, column in layout.items():
        fits = name in saved and saved[name].shape[1:] == column.shape
        columns[name] = saved[name].astype(column.dtype, copy=False) if fits else column.allocate(rows)
    return columns
