"""Judges a change of settings: trains one branch of a run with it and one without, and lets them play matches."""

import json
import logging
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.checkpoints.branching import branch
from scrimmage.checkpoints.lock import locked
from scrimmage.checkpoints.store import find_checkpoint, read_whole
from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.core.state import State
from scrimmage.jobs import train
from scrimmage.rocket_league.tools.match_players import read_players
from scrimmage.rocket_league.tools.matches import Pairing, pairings, play_matches
from scrimmage.training.callbacks import Iteration
from scrimmage.training.matches import Options
from scrimmage.training.starting import plan_start

log = logging.getLogger(__name__)

BRANCH_FILE = "branch.json"  # in each branch: where it began, and the settings of its comparison


class Experiment(NamedTuple):
    run: Path
    name: str  # the branches are RUN-NAME and RUN-NAME-control
    change: Mapping[str, Any]  # by dotted key
    for_both: Mapping[str, Any]
    steps: int  # more, for each branch

    @property
    def branches(self) -> list[Path]:
        """The changed one first, so that a mistake in the change shows at once."""
        return [self.run.with_name(f"{self.run.name}-{self.name}{ending}") for ending in ("", "-control")]


def train_branches(experiment: Experiment, teams: str | None, view: train.View | None) -> None:
    """Train both to the same step. After a stop, the same call goes on."""
    run = experiment.run
    if not (run / "checkpoints").is_dir():
        raise UserError(f"{run} is no run folder with a checkpoint. Train it first.")
    _pairing([run, run], 1, teams, Options())  # so that a game with no matches is refused before any training
    changes = [{**experiment.for_both, **experiment.change}, experiment.for_both]
    if not all(folder.exists() for folder in experiment.branches):
        changed, control = (plan_start(run, None, change).config for change in changes)
        if changed == control:
            raise UserError(f"--set changes nothing, since {run} has these values. Give a new one.")
    last_step = read_whole(lambda: _open_branches(experiment)) + experiment.steps
    for folder, change in zip(experiment.branches, changes, strict=True):
        _train_to(last_step, folder, change, view)


def judge(
    experiment: Experiment, matches: int, teams: str | None, options: Options, progress: Callable[[float], None]
) -> State:
    """The matches from the changed branch's side, and the verdict."""
    result = play_matches(_pairing(experiment.branches, matches, teams, options), progress)
    changed, control = map(str, experiment.branches)
    return result | {"changed": changed, "control": control, "verdict": verdict(result["intervals"]["goal_share"])}


def verdict(interval: list[float]) -> str:
    low, high = interval
    return "better" if low > 0.5 else "worse" if high < 0.5 else "unclear"


def _pairing(runs: list[Path], matches: int, teams: str | None, options: Options) -> Pairing:
    options = replace(options, overrides={})  # those were for the training
    first, second = map(str, runs)
    (pairing,) = pairings(read_players([first], [second], options), matches, teams, options)
    return pairing


def _open_branches(experiment: Experiment) -> int:
    """Make both branches, unless they have begun to train. Returns the step at which they left the run."""
    settings = json.loads(json.dumps({"set": experiment.change, "both": experiment.for_both}, default=str))
    records = {folder: _record_of(folder) for folder in experiment.branches if folder.exists()}
    trained = [folder for folder, record in records.items() if _steps_of(folder) > record["steps"]]
    if trained:
        record = records[trained[0]]
        if len(records) < 2 or record != settings | {"steps": record["steps"]}:
            raise UserError(f"{trained[0]} is from another comparison, or has lost its twin. Give another --name.")
        return int(record["steps"])

    for folder in records:  # these are mere copies, from a try that had a mistake
        with locked(folder):
            pass
        shutil.rmtree(folder)
    checkpoint = find_checkpoint(experiment.run)
    steps = checkpoint.manifest.steps
    for folder in experiment.branches:
        branch(checkpoint, folder, {BRANCH_FILE: json.dumps(settings | {"steps": steps}).encode()})
    return steps


def _record_of(folder: Path) -> State:
    try:
        record = json.loads((folder / BRANCH_FILE).read_bytes())
        return {"set": record["set"], "both": record["both"], "steps": int(record["steps"])}
    except (OSError, ValueError, LookupError, TypeError):
        raise UserError(f"{folder} exists, and is no branch of a comparison. Give another --name.") from None


def _steps_of(run: Path) -> int:
    return find_checkpoint(run).manifest.steps


def _train_to(last_step: int, folder: Path, change: Mapping[str, Any], view: train.View | None) -> None:
    def stop_at_the_last_step(iteration: Iteration) -> None:
        if (iteration.metrics["steps"] or 0) >= last_step:
            iteration.stop()

    if _steps_of(folder) >= last_step:
        return
    # A branch has the run's id, so wandb would draw it into the run's own curves.
    overrides = {**change, "wandb": None}
    total_steps = plan_start(folder, None, overrides).config.total_steps
    if total_steps and total_steps < last_step:  # or else the run's schedules stay as they are
        overrides["total_steps"] = last_step
    log.info("Training %s to %s steps.", folder, f"{last_step:,}")
    train.run(None, folder, overrides, view=view, callbacks=[stop_at_the_last_step])
    if _steps_of(folder) < last_step:
        raise ScrimmageError(f"{folder} was stopped before {last_step:,} steps. The same command goes on from there.")
