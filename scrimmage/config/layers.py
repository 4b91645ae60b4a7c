"""Reads configs from files, presets and `--set`, layers them, and writes them back."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_origin

import tomli_w
from pydantic import BaseModel, ValidationError

from scrimmage.config import text as config_text
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.settings import explain, subtables
from scrimmage.core.state import State
from scrimmage.games.config import SOURCES
from scrimmage.games.rocket_league.config import RocketLeagueConfig
from scrimmage.league.config import LeagueConfig
from scrimmage.learners.config import GradientConfig
from scrimmage.learners.kinds import KINDS, config_class, kind_of

_MOST_PROBLEMS = 20
_REPLACED_WHOLE = (
    "kwargs",
    "shared",
    "rewards",
    "starts",
    "columns",
    "opponents",
    "space",
)  # so that an entry removed from the file is gone
# Tables whose entries may be bare weights, with the model that holds their defaults.
_WEIGHTED: dict[tuple[str, ...], type[BaseModel]] = {
    ("game", "rocket_league", "rewards"): RocketLeagueConfig,
    ("game", "rocket_league", "starts"): RocketLeagueConfig,
    ("league", "opponents"): LeagueConfig,
}


@dataclass(frozen=True)
class Layer:
    """The keys that one source gives."""

    values: State
    folder: Path  # what its paths are relative to
    name: str
    file: str = ""
    text: str = ""


def presets() -> dict[str, Path]:
    in_wheel, in_checkout = Path(__file__).parents[1] / "presets", Path(__file__).parents[2] / "configs"
    return {path.stem: path for path in sorted((in_wheel if in_wheel.is_dir() else in_checkout).glob("*.toml"))}


def read_layer(source: str | Path | Mapping[str, Any] | RunConfig) -> Layer:
    """`source` is a file, a preset's name or a config."""
    if isinstance(source, RunConfig):
        return Layer(source.model_dump(mode="json", exclude_unset=True), Path.cwd(), "default")
    if isinstance(source, Mapping):
        return Layer(dict(source), Path.cwd(), "default")
    path = Path(source)
    if not path.is_file():
        if str(source) not in presets():
            fix = "To go on with a run, use resume." if path.is_dir() else suggestion(path.stem, presets())
            raise UserError(f"{source} is neither a config file nor a preset. {fix}")
        path = presets()[str(source)]
    text = config_text.read_text(path)
    return Layer(config_text.parse(text, path), path.resolve().parent, path.stem, path.name, text)


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is TOML, `none`, or else plain text."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise UserError(f"--set {text} has no value. Write it as KEY=VALUE, such as learner.lr=1e-4.")
    value = value.strip()
    if value.lower() in ("none", "true", "false"):
        return key.strip(), {"none": None, "true": True, "false": False}[value.lower()]
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return key.strip(), value


def combine(layers: list[Layer], overrides: Mapping[str, Any] | None = None) -> RunConfig:
    """Later layers win, and dotted overrides win over all. An override of None restores the key's default."""
    values: State = {}
    for layer in layers:
        _merge(values, deepcopy(layer.values))
    for key, value in sorted((overrides or {}).items(), key=lambda item: not item[0].endswith("learner.kind")):
        _override(values, key, deepcopy(value))
    try:
        return RunConfig.model_validate(values, context=layers[-1].folder if layers else None)
    except ValidationError as error:
        problems = explain(error, RunConfig).split("\n")[:_MOST_PROBLEMS]
        raise UserError("\n".join(_with_line(each, layers, overrides or {}) for each in problems)) from None


def to_toml(config: RunConfig) -> str:
    return tomli_w.dumps(_without_none(config.model_dump(mode="json")))


def differences(before: RunConfig, after: RunConfig) -> list[str]:
    old, new = (dict(_flattened(config.model_dump(mode="json"))) for config in (before, after))
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    return [f"{key}: {_shown(old.get(key))} -> {_shown(new.get(key))}" for key in changed]


def _with_line(problem: str, layers: list[Layer], overrides: Mapping[str, Any]) -> str:
    key = problem.partition(" ")[0].strip("[]")
    if not any(f"{key}.".startswith(f"{each}.") or each.startswith(f"{key}.") for each in overrides):
        for layer in reversed(layers):
            if line := config_text.line_of(key, layer.text):
                return f"{problem} (line {line} of {layer.file})"
    return problem


def _merge(base: State, layer: State) -> None:
    for key, value in layer.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict) and key not in _REPLACED_WHOLE:
            if key == "game":
                _drop_other_sources(base[key], value)
            elif key == "learner" and "kind" in value:
                _drop_other_kinds(base[key], kind_of(value))
            _merge(base[key], value)
        else:
            base[key] = value


def _override(values: State, dotted_key: str, value: Any) -> None:
    path = dotted_key.split(".")
    if path[0] == "game" and len(path) > 1 and isinstance(values.get("game"), dict):
        _drop_other_sources(values["game"], {path[1]: value})
    if tuple(path[:-1]) in _WEIGHTED and not isinstance(value, dict | None):
        path.append(_bare_key(path, value))
    for depth, table in enumerate(path[:-1]):
        if values.get(table) is None:
            owner = _WEIGHTED.get(tuple(path[: depth + 1]))
            values[table] = owner().model_dump(mode="json")[table] if owner else {}
        elif tuple(path[:depth]) in _WEIGHTED and not isinstance(values[table], dict):
            values[table] = {_bare_key(path, values[table]): values[table]}
        elif not isinstance(values[table], dict):
            raise UserError(f"{dotted_key} is not a config key: {table} is a value, not a table.")
        values = values[table]
    if path[-2:] == ["learner", "kind"]:
        _drop_other_kinds(values, kind_of({"kind": value}))
    if value is None and _is_key(path):
        values.pop(path[-1], None)
    else:
        values[path[-1]] = value


def _bare_key(path: list[str], value: Any) -> str:
    return "player" if path[0] == "league" and isinstance(value, str) else "weight"


def _is_key(path: list[str]) -> bool:
    tables: list[type[BaseModel]] = [RunConfig]
    for key in path:
        if not (fields := [table.model_fields[key] for table in tables if key in table.model_fields]):
            return not tables
        tables = [] if get_origin(fields[0].annotation) is dict else subtables(fields[0].annotation)
    return True


def _drop_other_sources(game: State, layer: State) -> None:
    """A new kind of game takes none of the old one's settings."""
    old, new = ({source for source in SOURCES if table.get(source) is not None} for table in (game, layer))
    if old and new - old:
        game.clear()


def _drop_other_kinds(learner: State, kind: str) -> None:
    """PPO, A2C and EPO keep the settings that they share. Any other change of kind keeps none."""
    old_kind = kind_of(learner)
    if old_kind == kind or old_kind not in KINDS or kind not in KINDS:
        return
    old = config_class(old_kind)
    new = config_class(kind)
    dropped = set(old.model_fields)
    if issubclass(old, GradientConfig) and issubclass(new, GradientConfig):
        dropped -= set(new.model_fields)
    for key in dropped:
        learner.pop(key, None)


def _without_none(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _without_none(value) for key, value in node.items() if value is not None}
    return [_without_none(value) for value in node] if isinstance(node, list) else node


def _flattened(table: State, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _shown(value: Any) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)
