"""The report on one run or several."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from plotly.offline import get_plotlyjs

from scrimmage.checkpoints.format import Manifest
from scrimmage.checkpoints.snapshots import steps_of
from scrimmage.checkpoints.stages import entered_by
from scrimmage.checkpoints.store import CheckpointStore, read_whole
from scrimmage.config.layers import flattened
from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.core.state import State
from scrimmage.jobs.report.curves import read_curves
from scrimmage.jobs.report.page import TEMPLATES, check_target, write_page
from scrimmage.league.names import display_names
from scrimmage.league.ratings import LIVE
from scrimmage.rocket_league.tools.ladder_file import read_ladder
from scrimmage.training.run_folder import RunFolder

log = logging.getLogger(__name__)

_POINTS_PER_PAGE = 100_000  # about 2 MB
_MOST_POINTS_PER_CURVE = 1000
_MOST_SNAPSHOTS = 14


def write_report(runs: Sequence[Path], out: Path) -> None:
    """Write one HTML page with the runs' learning curves, use of time, config changes and league results."""
    check_target(out)
    for run in runs:
        if not (run / "metrics.jsonl").is_file():
            raise UserError(f"{run} has no metrics.jsonl. Give a run folder that has finished an iteration.")
    points_per_run = _POINTS_PER_PAGE // len(runs)
    descriptions = []
    for run, name in zip(runs, display_names(runs), strict=True):
        descriptions.append(_describe_run(run, name, points_per_run))
    write_page(TEMPLATES / "report.html", {"runs": descriptions}, out, library=get_plotlyjs())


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
        elif not metric.startswith("league/rating"):
            charts[metric] = curve.thinned(points_per_curve).for_a_chart()
        elif not metric.endswith("_std"):  # a rating's is its band
            charts[metric] = curve.thinned(points_per_curve).for_a_chart(curves.get(f"{metric}_std"))
    steps = curves["steps"].values
    speeds = curves.get("steps_per_second")
    manifest, records, stages = _newest_checkpoint(run)
    league = manifest and manifest.config.get("league")
    return {
        "name": name,
        "steps": max(steps[-1], manifest.steps if manifest else 0),  # the last steps may not have made an iteration
        "iterations": len(steps),
        "seconds": seconds_by_phase,
        "speed": float(np.median(speeds.values)) if speeds else None,  # the last iteration may have had an evaluation
        "curves": charts,
        "changes": sorted([*RunFolder(run).recorded_changes(), *stages], key=lambda change: change["steps"]),
        "ladder": [rung | {"player": None} for rung in read_ladder(run)],  # a page is shared, so it has no paths
        "anchor": league["anchor"] if league else None,
        "league": _cross_table(records, list(league["opponents"])) if league else None,
    }


def _newest_checkpoint(run: Path) -> tuple[Manifest | None, State, list[State]]:
    """The newest checkpoint's manifest, league records (by version, then by opponent) and stages (as changes)."""

    def read() -> tuple[Manifest | None, State, list[State]]:
        checkpoint = CheckpointStore(run).newest_good("league")
        if checkpoint is None:
            return None, {}, []
        records = checkpoint.read("league")["records"] if "league" in checkpoint.parts else {}
        stages = [_as_a_change(stage, checkpoint.manifest) for stage in entered_by(checkpoint)]
        return checkpoint.manifest, records, stages

    try:
        return read_whole(read)
    except ScrimmageError as error:
        log.warning("The report has no cross-table and no stages. %s", error)
        return None, {}, []


def _as_a_change(stage: State, manifest: Manifest) -> State:
    settings = manifest.config["stages"].get(stage["name"], {}).get("set", {})
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in flattened(settings)]
    return {"steps": stage["steps"], "changes": [f"the stage {stage['name']}, as {stage['reason']}", *lines]}


def _cross_table(records: State, fixed_opponents: list[str]) -> State | None:
    """How versions of the policy (rows) did against opponents (columns), or None if no league game is recorded.

    A cell is [wins, draws, losses], or None if that pair has not met.
    """
    if not any(records.values()):
        return None

    snapshots = _spread_evenly(sorted(records.keys() - {LIVE}), _MOST_SNAPSHOTS)
    versions = [version for version in [*snapshots, LIVE] if records.get(version)]
    opponents_met = {opponent for version in versions for opponent in records[version]}
    opponents = [opponent for opponent in [*fixed_opponents, *snapshots] if opponent in opponents_met]

    cells = []
    for version in versions:
        cells.append([records[version].get(opponent) for opponent in opponents])
    return {
        "rows": ["now" if version == LIVE else steps_of(version) for version in versions],
        "columns": [name if name in fixed_opponents else steps_of(name) for name in opponents],
        "cells": cells,
    }


def _spread_evenly(names: list[str], most: int) -> list[str]:
    """At most `most` of the names, from the first to the last."""
    count = min(len(names), most)
    indices = np.linspace(0, len(names) - 1, count).round().astype(int)
    return [names[index] for index in np.unique(indices)]
