"""Reads metrics.jsonl into columns, and thins them for a chart."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic_core import from_json

from scrimmage.core.state import Array, State

log = logging.getLogger(__name__)

_ROWS_AT_A_TIME = 4096


class Curve(NamedTuple):
    steps: Array
    values: Array

    def thinned(self, points: int) -> State:
        """The mean and the extremes of each of that many stretches."""
        starts = np.unique(np.linspace(0, len(self.steps), points, endpoint=False).astype(int))
        sizes = np.diff(starts, append=len(self.steps))
        curve = {"x": np.add.reduceat(self.steps, starts) / sizes, "y": np.add.reduceat(self.values, starts) / sizes}
        if sizes.max() > 1:
            curve |= {"low": np.minimum.reduceat(self.values, starts), "high": np.maximum.reduceat(self.values, starts)}
        return {
            name: column.round().astype(int).tolist()
            if name == "x"
            else [float(f"{each:.4g}") for each in column.tolist()]
            for name, column in curve.items()
        }


def read_curves(path: Path) -> dict[str, Curve]:
    """Lines with the same keys become one array, which is what makes a long run quick to read."""
    rows: dict[tuple[str, ...], list[list[float | None]]] = defaultdict(list)
    blocks: list[tuple[tuple[str, ...], Array]] = []
    unreadable = 0
    with path.open("rb") as file:
        for text in file:
            try:
                line = from_json(text)
                keys = tuple(line.keys())
            except (AttributeError, ValueError):
                unreadable += text.endswith(b"\n") and bool(text.strip())  # the last may be half written
                continue
            rows[keys].append(list(line.values()))
            if len(rows[keys]) == _ROWS_AT_A_TIME:
                blocks.append((keys, _as_numbers(rows.pop(keys))))
    if unreadable:
        log.warning("%d line(s) of %s cannot be read, and are left out.", unreadable, path)
    pieces: dict[str, list[Array]] = defaultdict(list)
    for keys, block in [*blocks, *((keys, _as_numbers(each)) for keys, each in rows.items())]:
        for column, name in enumerate(keys if "steps" in keys else ()):
            pieces[name].append(block[:, [keys.index("steps"), column]].T)
    curves = {}
    for name, parts in pieces.items():
        steps, values = np.concatenate(parts, axis=1)
        order = np.argsort(steps, kind="stable")
        if len(order := order[(np.abs(values[order]) < 1e300) & (np.abs(steps[order]) < 1e18)]):
            curves[name] = Curve(steps[order], values[order])
    return curves


def _as_numbers(rows: list[list[float | None]]) -> Array:
    try:
        if (block := np.array(rows, np.float64)).ndim == 2:
            return block
    except (TypeError, ValueError):
        pass
    return np.array([[each if isinstance(each, int | float) else None for each in row] for row in rows], np.float64)
