"""A study in a folder, which any number of processes work on, and any of them may be killed."""

import csv
import io
import json
import logging
import time
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from scrimmage.checkpoints.durable import write_atomically
from scrimmage.config.layers import Layer, to_toml
from scrimmage.config.run import RunConfig
from scrimmage.config.tune import TuneConfig
from scrimmage.core.errors import ScrimmageError, UserError, import_extra
from scrimmage.core.state import State, make_generator
from scrimmage.jobs.tune.space import Space
from scrimmage.jobs.tune.trial import DivergedError, TrialRuns
from scrimmage.league.players import Players
from scrimmage.metrics.summary import short_number
from scrimmage.training.build import build_controller
from scrimmage.training.callbacks import load_callbacks
from scrimmage.training.controls import Controls, signals_stop
from scrimmage.training.matches import check_opposing_teams
from scrimmage.training.starting import new_config

log = logging.getLogger(__name__)

_NAME = "scrimmage"
_MOST_FAILURES = 10


def tune(given: Layer, folder: Path, overrides: State) -> State:
    """Run trials until the study has enough, and return its summary."""
    config = new_config([given], overrides)
    settings = config.tune or TuneConfig()
    if config.total_steps is None:
        raise UserError("A search needs total_steps, the length of each trial. Add it at the top of the config.")
    space = Space(given, overrides, settings)
    _try_out(space.config_with(space.first_values), settings)
    study, controls, failures = Study(folder, space.config_with({}), settings, space), Controls(), 0
    deadline = time.monotonic() + 60 * (settings.minutes or float("inf"))
    with signals_stop(controls):
        while not controls.stop and time.monotonic() < deadline and (claimed := study.claim()):
            failures = 0 if study.play(*claimed, controls) else failures + 1
            if failures == _MOST_FAILURES:
                raise ScrimmageError(f"{failures} trials in a row failed. Mend the cause, and run this again.")
    return study.report()


def _try_out(config: RunConfig, settings: TuneConfig) -> None:
    """What would fail every trial is refused before the first."""
    spec = config.recipe.probe()
    build_controller(config, spec, 1, can_replay=False)
    load_callbacks(config.callbacks)
    if settings.opponent:
        check_opposing_teams(spec, "tune.opponent")
        Players(spec).load(settings.opponent)


