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
from scrimmage.jobs.report.curves import read_curves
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
        """The two run folders. The changed one is first, so that a mistake in the change shows at once."""
        return [self.run.with_name(f"{self.run.name}-{self.name}{ending}") for ending in ("", "-control")]


def train_branches(experiment: Experiment, teams: str | None, view: train.View | None) -> None:
    """Train both branches to the same step. After a stop, the same call goes on."""
    run = experiment.run
    if not (run / "checkpoints").is_dir():
        raise UserError(f"{run} is no run folder with checkpoints. Give the folder that has config.toml.")
    _pairing([run, run], 1, teams, Options())  # so that a game with no matches is refused before any training
    first_step = read_whole(lambda: _open_branches(experiment))
    last_step = first_step + experiment.steps
    for folder in experiment.branches:
        _refuse_a_head_start(folder, first_step, last_step)

    # A branch has the run's id, so wandb would draw it into the run's own curves.
    for_both = {**experiment.for_both, "wandb": None}
    totals = [plan_start(folder, None, for_both).config.total_steps for folder in experiment.branches]
    if total := max(each or 0 for each in totals):  # the same for both, as their schedules follow it
        for_both["total_steps"] = max(total, last_step)
    changed, control = experiment.branches
    _train_to(last_step, changed, for_both | dict(experiment.change), view)
    _train_to(last_step, control, for_both, view)


def judge(
    experiment: Experiment, matches: int, teams: str | None, options: Options, progress: Callable[[float], None]
) -> State:
    """The matches from the changed branch's side, and the verdict."""
    result = play_matches(_pairing(experiment.branches, matches, teams, options), progress)
    branches = dict(zip(("changed", "control"), experiment.branches, strict=True))
    result |= {name: str(folder) for name, folder in branches.items()}
    result["steps"] = {name: _steps_of(folder) for name, folder in branches.items()}
    return result | {"verdict": verdict(result["intervals"]["goal_share"])}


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

    _check_the_change(experiment)
    for folder in records:  # these are mere copies, from a try that had a mistake
        with locked(folder):
            pass
        shutil.rmtree(folder)
    checkpoint = find_checkpoint(experiment.run)
    steps = checkpoint.manifest.steps
    for folder in experiment.branches:
        branch(checkpoint, folder, {BRANCH_FILE: json.dumps(settings | {"steps": steps}).encode()})
    return steps


def _check_the_change(experiment: Experiment) -> None:
    run, _, change, for_both, _ = experiment
    if "total_steps" in change:
        raise UserError("Both branches train equally long. Give total_steps with --both.")
    as_it_is, control, changed = (plan_start(run, None, keys).config for keys in ({}, for_both, {**for_both, **change}))
    if changed == control:
        raise UserError(f"--set changes nothing, since {run} has these values. Give a new one.")
    if as_it_is.game.factory and not changed.game.factory:
        raise UserError(
            f"{run} trains in an env, which the keys of game.rocket_league would replace with the built-in game. "
            "Change your env through game.kwargs or game.shared."
        )


def _refuse_a_head_start(folder: Path, first_step: int, last_step: int) -> None:
    """Refuse a branch that has trained past `last_step` by more than the iteration or two that any run does."""
    metrics = folder / "metrics.jsonl"
    steps = read_curves(metrics).get("steps") if metrics.is_file() else None
    if steps and (steps.values > last_step).sum() > 2:
        more = _steps_of(folder) - first_step
        raise UserError(f"{folder} has trained for {more:,} steps. Give --steps {more}, so that its twin catches up.")


def _record_of(folder: Path) -> State:
    try:
        record = json.loads((folder / BRANCH_FILE).read_bytes())
        return {"set": record["set"], "both": record["both"], "steps": int(record["steps"])}
    except (OSError, ValueError, LookupError, TypeError):
        raise UserError(f"{folder} exists, and is no branch of a comparison. Give another --name.") from None


def _steps_of(run: Path) -> int:
    return find_checkpoint(run).manifest.steps


def _train_to(last_step: int, folder: Path, overrides: Mapping[str, Any], view: train.View | None) -> None:
    def stop_at_the_last_step(iteration: Iteration) -> None:
        if (iteration.metrics["steps"] or 0) >= last_step:
            iteration.stop()

    if _steps_of(folder) >= last_step:
        return
    log.info("Training %s to %s steps.", folder, f"{last_step:,}")
    train.run(None, folder, overrides, view=view, callbacks=[stop_at_the_last_step])
    if _steps_of(folder) < last_step:
        raise ScrimmageError(f"{folder} was stopped before {last_step:,} steps. The same command goes on from there.")
