"""What a resume changes, and what it does not change though the user may think so."""

import json
import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.kept_code import version_of
from scrimmage.checkpoints.locating import relative_path
from scrimmage.checkpoints.migrations import migrate_config, records_code
from scrimmage.checkpoints.named import convert_config
from scrimmage.config.layers import Layer, combine, merged
from scrimmage.config.run import RunConfig
from scrimmage.config.text import toml_item
from scrimmage.core.commands import as_typed
from scrimmage.core.errors import UserError
from scrimmage.core.schema import KeyPath, changed_paths, join_key, key_at, leaves, lookup
from scrimmage.core.state import State
from scrimmage.training.saved_config import config_of

log = logging.getLogger(__name__)


class Changes(NamedTuple):
    """How a run differs from the checkpoint that it goes on from."""

    lines: list[str]  # one for each key and each file
    code: dict[str, list[str]]  # by the file's path in the run: its version before, or "" for a new file, and now


def changes_since(checkpoint: Checkpoint | None, config: RunConfig) -> Changes:
    """How the config and the user's files differ from the checkpoint's."""
    if checkpoint is None:
        return Changes([], {})
    relative = partial(relative_path, checkpoint.run_dir)
    before = convert_config(config_of(checkpoint).model_dump(mode="json"), relative)
    lines = differences(before, convert_config(config.model_dump(mode="json"), relative))
    if not records_code(checkpoint.manifest.format):
        return Changes(lines, {})
    old_versions = {Path(checkpoint.locator(path)): version for path, version in checkpoint.manifest.code.items()}
    edited = {}
    for path, text in config.code_files().items():
        old = old_versions.get(path, "")
        new = version_of(text)
        if new != old:
            name = relative(path.as_posix())
            edited[name] = [old, new]
            lines.append(f"the code in {name}: version {old[:12] or 'none'} -> {new[:12]}")
    return Changes(lines, edited)


def differences(before: State, after: State) -> list[str]:
    """A line, "key: old -> new", for each key that differs between two configs' values."""
    paths = changed_paths(before, after)
    return [f"{join_key(path)}: {_shown(before, path)} -> {_shown(after, path)}" for path in paths]


def say_how_to_go_back(checkpoint: Checkpoint, config: RunConfig, overrides: Mapping[str, Any]) -> None:
    """Going back to an older checkpoint keeps the newer settings, which may be what went wrong."""
    before = config_of(checkpoint).model_dump(mode="json")
    settings = []
    for path in changed_paths(before, config.model_dump(mode="json")):
        key = join_key(path)
        if key not in overrides and key != "total_steps":
            value = lookup(before, path)
            text = "none" if value is None else toml_item(_without_none(value), inline=True).as_string()
            settings.append(f"{key}={text}")
    if settings:
        arguments = as_typed("--set", *settings)
        log.warning("The settings that were changed after this checkpoint still hold. To undo them, add: %s", arguments)


def keys_left_out(given: Layer, config: RunConfig, overrides: Mapping[str, Any]) -> list[str]:
    """The dotted keys that the given config leaves out, and whose saved values are not the defaults."""
    try:
        by_itself = combine([given], overrides).model_dump(mode="json")
    except UserError:
        return []  # the file is not meant to be a whole config
    written = merged([given], overrides)
    now = config.model_dump(mode="json")
    # A value that a migration has filled in was never in the user's file.
    filled_in = [path for path, value in leaves(migrate_config(written, 1)) if lookup(now, path) == value]
    paths = [path for path in changed_paths(by_itself, now) if path not in filled_in]
    return [join_key(path) for path in paths if path[0] != "policy" or "warm_start" not in written]


def _shown(values: State, path: KeyPath) -> str:
    """A key's value as a user would write it: a table without its defaults, and a reward as its bare weight."""
    value = lookup(values, path)
    key = key_at(path)
    if isinstance(value, dict) and key.models:
        not_default = {name: each for name, each in value.items() if each != key_at((*path, name)).default}
        value = not_default or {name: each for name, each in value.items() if name == key.bare_key(each)}
        if len(value) == 1 and key.bare_key(*value.values()) in value:
            (value,) = value.values()
    return "none" if value is None else json.dumps(_without_none(value), ensure_ascii=False)


def _without_none(node: Any) -> Any:
    """A table without the keys that are None, at any depth."""
    if isinstance(node, dict):
        return {key: _without_none(value) for key, value in node.items() if value is not None}
    return node