class Study:
    """A process holds its trial's lock, so a running trial whose lock is free was cut off, and is taken over."""

    def __init__(self, folder: Path, config: RunConfig, settings: TuneConfig, space: Space) -> None:
        self._optuna = optuna = import_extra("optuna", "optuna")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._folder, self._config, self._settings, self._space = folder, config, settings, space
        (folder / "trials").mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(folder / ".lock")
        pruner = {
            "median": optuna.pruners.MedianPruner(n_startup_trials=3),
            "hyperband": optuna.pruners.HyperbandPruner(max_resource=settings.checks, reduction_factor=2),
            "off": optuna.pruners.NopPruner(),
        }[settings.pruner]
        sqlalchemy = import_extra("sqlalchemy", "optuna")
        url = sqlalchemy.URL.create("sqlite", database=str(folder.resolve() / "study.db"))
        with self._lock:
            try:
                self._storage = optuna.storages.RDBStorage(str(url), {"connect_args": {"timeout": 60}})
            except sqlalchemy.exc.DatabaseError as error:
                raise UserError(f"{url.database} cannot be opened ({error.orig}). Give another --study-dir.") from None
            self._study = optuna.create_study(
                storage=self._storage, study_name=_NAME, direction="maximize", pruner=pruner, load_if_exists=True
            )
            self._check_is_the_same_study()

    def claim(self) -> tuple[Any, FileLock] | None:
        with self._lock:
            trials, target = self._study.trials, self._settings.target
            if target is not None and any(each.value >= target for each in self._complete(trials)):
                return None
            samplers, seed = self._optuna.samplers, make_generator(self._config.seed, f"trial {len(trials)}")
            kind = {"tpe": samplers.TPESampler, "random": samplers.RandomSampler, "nsga2": samplers.NSGAIISampler}
            self._study.sampler = kind[self._settings.sampler](seed=int(seed.integers(2**31)))
            for each in trials:
                if not each.state.is_finished() and (lock := self._try_lock(each.number)):
                    log.info("Going on with trial %d.", each.number)
                    study_id = self._storage.get_study_id_from_name(_NAME)
                    trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, each.number)
                    return self._with_values(self._optuna.trial.Trial(self._study, trial_id)), lock
            if sum(each.state != self._optuna.trial.TrialState.FAIL for each in trials) >= self._settings.trials:
                return None
            trial = self._study.ask()
            lock = self._try_lock(trial.number)
            assert lock is not None
            return self._with_values(trial), lock

    def play(self, trial: Any, lock: FileLock, controls: Controls) -> bool:
        """False if it failed."""
        states = self._optuna.trial.TrialState
        try:
            state, score, note = self._run_checks(trial, controls)
        except DivergedError as error:
            state, score, note = states.PRUNED, None, str(error)
        except Exception as error:
            state, score, note = states.FAIL, None, f"it failed: {error}"
        with self._lock:
            if state is not None:
                trial.set_user_attr("note", note)
                self._study.tell(trial, score if state == states.COMPLETE else None, state)
                level = logging.WARNING if state == states.FAIL else logging.INFO
                log.log(level, "Trial %d: %s", trial.number, note or f"score {short_number(score)}")
                self.report()
            lock.release()
        return bool(state != states.FAIL)

    def report(self) -> State:
        """Write trials.csv and best.toml, and return the summary."""
        with self._lock:
            trials = self._study.trials
            rows = [self._row(each) for each in trials]
            text = io.StringIO()
            writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows(rows)
            write_atomically(self._folder / "trials.csv", text.getvalue().encode())
            ranked = sorted(self._complete(trials), key=lambda each: -each.value)
            if ranked:
                best = RunConfig.model_validate(ranked[0].user_attrs["config"])
                write_atomically(self._folder / "best.toml", to_toml(best).encode())
        states = [row["state"] for row in rows]
        return {
            "trials": {state: states.count(state) for state in dict.fromkeys(states)},
            "objective": "win_rate" if self._settings.opponent else "mean_return",
            "best": [{"trial": each.number, "score": each.value, **each.user_attrs["values"]} for each in ranked[:3]],
            "config": str(self._folder / "best.toml") if ranked else None,
            "csv": str(self._folder / "trials.csv"),
        }

    def _run_checks(self, trial: Any, controls: Controls) -> tuple[Any, float | None, str]:
        states, checks = self._optuna.trial.TrialState, self._settings.checks
        config = trial.user_attrs.get("config") or self._space.config_with(trial.user_attrs["values"]).model_dump(
            mode="json"
        )
        trial.set_user_attr("config", config)
        runs = TrialRuns(
            RunConfig.model_validate(config), self._config, self._settings, self._trial_folder(trial.number), controls
        )
        scores = dict(self._study.trials[trial.number].intermediate_values)
        for check in range(len(scores) + 1, checks + 1):
            if (score := runs.score_at(check)) is None:
                return None, None, ""
            scores[check] = score
            trial.report(score, check)
            if check < checks and trial.should_prune():
                return states.PRUNED, score, f"pruned at {runs.steps_at(check):,} steps, with {short_number(score)}"
        return states.COMPLETE, scores[checks], ""

    def _with_values(self, trial: Any) -> Any:
        trial.set_user_attr("values", trial.user_attrs.get("values") or self._space.draw(trial))
        return trial

    def _check_is_the_same_study(self) -> None:
        """Scores can be compared only if they were earned alike."""
        terms = self._settings.model_dump(mode="json", include={"seeds", "checks", "episodes", "opponent", "sample"})
        terms = {f"tune.{key}": value for key, value in terms.items()}
        terms |= self._config.model_dump(mode="json", include={"game", "total_steps"}, exclude_defaults=True)
        has_scores = any(each.intermediate_values for each in self._study.trials)
        before = self._study.user_attrs.get("terms", terms) if has_scores else terms
        if changed := [key for key in before | terms if before.get(key) != terms.get(key)]:
            raise UserError(
                f"The study in {self._folder} began with another {', '.join(changed)}, so its scores would not "
                "compare. Change that back, or give another --study-dir."
            )
        self._study.set_user_attr("terms", terms)

    def _complete(self, trials: list[Any]) -> list[Any]:
        return [each for each in trials if each.state == self._optuna.trial.TrialState.COMPLETE]

    def _trial_folder(self, number: int) -> Path:
        return self._folder / "trials" / f"{number:04d}"

    def _try_lock(self, number: int) -> FileLock | None:
        self._trial_folder(number).mkdir(exist_ok=True)
        lock = FileLock(self._trial_folder(number) / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            return None
        return lock

    def _row(self, trial: Any) -> State:
        state = {"FAIL": "failed"}.get(trial.state.name, trial.state.name.lower())
        values = {key: json.dumps(value) for key, value in trial.user_attrs.get("values", {}).items()}
        checks = {
            f"check {check}": trial.intermediate_values.get(check) for check in range(1, self._settings.checks + 1)
        }
        note = trial.user_attrs.get("note", "")
        return {"trial": trial.number, "state": state, "score": trial.value, **values, **checks, "note": note}
