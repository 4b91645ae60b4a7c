"""What a study has found so far: trials.csv, best.toml and a summary. The trials are Optuna's FrozenTrials."""

import csv
import io
import json
import logging
from collections import Counter
from pathlib import Path
from typing import Any

from scrimmage.checkpoints.durable import rewrite
from scrimmage.checkpoints.migrations import migrate_lone_config
from scrimmage.config.layers import to_toml
from scrimmage.config.run import RunConfig
from scrimmage.config.tune import TuneConfig
from scrimmage.core.state import State

log = logging.getLogger(__name__)

_BEST_SHOWN = 3


def write_results(trials: list[Any], settings: TuneConfig, folder: Path) -> State:
    """Write trials.csv, and best.toml if any trial is complete. Returns the study's summary."""
    csv_path = folder / "trials.csv"
    rows = [_csv_row(trial, settings.checks) for trial in trials]
    _write_unless_locked(csv_path, _csv_text(rows).encode())

    best_path = folder / "best.toml"
    ranked = sorted(complete_trials(trials), key=lambda trial: trial.value, reverse=True)
    if ranked:
        _write_unless_locked(best_path, to_toml(config_of_trial(ranked[0])).encode())

    best = []
    for trial in ranked[:_BEST_SHOWN]:
        best.append({"trial": trial.number, "score": trial.value, **trial.user_attrs["values"]})
    return {
        "trials": dict(Counter(row["state"] for row in rows)),
        "objective": "win_rate" if settings.opponent else "mean_return",
        "best": best,
        "config": str(best_path) if ranked else None,
        "csv": str(csv_path),
    }


def complete_trials(trials: list[Any]) -> list[Any]:
    """The trials that ran to their last check, and so have a final score."""
    return [trial for trial in trials if trial.state.name == "COMPLETE"]


def config_of_trial(trial: Any) -> RunConfig:
    """The config that is stored with a trial, perhaps by an older release."""
    return RunConfig.model_validate(migrate_lone_config(trial.user_attrs["config"]))


def _write_unless_locked(path: Path, data: bytes) -> None:
    """A spreadsheet program locks the file that it shows, and that is no reason to end a night's search."""
    try:
        rewrite(path, data)
    except PermissionError:
        log.warning("%s is locked by another program. Close it there, and it will be brought up to date.", path)


def _csv_row(trial: Any, checks: int) -> State:
    state = "failed" if trial.state.name == "FAIL" else trial.state.name.lower()
    row = {"trial": trial.number, "state": state, "score": trial.value}
    for key, value in trial.user_attrs.get("values", {}).items():
        row[key] = json.dumps(value)
    for check in range(1, checks + 1):
        row[f"check {check}"] = trial.intermediate_values.get(check)
    row["note"] = trial.user_attrs.get("note", "")
    return row


def _csv_text(rows: list[State]) -> str:
    # The search space may change during a study, so the columns are those of all rows, in order of appearance.
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
