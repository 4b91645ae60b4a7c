"""Reads configs from files, presets and `--set`, layers them, and writes them back."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, get_origin

from pydantic import BaseModel, ValidationError

from scrimmage.checkpoints.locating import relative_path
from scrimmage.checkpoints.named import convert_config
from scrimmage.config import text as config_text
from scrimmage.config import toml_items
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.settings import explain, subtables
from scrimmage.core.state import State
from scrimmage.games import built_in
from scrimmage.games.config import SOURCES
from scrimmage.league.config import LeagueConfig
from scrimmage.learners.config import GradientConfig
from scrimmage.learners.kinds import KINDS, config_class, kind_of

_MOST_PROBLEMS = 20
_PLAIN_WORDS = {"none": None, "true": True, "false": False}
# A later layer replaces these tables and does not merge into them, so that an entry removed from the file is gone.
_REPLACED_WHOLE = ("kwargs", "shared", "opponents", "space", "stages")
_BUILT_IN = ("game", built_in.NAME)


@dataclass(frozen=True)
class Layer:
    """The keys that one source gives: a file, a preset, a checkpoint or a dict."""

    values: State
    folder: Path  # what its paths are relative to
    name: str
    file: str = ""  # the file's name and text, for pointing to the line of a mistake
    text: str = ""


def presets() -> dict[str, Path]:
    """The configs that come with Scrimmage, by name."""
    folder = Path(__file__).parents[1] / "presets"  # in a wheel
    if not folder.is_dir():
        folder = Path(__file__).parents[2] / "configs"  # in a checkout
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_layer(source: str | Path | Mapping[str, Any] | RunConfig) -> Layer:
    """Read a file, a preset's name or a config object. Its keys are checked later, by `combine`."""
    if isinstance(source, RunConfig):
        return Layer(source.model_dump(mode="json", exclude_unset=True), Path.cwd(), "default")
    if isinstance(source, Mapping):
        return Layer(dict(source), Path.cwd(), "default")
    path = _find_file(source)
    text = config_text.read_text(path)
    is_a_preset = path != Path(source)
    folder = Path.cwd() if is_a_preset else path.resolve().parent  # the user's files are not beside the presets
    return Layer(config_text.parse(text, path), folder, path.stem, path.name, text)


def parse_setting(text: str) -> tuple[str, Any]:
    """Split a `--set` argument, KEY=VALUE. The value is TOML, `none`, or else plain text."""
    key, equals, value = text.partition("=")
    key = key.strip()
    value = value.strip()
    if not equals or not key:
        raise UserError(f"--set {text} has no value. Write it as KEY=VALUE, such as learner.lr=1e-4.")
    if value.lower() in _PLAIN_WORDS:
        return key, _PLAIN_WORDS[value.lower()]
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return key, value


def format_setting(key: str, value: Any) -> str:
    """What `parse_setting` reads as this key and this number, word, flag or list of numbers."""
    if value is None:
        return f"{key}=none"
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return f"{key}={text}"


def combine(layers: list[Layer], overrides: Mapping[str, Any] | None = None) -> RunConfig:
    """Merge the layers into one checked config.

    Later layers win, and dotted overrides win over all. An override of None restores the key's default.
    """
    overrides = overrides or {}
    values = merged(layers, overrides)
    folder = layers[-1].folder if layers else None
    try:
        return RunConfig.model_validate(values, context=folder)
    except ValidationError as error:
        problems = explain(error, RunConfig).split("\n")[:_MOST_PROBLEMS]
        raise UserError("\n".join(_with_line(problem, layers, overrides) for problem in problems)) from None


def with_settings(config: RunConfig, settings: Mapping[str, Any]) -> RunConfig:
    """The config with these dotted keys changed. The keys that it leaves open stay open."""
    if not settings:
        return config
    return combine([read_layer(config)], settings)


def merged(layers: list[Layer], overrides: Mapping[str, Any] | None = None) -> State:
    """The values that `combine` would check."""
    overrides = overrides or {}
    values: State = {}
    for layer in layers:
        _merge(values, deepcopy(layer.values))
    # A change of kind drops the old kind's keys, so it goes before the overrides that set the new kind's.
    kinds_first = sorted(overrides, key=lambda key: not key.endswith("learner.kind"))
    for key in kinds_first:
        _override(values, key, deepcopy(overrides[key]))
    return values


def to_toml(config: RunConfig, folder: Path | None = None) -> str:
    """The whole config, defaults included, as the text of a TOML file. Its paths are relative to `folder`, or full."""
    values = config.model_dump(mode="json")
    if folder is not None:
        values = convert_config(values, partial(relative_path, folder))
    return toml_items.dumps(_for_toml(values))


def differences(before: State, after: State, prefix: str = "") -> list[str]:
    """A line, "key: old -> new", for each key that differs. A table that comes or goes, such as a reward, is one."""
    lines = []
    for name in before | after:
        old = before.get(name)
        new = after.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            lines += differences(old, new, f"{prefix}{name}.")
        elif old != new:
            lines.append(f"{prefix}{name}: {_shown(old)} -> {_shown(new)}")
    return lines


def _find_file(source: str | Path) -> Path:
    path = Path(source)
    if path.is_file():
        return path
    if str(source) in presets():
        return presets()[str(source)]
    fix = "To go on with a run, use resume." if path.is_dir() else suggestion(path.stem, presets())
    raise UserError(f"{source} is neither a config file nor a preset. {fix}")


