"""What a resume changes, and what it does not change though the user may think so."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.kept_code import version_of
from scrimmage.checkpoints.locating import relative_path
from scrimmage.checkpoints.migrations import migrate_config, records_code
from scrimmage.checkpoints.named import convert_config
from scrimmage.config.layers import Layer, combine, differences, flattened, merged, without_none
from scrimmage.config.run import RunConfig
from scrimmage.config.text import toml_item
from scrimmage.core.commands import as_typed
from scrimmage.core.errors import UserError
from scrimmage.core.schema import leaves, lookup
from scrimmage.usercode.sources import Files

log = logging.getLogger(__name__)

_MOST_LISTED = 8


class Changes(NamedTuple):
    """How a run differs from the checkpoint that it goes on from."""

    lines: list[str]  # one for each key and each file
    code: dict[str, list[str]]  # by the file's path in the run: its version before, or "" for a new file, and now


class LeftOut(NamedTuple):
    """The keys that a run has saved and that the user's config file lacks. They keep their saved values."""

    file: str
    keys: list[str]

    def warn(self, unless: Callable[[str], bool]) -> None:
        keys = [key for key in self.keys if not unless(key)]
        if not keys:
            return
        log.warning(
            "%s leaves out what the run has saved, and that stays: %s. To turn one off or restore its default, "
            "add --set %s=none.",
            self.file,
            ", ".join(keys[:_MOST_LISTED]) + (", ..." if len(keys) > _MOST_LISTED else ""),
            keys[0],
        )


def changes_since(checkpoint: Checkpoint | None, config: RunConfig, code: Files) -> Changes:
    """How the config and the user's files, `code`, differ from the checkpoint's."""
    if checkpoint is None:
        return Changes([], {})
    relative = partial(relative_path, checkpoint.run_dir)
    before = convert_config(config_of(checkpoint).model_dump(mode="json"), relative)
    lines = differences(before, convert_config(config.model_dump(mode="json"), relative))
    if not records_code(checkpoint.manifest.format):
        return Changes(lines, {})
    old_versions = {Path(checkpoint.locator(path)): version for path, version in checkpoint.manifest.code.items()}
    edited = {}
    for path, text in code.items():
        old = old_versions.get(path, "")
        new = version_of(text)
        if new != old:
            name = relative(path.as_posix())
            edited[name] = [old, new]
            lines.append(f"the code in {name}: version {old[:12] or 'none'} -> {new[:12]}")
    return Changes(lines, edited)


def say_how_to_go_back(checkpoint: Checkpoint, config: RunConfig, overrides: Mapping[str, Any]) -> None:
    """Going back to an older checkpoint keeps the newer settings, which may be what went wrong."""
    before = config_of(checkpoint).model_dump(mode="json")
    old = dict(flattened(before))
    settings = {}
    for key in _differing_keys(before, config.model_dump(mode="json")):
        if key not in overrides and key != "total_steps":
            value = before[key] if key in before else old.get(key)
            settings[key] = "none" if value is None else toml_item(without_none(value), inline=True).as_string()
    if settings:
        arguments = ["--set", *(f"{key}={value}" for key, value in settings.items())]
        quoted = as_typed(*arguments)
        log.warning("The settings that were changed after this checkpoint still hold. To undo them, add: %s", quoted)


def left_out_by(given: Layer, config: RunConfig, overrides: Mapping[str, Any]) -> LeftOut | None:
    """The keys that the run has saved, and in which the given config by itself would differ."""
    try:
        by_itself = combine([given], overrides).model_dump(mode="json")
    except UserError:
        return None  # the file is not meant to be a whole config
    written = merged([given], overrides)
    now = config.model_dump(mode="json")
    keys = [
        key for key in _differing_keys(by_itself, now) if not key.startswith("policy.") or "warm_start" not in written
    ]
    # A value that a migration has filled in was never in the user's file.
    filled_in = [".".join(path) for path, value in leaves(migrate_config(written, 1)) if lookup(now, path) == value]
    keys = [key for key in keys if key not in filled_in]
    return LeftOut(given.file or "The config", keys)


def _differing_keys(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    """Dotted keys. A table that only one of the configs has counts as one key."""
    lone_tables = [name for name in first if (first[name] is None) != (second[name] is None)]
    one = dict(flattened({name: value for name, value in first.items() if name not in lone_tables}))
    other = dict(flattened({name: value for name, value in second.items() if name not in lone_tables}))
    return lone_tables + [key for key in one | other if one.get(key) != other.get(key)]


def config_of(checkpoint: Checkpoint) -> RunConfig:
    return combine([Layer(checkpoint.config, Path.cwd(), checkpoint.path.name)])
