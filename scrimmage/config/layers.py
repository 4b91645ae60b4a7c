"""Reads configs from files, presets and `--set`, layers them, and writes them back."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError

from scrimmage.checkpoints.locating import relative_path
from scrimmage.checkpoints.named import convert_config
from scrimmage.config import text as config_text
from scrimmage.config.merge import with_key, with_layer
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.schema import KeyPath, join_key, key_at, leaves, split_key
from scrimmage.core.settings import explain
from scrimmage.core.state import State
from scrimmage.learners.kinds import LearnerConfig

_MOST_PROBLEMS = 20
_PLAIN_WORDS = {"none": None, "true": True, "false": False}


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
    key = join_key(split_key(key))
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
        values = with_layer(values, layer.values)
    settings = [(split_key(key), value) for key, value in overrides.items()]
    # A change of kind drops the old kind's keys, so it goes before the overrides that set the new kind's.
    for path, value in sorted(settings, key=lambda setting: not _is_a_learners_kind(setting[0])):
        values = with_key(values, path, value)
    return deepcopy(values)


def to_toml(config: RunConfig, folder: Path | None = None) -> str:
    """The whole config, defaults included, as the text of a TOML file. Its paths are relative to `folder`, or full."""
    document = tomlkit.document()
    for name, value in toml_values(config, folder).items():
        document.add(name, config_text.toml_item(value))
    return document.as_string()


def toml_values(config: RunConfig, folder: Path | None = None) -> State:
    """What `tomllib` would read from `to_toml`, which is slow."""
    values: State = _with_nulls(config.model_dump(mode="json", exclude_none=True))
    return values if folder is None else convert_config(values, partial(relative_path, folder))


def _with_nulls(node: Any) -> Any:
    if isinstance(node, dict):
        return {name: _with_nulls(value) for name, value in node.items()}
    if isinstance(node, list):
        return list(map(_with_nulls, node))
    return config_text.NULL if node is None else node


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


def _is_a_learners_kind(path: KeyPath) -> bool:
    return path[-1] == "kind" and key_at(path[:-1]).is_a(LearnerConfig)


def flattened(table: State) -> Iterator[tuple[str, Any]]:
    """Each value in the table and in its subtables, with its dotted key."""
    return ((".".join(path), value) for path, value in leaves(table) if value != {})
