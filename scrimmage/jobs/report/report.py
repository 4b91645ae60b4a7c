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

_POINTS_IN_ALL = 100_000  # about 3 MB
_MOST_POINTS = 400
_MOST_SNAPSHOTS = 14


def write_report(runs: Sequence[Path], out: Path) -> None:
    check_target(out)
    for run in runs:
        if not (run / "metrics.jsonl").is_file():
            raise UserError(f"{run} has no metrics.jsonl. Give a run folder that has finished an iteration.")
    names = [run.resolve().name for run in runs]
    labels = names if len(set(names)) == len(names) else list(map(str, runs))
    write_page("report", {"runs": [_describe(*each, len(runs)) for each in zip(runs, labels, strict=True)]}, out)


def _describe(run: Path, name: str, runs: int) -> State:
    curves = read_curves(run / "metrics.jsonl")
    if "steps" not in curves:
        raise UserError(f"{run} has not finished an iteration yet, so there is nothing to report.")
    points = int(np.clip(_POINTS_IN_ALL // (runs * len(curves)), 2, _MOST_POINTS))
    seconds = {
        key.removeprefix("seconds/"): each.values.sum() for key, each in curves.items() if key.startswith("seconds/")
    }
    return {
        "name": name,
        "steps": curves["steps"].values[-1],
        "iterations": len(curves["steps"].values),
        "seconds": seconds,
        "curves": {key: each.thinned(points) for key, each in curves.items() if not key.startswith("seconds/")},
        "changes": RunFolder(run).config_changes(),
        "league": _cross_table(run),
    }


def _cross_table(run: Path) -> State | None:
    try:
        checkpoint = CheckpointStore(run).newest_good("league")
        records = checkpoint.read("league")["records"] if checkpoint and "league" in checkpoint.parts else {}
    except ScrimmageError as error:
        log.warning("The report has no cross-table. %s", error)
        return None
    if not checkpoint or not any(records.values()):
        return None
    pool = sorted(records.keys() - {LIVE})
    pool = [
        pool[index]
        for index in np.unique(np.linspace(0, len(pool) - 1, min(len(pool), _MOST_SNAPSHOTS)).round().astype(int))
    ]
    fixed = list(checkpoint.manifest.config["league"]["opponents"])
    labels = {name: int(name.partition("-")[0]) for name in pool} | {LIVE: "now"}
    rows = [row for row in [*pool, LIVE] if records.get(row)]
    columns = [column for column in [*fixed, *pool] if any(column in records[row] for row in rows)]
    return {
        "rows": [labels[row] for row in rows],
        "columns": [column if column in fixed else labels[column] for column in columns],
        "cells": [[records[row].get(column) for column in columns] for row in rows],
    }
