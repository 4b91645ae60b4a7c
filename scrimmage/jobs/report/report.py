"""The report on one run or several."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.core.state import State
from scrimmage.jobs.report.curves import read_curves
from scrimmage.jobs.report.page import check_target, write_page
from scrimmage.league.ratings import LIVE
from scrimmage.training.run_folder import RunFolder

log = logging.getLogger(__name__)

_POINTS_PER_PAGE = 100_000  # about 3 MB
_MOST_POINTS_PER_CURVE = 400
_MOST_SNAPSHOTS = 14


def write_report(runs: Sequence[Path], out: Path) -> None:
    """Write one HTML page with the runs' learning curves, use of time, config changes and league results."""
    check_target(out)
    for run in runs:
        if not (run / "metrics.jsonl").is_file():
            raise UserError(f"{run} has no metrics.jsonl. Give a run folder that has finished an iteration.")
    points_per_run = _POINTS_PER_PAGE // len(runs)
    descriptions = []
    for run, name in zip(runs, _display_names(runs), strict=True):
        descriptions.append(_describe_run(run, name, points_per_run))
    write_page("report", {"runs": descriptions}, out)


def _display_names(runs: Sequence[Path]) -> list[str]:
    """The folders' names, or their paths if two names are the same."""
    names = [run.resolve().name for run in runs]
    if len(set(names)) == len(names):
        return names
    return [str(run) for run in runs]


def _describe_run(run: Path, name: str, points: int) -> State:
    """What the page shows of one run. Its curves share about `points` points."""
    curves = read_curves(run / "metrics.jsonl")
    if "steps" not in curves:
        raise UserError(f"{run} has not finished an iteration yet, so there is nothing to report.")
    points_per_curve = int(np.clip(points // len(curves), 2, _MOST_POINTS_PER_CURVE))

    seconds_by_phase = {}
    charts = {}
    for metric, curve in curves.items():
        if metric.startswith("seconds/"):
            seconds_by_phase[metric.removeprefix("seconds/")] = curve.values.sum()
        else:
            charts[metric] = curve.thinned(points_per_curve)
    steps = curves["steps"].values
    return {
        "name": name,
        "steps": steps[-1],
        "iterations": len(steps),
        "seconds": seconds_by_phase,
        "curves": charts,
        "changes": RunFolder(run).config_changes(),
        "league": _cross_table(run),
    }


def _cross_table(run: Path) -> State | None:
    """How versions of the policy (rows) did against opponents (columns), or None if no league game is recorded.

    A cell is [wins, draws, losses], or None if that pair has not met.
    """
    try:
        checkpoint = CheckpointStore(run).newest_good("league")
        if checkpoint is None or "league" not in checkpoint.parts:
            return None
        records = checkpoint.read("league")["records"]  # by version, and then by opponent
    except ScrimmageError as error:
        log.warning("The report has no cross-table. %s", error)
        return None
    if not any(records.values()):
        return None

    snapshots = _spread_evenly(sorted(records.keys() - {LIVE}), _MOST_SNAPSHOTS)
    fixed_opponents = list(checkpoint.manifest.config["league"]["opponents"])
    versions = [version for version in [*snapshots, LIVE] if records.get(version)]
    opponents_met = {opponent for version in versions for opponent in records[version]}
    opponents = [opponent for opponent in [*fixed_opponents, *snapshots] if opponent in opponents_met]

    cells = []
    for version in versions:
        cells.append([records[version].get(opponent) for opponent in opponents])
    return {
        "rows": ["now" if version == LIVE else _snapshot_steps(version) for version in versions],
        "columns": [name if name in fixed_opponents else _snapshot_steps(name) for name in opponents],
        "cells": cells,
    }


def _spread_evenly(names: list[str], most: int) -> list[str]:
    """At most `most` of the names, from the first to the last."""
    count = min(len(names), most)
    indices = np.linspace(0, len(names) - 1, count).round().astype(int)
    return [names[index] for index in np.unique(indices)]


def _snapshot_steps(name: str) -> int:
    """A snapshot's name begins with the step count at which it was taken."""
    return int(name.partition("-")[0])