def _with_line(problem: str, layers: list[Layer], overrides: Mapping[str, Any]) -> str:
    """Add the file and line to a problem, which begins with its key. An override has no line."""
    key = problem.partition(" ")[0].strip("[]")
    if any(_is_within(key, override) or _is_within(override, key) for override in overrides):
        return problem
    for layer in reversed(layers):
        if line := config_text.line_of(key, layer.text):
            return f"{problem} (line {line} of {layer.file})"
    return problem


def _is_within(dotted_key: str, table: str) -> bool:
    return dotted_key == table or dotted_key.startswith(f"{table}.")


def _merge(base: State, layer: State) -> None:
    """Write the layer's keys into `base`, table by table."""
    keys = built_in.table_keys()
    for key, value in layer.items():
        are_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        is_a_part = key in keys.parts and are_tables and "function" in value
        if not are_tables or key in (*_REPLACED_WHOLE, *keys.replaced_whole) or is_a_part:
            base[key] = value
            continue
        if key == "game":
            _drop_other_sources(base[key], value)
        elif key == "learner" and "kind" in value:
            _drop_other_kinds(base[key], kind_of(value))
        _merge(base[key], value)


def _override(values: State, dotted_key: str, value: Any) -> None:
    """Apply one `--set` to `values`."""
    path = dotted_key.split(".")
    if path[0] == "game" and len(path) > 1 and isinstance(values.get("game"), dict):
        _drop_other_sources(values["game"], {path[1]: value})
    if _owner_of_weights(path[:-1]) and not isinstance(value, dict | None):
        path.append(_bare_key(path, value))  # so that the entry keeps its other keys

    table = _table_holding(path, values, dotted_key)
    if path[-2:] == ["learner", "kind"]:
        _drop_other_kinds(table, kind_of({"kind": value}))
    if value is None and _is_key(path):
        table.pop(path[-1], None)
    else:
        table[path[-1]] = value  # even None, so that a misspelt key is reported


def _table_holding(path: list[str], values: State, dotted_key: str) -> State:
    """Walk down to the table of the path's last key, making the tables that are missing."""
    table = values
    for depth, name in enumerate(path[:-1]):
        child = table.get(name)
        if child is None:
            table[name] = _new_table(path[: depth + 1])
        elif not isinstance(child, dict):
            if _owner_of_weights(path[:depth]):
                table[name] = {_bare_key(path, child): child}
            elif _is_a_part(path[: depth + 1]):
                table[name] = {} if child is True else {"function": child}
            else:
                raise UserError(f"{dotted_key} is not a config key: {name} is a value, not a table.")
        table = table[name]
    return table


def _is_a_part(path: list[str]) -> bool:
    """Whether bare text at this key stands for a table with that `function`."""
    key = ".".join(path[2:])
    return tuple(path[:2]) == _BUILT_IN and any(fnmatchcase(key, part) for part in built_in.table_keys().parts)


def _owner_of_weights(path: list[str]) -> type[BaseModel] | None:
    """If this table's entries may be bare weights, the model that holds its defaults."""
    if path == ["league", "opponents"]:
        return LeagueConfig
    if tuple(path[:-1]) == _BUILT_IN and path[-1] in built_in.table_keys().weighted:
        return built_in.BuiltInConfig.alternatives()[0]
    return None


def _new_table(path: list[str]) -> State:
    """A table of weights starts with its default entries, so that setting one does not remove the others."""
    owner = _owner_of_weights(path)
    if owner is None:
        return {}
    defaults: State = owner().model_dump(mode="json")[path[-1]]
    return defaults


def _bare_key(path: list[str], value: Any) -> str:
    """The key that a bare value stands for: `goal = 10` is short for `goal = {weight = 10}`."""
    if path[0] == "league" and isinstance(value, str):
        return "player"
    return "weight"


def _is_key(path: list[str]) -> bool:
    """Whether a config can have this key."""
    tables: list[type[BaseModel]] = [RunConfig]
    for key in path:
        if not tables:
            return True  # below here the names are the user's own
        fields = [table.model_fields[key] for table in tables if key in table.model_fields]
        if not fields:
            return False
        annotation = fields[0].annotation
        tables = [] if get_origin(annotation) is dict else subtables(annotation)
    return True


def _drop_other_sources(game: State, layer: State) -> None:
    """A new kind of game takes none of the old one's settings."""
    old = {source for source in SOURCES if game.get(source) is not None}
    new = {source for source in SOURCES if layer.get(source) is not None}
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


def _for_toml(node: Any, *, is_users: bool = False) -> Any:
    """TOML has no None. A key of ours that has it is left out. Among the user's own values it becomes NULL."""
    if isinstance(node, dict):
        kept = {key: value for key, value in node.items() if is_users or value is not None}
        return {key: _for_toml(value, is_users=is_users or key == "kwargs") for key, value in kept.items()}
    if isinstance(node, list):
        return [_for_toml(value, is_users=True) for value in node]
    return config_text.NULL if node is None else node


def without_none(node: Any) -> Any:
    """A table without the keys that are None, at any depth."""
    if isinstance(node, dict):
        return {key: without_none(value) for key, value in node.items() if value is not None}
    return node


def flattened(table: State, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in the table and in its subtables, with its dotted key."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _shown(value: Any) -> str:
    return "none" if value is None else json.dumps(without_none(value), ensure_ascii=False)
