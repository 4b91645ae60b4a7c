"""Runs an Optuna study that lives in a folder. Several processes can work on it, and any of them may be killed."""

import logging
import math
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from scrimmage.checkpoints.migrations import migrate_references
from scrimmage.config.layers import Layer
from scrimmage.config.run import RunConfig
from scrimmage.config.tune import TuneConfig
from scrimmage.core.errors import MachineError, ScrimmageError, UserError
from scrimmage.core.packages import import_extra
from scrimmage.core.state import State, make_generator
from scrimmage.jobs.tune.results import complete_trials, config_of_trial, write_results
from scrimmage.jobs.tune.space import Space
from scrimmage.jobs.tune.trial import DivergedError, TrialRuns
from scrimmage.metrics.summary import short_number
from scrimmage.rocket_league.players.resolver import ViewResolver
from scrimmage.training.build import build_controller
from scrimmage.training.callbacks import load_callbacks
from scrimmage.training.controls import Controls, signals_stop
from scrimmage.training.matches import check_opposing_teams
from scrimmage.training.starting import new_config

log = logging.getLogger(__name__)
optuna = import_extra("optuna", "optuna")
TrialState = optuna.trial.TrialState

_STUDY_NAME = "scrimmage"
_MOST_FAILURES_IN_A_ROW = 10


def tune(given: Layer, folder: Path, overrides: State) -> State:
    """Run trials until the study has enough, time is up or the user stops it. Returns the study's summary."""
    folder = folder.absolute()  # a game may change the working directory
    config = new_config([given], overrides)
    settings = config.tune or TuneConfig()
    if config.total_steps is None:
        raise UserError("A search needs total_steps, the length of each trial. Add it at the top of the config.")
    space = Space(given, overrides, settings)
    _check_can_run(space.config_with(space.first_values), settings)
    study = Study(folder, space.config_with({}), settings, space)

    controls = Controls()
    deadline = time.monotonic() + 60 * (settings.minutes or math.inf)
    failures_in_a_row = 0
    with signals_stop(controls):
        while not controls.stop and time.monotonic() < deadline:
            trial = study.claim_trial()
            if trial is None:
                break
            failures_in_a_row = 0 if study.run_trial(trial, controls) else failures_in_a_row + 1
            if failures_in_a_row == _MOST_FAILURES_IN_A_ROW:
                raise ScrimmageError(f"{failures_in_a_row} trials in a row failed. Fix the cause, and run this again.")
    return study.report()


def _check_can_run(config: RunConfig, settings: TuneConfig) -> None:
    """Build what a trial needs once, so that a mistake that would fail every trial is refused before the first."""
    spec = config.recipe.model_copy(update={"seeks_opponents": bool(settings.opponent or config.league)}).probe()
    build_controller(config, spec)
    load_callbacks(config.callbacks)
    if settings.opponent:
        check_opposing_teams(spec, "tune.opponent")
        ViewResolver(config.recipe, spec).against(settings.opponent, sample=False)


class _Outcome(NamedTuple):
    """How a trial ended."""

    state: Any  # an Optuna TrialState
    score: float | None = None  # only for a complete trial
    note: str = ""  # why it was pruned, or failed


