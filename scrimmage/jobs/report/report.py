"""The report on one run or several."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from plotly.offline import get_plotlyjs

from scrimmage.checkpoints.format import Manifest
from scrimmage.checkpoints.retention import spread_evenly
from scrimmage.checkpoints.snapshots import steps_of
from scrimmage.checkpoints.store import CheckpointStore, read_whole
from scrimmage.config.layers import flattened, read_layer
from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.core.state import State
from scrimmage.jobs.report.anchors import anchors_of, with_anchors
from scrimmage.jobs.report.curves import read_curves
from scrimmage.jobs.report.games import game_names
from scrimmage.jobs.report.page import TEMPLATES, check_target, write_page
from scrimmage.league.names import display_names
from scrimmage.league.ratings import LIVE
from scrimmage.rocket_league.tools.ladder_file import read_ladder
from scrimmage.training.run_folder import RunFolder

log = logging.getLogger(__name__)

_POINTS_PER_PAGE = 100_000  # about 2.5 MB
_MOST_POINTS_PER_CURVE = 1000
_MOST_SNAPSHOTS = 14


class _Saved(NamedTuple):
    """What the report takes from a run's newest checkpoint."""

    config: State
    steps: int
    records: State  # of the league: by version, then by opponent
    stages: list[State]  # as changes


def write_report(runs: Sequence[Path], out: Path) -> None:
    """Write one HTML page with the runs' learning curves, use of time, config changes and league results."""
    check_target(out)
    for run in runs:
        if not (run / "metrics.jsonl").is_file():
            raise UserError(f"{run} has no metrics.jsonl. Give a run folder that has finished an iteration.")
    points_per_run = _POINTS_PER_PAGE // len(runs)
    saves = [_newest_checkpoint(run) for run in runs]
    games = game_names([(run, saved.config) for run, saved in zip(runs, saves, strict=True)])
    descriptions = []
    for run, saved, name, game in zip(runs, saves, display_names(runs), games, strict=True):
        descriptions.append({"name": name, "game": game} | _describe_run(run, saved, points_per_run))
    write_page(TEMPLATES / "report.html", {"runs": descriptions}, out, library=get_plotlyjs())


def _describe_run(run: Path, saved: _Saved, points: int) -> State:
    """What the page shows of one run. Its curves share about `points` points."""
    curves = read_curves(run / "metrics.jsonl")
    if "steps" not in curves:
        raise UserError(f"{run} has not finished an iteration yet, so there is nothing to report.")
    changes = sorted([*RunFolder(run).recorded_changes(), *saved.stages], key=lambda change: change["steps"])
    breaks = [change["steps"] for change in changes]
    league = saved.config.get("league") or {}
    anchors = anchors_of(changes, league.get("anchor"))
    curves = with_anchors(curves, anchors)
    points_per_curve = int(np.clip(points // len(curves), 2, _MOST_POINTS_PER_CURVE))

    seconds_by_phase = {}
    charts = {}
    for metric, curve in curves.items():
        if metric.startswith("seconds/"):
            seconds_by_phase[metric.removeprefix("seconds/")] = curve.values.sum()
        elif not metric.startswith("league/rating"):
            charts[metric] = curve.for_a_chart(points_per_curve, breaks)
        elif not metric.endswith("_std"):  # a rating's is its band
            charts[metric] = curve.for_a_chart(points_per_curve, breaks, curves.get(f"{metric}_std"))
    steps = curves["steps"].values
    speeds = curves.get("steps_per_second")
    return {
        "steps": max(steps[-1], saved.steps),  # the last steps may not have made an iteration
        "iterations": len(steps),
        "seconds": seconds_by_phase,
        "speed": float(np.median(speeds.values)) if speeds else None,  # the last iteration may have had an evaluation
        "curves": charts,
        "changes": changes,
        "ladder": [rung | {"player": None} for rung in read_ladder(run)],  # a page is shared, so it has no paths
        "anchors": [anchor.name for anchor in anchors],
        "league": _cross_table(saved.records, list(league.get("opponents", ()))) if league else None,
    }


def _newest_checkpoint(run: Path) -> _Saved:
    """What the run's newest checkpoint says. If none can be read, only what its config.toml says."""

    def read() -> _Saved | None:
        checkpoint = CheckpointStore(run).newest_good("league")
        if checkpoint is None:
            return None
        records = checkpoint.read("league")["records"] if "league" in checkpoint.parts else {}
        stages = [_as_a_change(stage, checkpoint.manifest) for stage in checkpoint.entered_stages]
        return _Saved(checkpoint.manifest.config, checkpoint.manifest.steps, records, stages)

    try:
        if saved := read_whole(read):
            return saved
    except ScrimmageError as error:
        log.warning("The report has no cross-table and no stages. %s", error)
    return _Saved(_config_file(run), 0, {}, [])


def _config_file(run: Path) -> State:
    """The [game] and [league] tables of config.toml, which the user may have removed or spoiled."""
    try:
        config = read_layer(RunFolder(run).config_file).values
    except (OSError, UserError):
        return {}
    return {name: config[name] for name in ("game", "league") if isinstance(config.get(name), dict)}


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

    snapshots = spread_evenly(sorted(records.keys() - {LIVE}), _MOST_SNAPSHOTS)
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
