"""Reads metrics.jsonl into columns, and thins and smooths them for a chart."""

import logging
import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic_core import from_json

from scrimmage.core.state import Array, State

log = logging.getLogger(__name__)

_LARGEST_VALUE = 1e300  # sums of many values must stay finite
_LARGEST_STEP = 1e18  # steps must fit an int64
_FEWEST_POINTS_FOR_A_TREND = 100
_MOST_SWINGS = 6  # a curve that moves further in all than this many times its range is noisy
_MEANS_PER_TREND = 80
_FEWEST_POINTS_PER_MEAN = 8


class Curve(NamedTuple):
    """One metric over a run, in order of steps. Both arrays have the shape [iterations]."""

    steps: Array
    values: Array

    def thinned(self, points: int) -> "Curve":
        """At most about `points` of its own points: the first, the last, and each stretch's lowest and highest."""
        length = len(self.steps)
        if length <= points:
            return self
        size = -(-2 * length // points)  # of a stretch
        stretches = np.pad(self.values, (0, -length % size), "edge").reshape(-1, size)
        starts = np.arange(0, length, size)
        kept = np.unique([0, *(starts + stretches.argmin(axis=1)), *(starts + stretches.argmax(axis=1)), length - 1])
        return Curve(self.steps[kept], self.values[kept])

    def is_noisy(self) -> bool:
        """Whether it has so many ups and downs that its line would hide its course."""
        if len(self.values) < _FEWEST_POINTS_FOR_A_TREND:
            return False
        low, high = np.percentile(self.values, [1, 99])  # so that one outlier does not make the rest look calm
        distance = np.abs(np.diff(self.values.clip(low, high))).sum()
        return bool(distance > _MOST_SWINGS * (high - low))

    def trend(self, at: Array, breaks: Sequence[int]) -> Array:
        """Its smoothed values at some of its own steps: a line through the means of consecutive stretches.

        No mean spans one of the steps in `breaks`, so that the effect of a change does not show before the change.
        """
        size = max(len(self.steps) // _MEANS_PER_TREND, _FEWEST_POINTS_PER_MEAN)
        cuts = np.searchsorted(self.steps, sorted(breaks), side="right")
        trend = np.zeros(len(at))
        for part in np.split(np.column_stack([self.steps, self.values]), cuts):  # each is [points, 2]
            if len(part):
                means = np.array([stretch.mean(axis=0) for stretch in np.array_split(part, -(-len(part) // size))])
                is_inside = (at >= part[0, 0]) & (at <= part[-1, 0])
                trend[is_inside] = np.interp(at[is_inside], means[:, 0], means[:, 1])
        return trend

    def for_a_chart(self, points: int, breaks: Sequence[int], std: "Curve | None" = None) -> State:
        """About `points` steps, "x", and values, "y". At each step also the "trend", if it is noisy, and any "std"."""
        kept = self.thinned(points)
        chart = {"x": kept.steps.round().astype(np.int64).tolist(), "y": _rounded(kept.values)}
        if self.is_noisy():
            chart["trend"] = _rounded(self.trend(kept.steps, breaks))
        if std is not None:
            chart["std"] = _rounded(np.interp(kept.steps, std.steps, std.values))
        return chart


def read_curves(path: Path) -> dict[str, Curve]:
    """A curve for each metric in a metrics.jsonl. Unreadable lines and values that cannot be drawn are left out."""
    pieces: dict[str, list[Curve]] = defaultdict(list)
    for names, values in _read_lines(path).items():
        if "steps" in names:
            columns = dict(zip(names, np.frombuffer(values).reshape(-1, len(names)).T, strict=True))
            for name, column in columns.items():
                pieces[name].append(Curve(columns["steps"], column))
    curves = {name: join(parts) for name, parts in pieces.items()}
    return {name: curve for name, curve in curves.items() if len(curve.steps)}


def _read_lines(path: Path) -> dict[tuple[str, ...], "array[float]"]:
    """The values of all lines that have the same keys, line after line. A value that is not a number becomes NaN."""
    blocks: dict[tuple[str, ...], array[float]] = defaultdict(lambda: array("d"))
    unreadable = 0
    with path.open("rb") as file:
        for line in file:
            try:
                metrics = from_json(line)
                names = tuple(metrics.keys())
            except (AttributeError, ValueError):  # not an object, or not JSON
                is_complete = line.endswith(b"\n")  # a running trainer may have written half of the last line
                if is_complete and line.strip():
                    unreadable += 1
                continue
            values = [*metrics.values()]
            try:
                blocks[names].fromlist(values)  # it adds all or none
            except TypeError:
                blocks[names].fromlist([each if isinstance(each, (float, int)) else math.nan for each in values])
    if unreadable:
        log.warning("%d line(s) of %s cannot be read, and are left out.", unreadable, path)
    return blocks


def join(parts: list[Curve]) -> Curve:
    """One curve in order of steps, of the points that can be drawn."""
    steps = np.concatenate([part.steps for part in parts])
    values = np.concatenate([part.values for part in parts])
    is_drawable = (np.abs(values) < _LARGEST_VALUE) & (np.abs(steps) < _LARGEST_STEP)  # False for NaN too
    steps = steps[is_drawable]
    values = values[is_drawable]
    order = np.argsort(steps, kind="stable")
    return Curve(steps[order], values[order])


def _rounded(values: Array) -> list[float]:
    """The values, rounded to the digits that the page shows, which keeps it small."""
    return [float(f"{value:.6g}") for value in values.tolist()]