class Study:
    """Hands out trials, runs them, and records their results in an SQLite file that processes share.

    The study's lock lets one process at a time hand out or finish a trial. Each trial has a lock too, which its
    process holds while it runs. So an unfinished trial whose lock is free was cut off, and is taken over.

    A trial's `user_attrs` hold its drawn "values", its whole "config", and a "note" on how it ended.
    """

    def __init__(self, folder: Path, config: RunConfig, settings: TuneConfig, space: Space) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._folder = folder
        self._config = config
        self._settings = settings
        self._space = space

        folder.mkdir(parents=True, exist_ok=True)
        self._study_lock = FileLock(folder / ".lock")
        self._trial_lock = ExitStack()  # holds the lock of the trial that this process runs
        with self._study_lock:
            self._storage = self._open_storage()
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=_STUDY_NAME,
                direction="maximize",
                pruner=self._make_pruner(),
                load_if_exists=True,
            )
            self._check_scores_compare()

    def claim_trial(self) -> Any:
        """Take over an Optuna trial that was cut off, or else begin a new one. None if the study needs no more."""
        with self._study_lock:
            trials = self._study.trials
            target = self._settings.target
            if target is not None and any(trial.value >= target for trial in complete_trials(trials)):
                return None
            self._study.sampler = self._make_sampler(len(trials))
            trial = self._take_over_trial(trials) or self._begin_trial(trials)
            if trial is not None and not trial.user_attrs.get("values"):
                trial.set_user_attr("values", self._space.draw(trial))
            return trial

    def run_trial(self, trial: Any, controls: Controls) -> bool:
        """Run a claimed trial, record how it ended, and release it. Returns False if it failed.

        A trial that the user or the machine stops stays unfinished, for the next process to take over.
        """
        with self._trial_lock:
            try:
                outcome = self._run_checks(trial, controls)
            except DivergedError as error:
                outcome = _Outcome(TrialState.PRUNED, note=str(error))
            except MachineError:
                raise
            except Exception as error:
                outcome = _Outcome(TrialState.FAIL, note=f"it failed: {error}")
            if outcome is not None:
                self._record(trial, outcome)
        return outcome is None or outcome.state != TrialState.FAIL

    def report(self) -> State:
        """Write trials.csv and best.toml, and return the summary."""
        with self._study_lock:
            return write_results(self._study.trials, self._settings, self._folder)

    def _open_storage(self) -> Any:
        sqlalchemy = import_extra("sqlalchemy", "optuna")
        url = sqlalchemy.URL.create("sqlite", database=str(self._folder.resolve() / "study.db"))
        try:
            return optuna.storages.RDBStorage(str(url), {"connect_args": {"timeout": 60}})
        except sqlalchemy.exc.DatabaseError as error:
            raise UserError(f"{url.database} cannot be opened ({error.orig}). Give another --study-dir.") from None

    def _make_pruner(self) -> Any:
        pruners = optuna.pruners
        if self._settings.pruner == "median":
            return pruners.MedianPruner(n_startup_trials=3)
        if self._settings.pruner == "hyperband":
            return pruners.HyperbandPruner(max_resource=self._settings.checks, reduction_factor=2)
        return pruners.NopPruner()

    def _make_sampler(self, trial_count: int) -> Any:
        """A sampler with a new seed for each trial, so that two processes, or a restarted one, repeat no draw."""
        samplers = optuna.samplers
        classes = {"tpe": samplers.TPESampler, "random": samplers.RandomSampler, "nsga2": samplers.NSGAIISampler}
        sampler_class = classes[self._settings.sampler]
        rng = make_generator(self._config.seed, f"trial {trial_count}")
        return sampler_class(seed=int(rng.integers(2**31)))

    def _check_scores_compare(self) -> None:
        """Refuse to go on if the game or the way of scoring has changed since trials were scored."""
        terms = self._scoring_terms()
        has_scores = any(trial.intermediate_values for trial in self._study.trials)
        if has_scores:
            earlier = migrate_references(self._study.user_attrs.get("terms", terms))
            changed = [key for key in earlier | terms if earlier.get(key) != terms.get(key)]
            if changed:
                raise UserError(
                    f"The study in {self._folder} began with another {', '.join(changed)}, so its scores would not "
                    "compare. Change that back, or give another --study-dir."
                )
        self._study.set_user_attr("terms", terms)

    def _scoring_terms(self) -> State:
        """The settings that decide what a score means, by config key."""
        scoring = self._settings.model_dump(mode="json", include={"seeds", "checks", "episodes", "opponent", "sample"})
        task = self._config.model_dump(mode="json", include={"game", "total_steps"}, exclude_defaults=True)
        # The simulators agree closely, so their scores compare.
        task.get("game", {}).get("rocket_league", {}).pop("simulator", None)
        return {f"tune.{key}": value for key, value in scoring.items()} | task

    def _take_over_trial(self, trials: list[Any]) -> Any:
        """Claim the first unfinished trial that no process is running, if there is one."""
        for trial in trials:
            if trial.state.is_finished() or not self._try_lock(trial.number):
                continue
            log.info("Going on with trial %d.", trial.number)
            # A study lists read-only copies. One that takes results has to be made from its id in the storage.
            study_id = self._storage.get_study_id_from_name(_STUDY_NAME)
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
            return optuna.trial.Trial(self._study, trial_id)
        return None

    def _begin_trial(self, trials: list[Any]) -> Any:
        """Claim a new trial, unless there are enough. Failed ones do not count."""
        counted = [trial for trial in trials if trial.state != TrialState.FAIL]
        if len(counted) >= self._settings.trials:
            return None
        trial = self._study.ask()
        self._try_lock(trial.number)  # no other process can have seen this trial yet
        return trial

    def _run_checks(self, trial: Any, controls: Controls) -> _Outcome | None:
        """Train and score a trial from check to check, until the last or until it is pruned. None if it is stopped."""
        config = self._trial_config(trial)
        runs = TrialRuns(config, self._config, self._settings, self._trial_folder(trial.number), controls)
        last_check = self._settings.checks
        scores = dict(self._study.trials[trial.number].intermediate_values)  # by check; a taken-over trial has some
        for check in range(len(scores) + 1, last_check + 1):
            score = runs.score_at(check)
            if score is None:
                return None
            scores[check] = score
            trial.report(score, check)
            if check < last_check and trial.should_prune():
                note = f"pruned at {runs.steps_at(check):,} steps, with {short_number(score)}"
                return _Outcome(TrialState.PRUNED, note=note)
        return _Outcome(TrialState.COMPLETE, score=scores[last_check])

    def _trial_config(self, trial: Any) -> RunConfig:
        """The trial's config. It is stored with the trial, so it stays the same if the user's file changes midway."""
        if "config" not in trial.user_attrs:
            config = self._space.config_with(trial.user_attrs["values"])
            trial.set_user_attr("config", config.model_dump(mode="json"))
        return config_of_trial(trial)

    def _record(self, trial: Any, outcome: _Outcome) -> None:
        with self._study_lock:
            trial.set_user_attr("note", outcome.note)
            self._study.tell(trial, outcome.score, outcome.state)
        level = logging.WARNING if outcome.state == TrialState.FAIL else logging.INFO
        message = outcome.note or f"score {short_number(outcome.score)}"
        log.log(level, "Trial %d: %s", trial.number, message)
        self.report()

    def _trial_folder(self, number: int) -> Path:
        return self._folder / "trials" / f"{number:04d}"

    def _try_lock(self, number: int) -> bool:
        """Take a trial's lock. Returns False if another process holds it."""
        folder = self._trial_folder(number)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._trial_lock.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            return False
        return True
