"""One trial: a run for each seed, trained and evaluated from one check to the next."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.config.layers import Layer
from scrimmage.config.run import RunConfig
from scrimmage.config.tune import TuneConfig
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.jobs import evaluate as evaluation
from scrimmage.jobs.train import run
from scrimmage.metrics.health import RUNAWAY_KL
from scrimmage.training.callbacks import Iteration
from scrimmage.training.controls import Controls
from scrimmage.training.session import Session

_EVALUATION_SEED = 1000
_LEAN = {
    "checkpoint.keep_last": 1,
    "checkpoint.keep_history": False,
    "checkpoint.keep_best": 0,
    **dict.fromkeys(("tune", "evaluation", "wandb", "tensorboard")),
}


class DivergedError(Exception):
    pass


class TrialRuns:
    """They are ordinary runs, so a trial that was cut off goes on from its checkpoints."""

    def __init__(
        self, config: RunConfig, base: RunConfig, settings: TuneConfig, folder: Path, controls: Controls
    ) -> None:
        self._config, self._settings, self._folder, self._controls = config, settings, folder, controls
        self._scored_game = {} if config.game == base.game else _game_if_it_fits(base, config)
        self._runaways: dict[str, int] = {}
        self._divergence: str | None = None

    def steps_at(self, check: int) -> int:
        return max((self._config.total_steps or 0) * check // self._settings.checks, 1)

    def score_at(self, check: int) -> float | None:
        """None if the user has asked to stop."""
        settings, scores = self._settings, []
        layer = Layer(self._config.model_dump(mode="json"), Path.cwd(), "trial")
        for seed in range(self._config.seed, self._config.seed + settings.seeds):
            run_dir, self._runaways = self._folder / f"seed-{seed}", {}
            with _quiet():
                overrides = _LEAN | {"seed": seed, "total_steps": self.steps_at(check)}
                run(layer, run_dir, overrides, view=self._pass_signals_on, callbacks=[self._watch])
                if self._controls.stop:
                    return None
                if self._divergence:
                    raise DivergedError(self._divergence)
                if check == settings.checks and not find_checkpoint(run_dir).manifest.iteration:
                    raise UserError("total_steps came before its first update. Raise it, or shorten the iterations.")
                options = evaluation.Options(
                    settings.episodes, _EVALUATION_SEED, settings.sample, overrides=self._scored_game
                )
                summary = evaluation.evaluate(str(run_dir), settings.opponent, options)
            scores.append(summary["win_rate" if settings.opponent else "mean_return"])
        return fmean(scores)

    @contextmanager
    def _pass_signals_on(self, session: Session) -> Iterator[None]:
        session.controls.stop |= self._controls.stop
        yield
        self._controls.stop |= session.controls.was_signalled

    def _watch(self, iteration: Iteration) -> None:
        for name, value in iteration.metrics.items():
            if name.rpartition("/")[2] == "kl":
                self._runaways[name] = self._runaways.get(name, 0) + 1 if (value or 0) > RUNAWAY_KL else 0
            if name.endswith("update_discarded") or self._runaways.get(name, 0) >= 2:
                self._divergence = f"it diverged ({name} = {value:.3g})"
                iteration.stop()


def _game_if_it_fits(base: RunConfig, own: RunConfig) -> State:
    """A trial that was scored on its own game could win by raising a reward's weight."""
    wanted, roles = (each.recipe.probe().roles for each in (base, own))
    fits = wanted.keys() == roles.keys() and all(role.fits(wanted[name]) for name, role in roles.items())
    return {"game": base.game.model_dump(mode="json")} if fits else {}


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("scrimmage")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
