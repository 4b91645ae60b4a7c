"""The ready search spaces, and a config's own, checked before any trial."""

import json
from typing import Any

from scrimmage.config import RunConfig
from scrimmage.config_files import Layer, combine
from scrimmage.errors import UserError, suggestion
from scrimmage.learners.config import EPOConfig
from scrimmage.learners.es.config import ESConfig
from scrimmage.state import State
from scrimmage.tune_config import Dimension, TuneConfig

_NOT_SEARCHABLE = ("seed", "total_steps", "tune")


def _between(low: float, high: float, *, log: bool = False) -> Dimension:
    return Dimension(low=low, high=high, log=log)


def ready_space(config: RunConfig) -> dict[str, Dimension]:
    learner, short = config.learner, max((config.total_steps or 0) // 400, 64)
    policy = {
        "policy.hidden": Dimension(choices=[[width] * max(len(config.policy.hidden), 1) for width in (64, 128, 256)]),
        "policy.normalize_observations": Dimension(choices=[False, True]),
    }
    if isinstance(learner, ESConfig):
        sigma, lr = learner.usual.sigma, learner.usual.lr
        space = {
            "learner.population": Dimension(choices=[16, 32, 64, 128, 256]),
            "learner.sigma": _between(sigma / 5, sigma * 5, log=True),
            **({} if learner.strategy in ("cem", "cma") else {"learner.lr": _between(lr / 5, lr * 10, log=True)}),
        }
        del policy["policy.hidden"]
    elif learner.kind == "custom":
        space = {}
    else:
        space = {
            "learner.lr": _between(1e-4, 3e-3, log=True),
            "learner.gamma": Dimension(choices=[0.95, 0.98, 0.99, 0.995, 0.999]),
            "learner.gae_lambda": _between(0.9, 1),
            "learner.entropy_coef": _between(1e-6, 0.1, log=True),
            "learner.value_coef": _between(0.25, 1),
            "learner.max_grad_norm": _between(0.3, 2),
            "learner.steps_per_iteration": _between(40, 1280, log=True),
        }
    if learner.kind in ("ppo", "epo"):
        space |= {
            "learner.steps_per_iteration": _between(2 * short, 16 * short, log=True),
            "learner.batch_size": _between(short, 4 * short, log=True),
            "learner.epochs": _between(3, 10),
            "learner.clip": _between(0.1, 0.3),
        }
    if isinstance(learner, EPOConfig):
        space |= {
            "learner.population": Dimension(choices=[4, 8, 16]),
            "learner.mutation": _between(0.03, 1, log=True),
            "learner.off_policy_coef": _between(0, 1),
        }
    return space if config.warm_start or config.policy.module else space | policy


class Space:
    def __init__(self, base: Layer, config: RunConfig, settings: TuneConfig) -> None:
        self._base = base
        ready = ready_space(config) if settings.ready_space else {}
        for key in set(settings.keep) - ready_space(config).keys():
            raise UserError(f"tune.keep has {key}, which the ready space lacks. {suggestion(key, ready_space(config))}")
        self.pins = {
            key: each.choices[0]
            for key, each in settings.space.items()
            if len(each.choices or ()) == 1 and each.choices
        }
        for key, dimension in settings.space.items():
            if key.partition(".")[0] in _NOT_SEARCHABLE:
                raise UserError(f"tune.space has {key}, which all trials must share. Set it outside [tune].")
            if problem := self._problem(key, _extremes(dimension)):
                raise UserError(f"tune.space has {key} at a value that cannot be used. {problem}")
        fitting = {
            key: each
            for key, each in ready.items()
            if key not in settings.keep and not self._problem(key, _extremes(each))
        }
        self.dimensions = {key: each for key, each in (fitting | settings.space).items() if key not in self.pins}
        if not self.dimensions:
            raise UserError("There is nothing to search. Add a range or choices to [tune.space].")
        self._whole = {key for key, each in self.dimensions.items() if self._takes_only_whole_numbers(key, each)}

    def config_with(self, values: State) -> RunConfig:
        return combine([self._base], self.pins | values)

    def draw(self, trial: Any) -> State:
        values = {}
        for key, each in self.dimensions.items():
            if each.choices is not None:
                values[key] = json.loads(trial.suggest_categorical(key, list(map(json.dumps, each.choices))))
            else:
                suggest = trial.suggest_int if key in self._whole else trial.suggest_float
                values[key] = suggest(key, *_extremes(each), log=each.log)
        return values

    def _takes_only_whole_numbers(self, key: str, dimension: Dimension) -> bool:
        """A key of the user's own, such as one in kwargs, takes anything: whole bounds then mean whole numbers."""
        if dimension.low is None or not all(isinstance(each, int) for each in _extremes(dimension)):
            return False
        return ".kwargs." in key or self._problem(key, [dimension.low + 0.5]) is not None

    def _problem(self, key: str, values: list[Any]) -> str | None:
        try:
            for value in values:
                self.config_with({key: value})
        except UserError as error:
            return str(error)
        return None


def _extremes(dimension: Dimension) -> list[Any]:
    bounds = [bound for bound in (dimension.low, dimension.high) if bound is not None]
    return dimension.choices or [int(bound) if bound.is_integer() else bound for bound in bounds]
