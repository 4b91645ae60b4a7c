"""The ready search spaces, and a config's own, checked before any trial."""

import json
from typing import Any

from scrimmage.config.layers import Layer
from scrimmage.config.run import RunConfig
from scrimmage.config.tune import Dimension, TuneConfig
from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.state import State
from scrimmage.learners.config import EPOConfig, GradientConfig, PPOConfig
from scrimmage.learners.es.config import ESConfig
from scrimmage.learners.kinds import KINDS, config_class
from scrimmage.training.starting import new_config

_NOT_SEARCHABLE = ("seed", "total_steps", "tune")


def ready_space(config: RunConfig) -> dict[str, Dimension]:
    """The keys that are worth searching for the config's learner, each with a range that usually holds the best."""
    learner = config.learner
    short = max((config.total_steps or 0) // 400, 64)  # steps, so that a trial has many updates
    space: dict[str, Dimension] = {}
    policy = {
        "policy.hidden": Dimension(choices=[[width] * max(len(config.policy.hidden), 1) for width in (64, 128, 256)]),
        "policy.normalize_observations": Dimension(choices=[False, True]),
    }
    if isinstance(learner, ESConfig):
        sigma = learner.usual.sigma
        lr = learner.usual.lr
        space = {
            "learner.population": Dimension(choices=[16, 32, 64, 128, 256]),
            "learner.sigma": Dimension(low=sigma / 5, high=sigma * 5, log=True),
        }
        if learner.strategy not in ("cem", "cma"):
            space["learner.lr"] = Dimension(low=lr / 5, high=lr * 10, log=True)
        del policy["policy.hidden"]
    if isinstance(learner, GradientConfig):
        space = {
            "learner.lr": Dimension(low=1e-4, high=3e-3, log=True),
            "learner.gamma": Dimension(choices=[0.95, 0.98, 0.99, 0.995, 0.999]),
            "learner.gae_lambda": Dimension(low=0.9, high=1),
            "learner.entropy_coef": Dimension(low=1e-6, high=0.1, log=True),
            "learner.value_coef": Dimension(low=0.25, high=1),
            "learner.max_grad_norm": Dimension(low=0.3, high=2),
            "learner.steps_per_iteration": Dimension(low=40, high=1280, log=True),
        }
    if isinstance(learner, PPOConfig):
        space |= {
            "learner.steps_per_iteration": Dimension(low=2 * short, high=16 * short, log=True),
            "learner.batch_size": Dimension(low=short, high=4 * short, log=True),
            "learner.epochs": Dimension(low=3, high=10),
            "learner.clip": Dimension(low=0.1, high=0.3),
        }
    if isinstance(learner, EPOConfig):
        space |= {
            "learner.population": Dimension(choices=[4, 8, 16]),
            "learner.mutation": Dimension(low=0.03, high=1, log=True),
            "learner.off_policy_coef": Dimension(low=0, high=1),
        }
    return space if config.warm_start or config.policy.module else space | policy


class Space:
    """What a study searches: the config's own `tune.space`, and those keys of the ready space that can be used."""

    def __init__(self, given: Layer, overrides: State, settings: TuneConfig) -> None:
        self._given = given
        own = {key: each for key, each in settings.space.items() if len(_extremes(each)) > 1}
        pins = {key: _extremes(each)[0] for key, each in settings.space.items() if key not in own}
        self._fixed = overrides | {"tune": None}
        self.first_values = {key: _extremes(each)[0] for key, each in settings.space.items()}
        for key, dimension in settings.space.items():
            if key.partition(".")[0] in _NOT_SEARCHABLE:
                raise UserError(f"tune.space has {key}, which all trials must share. Set it outside [tune].")
            if problem := self._problem(key, _extremes(dimension)):
                raise UserError(f"tune.space has {key} at a value that cannot be used. {problem}")
        self._fixed |= pins
        ready = ready_space(self.config_with({}))
        for key in set(settings.keep) - ready.keys():
            raise UserError(f"tune.keep has {key}, which the ready space lacks. {suggestion(key, ready)}")
        wanted = [key for key in ready if settings.ready_space and key not in {*settings.keep, *pins}]
        self.dimensions = {key: ready[key] for key in wanted if not self._problem(key, _extremes(ready[key]))} | own
        if not self.dimensions:
            raise UserError("There is nothing to search. Add a range or choices to [tune.space].")
        self._whole = {key for key, each in self.dimensions.items() if self._takes_only_whole_numbers(key, each)}

    def config_with(self, values: State) -> RunConfig:
        """The config with these values. If they set the learner's kind, the keys of other kinds are left out."""
        kind = str(values.get("learner.kind")).lower()
        if kind in KINDS:
            all_keys = {name for other in KINDS for name in config_class(other).model_fields}
            foreign = {f"learner.{name}" for name in all_keys - config_class(kind).model_fields.keys()}
            values = {key: value for key, value in values.items() if key not in foreign}
        return new_config([self._given], self._fixed | values)

    def draw(self, trial: Any) -> State:
        """Sample a value for each key. Optuna forbids new choices for an old name, so they are part of the name."""
        values = {}
        for key, each in self.dimensions.items():
            if each.choices is not None:
                choices = list(map(json.dumps, each.choices))
                values[key] = json.loads(trial.suggest_categorical(f"{key} in {' '.join(choices)}", choices))
            else:
                suggest = trial.suggest_int if key in self._whole else trial.suggest_float
                # Optuna refuses a new kind of range under an old name, so the name says the kind.
                name = f"{key} whole" if key in self._whole else key
                if each.log:
                    name += " log"
                values[key] = suggest(name, each.low, each.high, log=each.log)
        return values

    def _takes_only_whole_numbers(self, key: str, dimension: Dimension) -> bool:
        """Whether to sample integers. A key in kwargs has no type, so there the type of the bounds decides."""
        if dimension.low is None or ".kwargs." in key:
            return isinstance(dimension.low, int) and isinstance(dimension.high, int)
        return all(bound % 1 == 0 for bound in _extremes(dimension)) and bool(self._problem(key, [dimension.low + 0.5]))

    def _problem(self, key: str, values: list[Any]) -> str | None:
        """The error for the first value that is invalid both alone and with the other keys' first values, or None."""
        for value in values:
            try:
                self.config_with({key: value})
            except UserError as error:
                try:
                    self.config_with(self.first_values | {key: value})
                except UserError:
                    return str(error)
        return None


def _extremes(dimension: Dimension) -> list[Any]:
    return dimension.choices or [dimension.low, dimension.high]
