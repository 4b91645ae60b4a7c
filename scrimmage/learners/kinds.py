"""The built-in learners, by the `kind` that names them in a config."""

from abc import abstractmethod
from pkgutil import resolve_name
from typing import Any, ClassVar

from pydantic import ValidationError

from scrimmage.core.errors import suggestion
from scrimmage.core.settings import ExplainedError, Settings, explain

# Each kind's config class and learner class. They are named and not imported, so that reading a config loads no torch.
KINDS = {
    "ppo": ("scrimmage.learners.config:PPOConfig", "scrimmage.learners.ppo:PPO"),
    "a2c": ("scrimmage.learners.config:A2CConfig", "scrimmage.learners.a2c:A2C"),
    "epo": ("scrimmage.learners.config:EPOConfig", "scrimmage.learners.epo:EPO"),
    "es": ("scrimmage.learners.es.config:ESConfig", "scrimmage.learners.es.learner:ES"),
    "custom": ("scrimmage.learners.config:CustomConfig", "scrimmage.learners.custom:Custom"),
}


class LearnerConfig(Settings):
    """The [learner] table. Each kind has a subclass, with its own keys."""

    policy_keys_it_lacks: ClassVar[tuple[str, ...]] = ()  # the settings of [policy] that it cannot train

    kind: str

    @abstractmethod
    def games_per_worker(self, workers: int) -> int:
        """How many games suit it, if the config leaves that open."""

    def most_games(self) -> int:
        """How many games all workers together should have at the most, if the config leaves that open. 0 is any."""
        return 0

    @classmethod
    def alternatives(cls) -> list[type[Settings]]:
        return [config_class(kind) for kind in KINDS] if cls is LearnerConfig else [cls]


def config_class(kind: str) -> type[LearnerConfig]:
    found: type[LearnerConfig] = resolve_name(KINDS[kind][0])
    return found


def kind_of(table: dict[str, Any], default: str = "ppo") -> str:
    """The kind that a [learner] table names, which may not be one of KINDS."""
    return str(table.get("kind") or default).lower()


def read_learner(
    table: Any, context: Any = None, key: str = "learner", root: type[Settings] | None = None
) -> LearnerConfig:
    """Check a [learner] table against its kind's keys. It stands under `key` in the config class `root`."""
    if isinstance(table, LearnerConfig):
        return table
    if not isinstance(table, dict):
        raise ExplainedError(f"{key} = {table!r}: should be a table, [{key}].")
    kind = kind_of(table)
    if kind not in KINDS:
        raise ExplainedError(f"{key}.kind = {table['kind']!r} is not a learner. {suggestion(kind, KINDS)}")
    model = config_class(kind)
    unknown = table.keys() - model.model_fields.keys()
    has_a_subclass = table.get("factory") and "settings" in model.model_fields
    hint = f" A setting of your subclass belongs in [{key}.settings]." if unknown and has_a_subclass else ""
    for name in unknown:
        others = [f'"{other}"' for other in KINDS if name in config_class(other).model_fields]
        if others:
            raise ExplainedError(
                f'{key}.{name} is for kind = {" or ".join(others)}, not "{kind}". Remove it, or change the kind.{hint}'
            )
    try:
        return model.model_validate(table, context=context)
    except ValidationError as error:
        raise ExplainedError(explain(error, model, key, root) + hint) from None
