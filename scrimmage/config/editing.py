"""Brings an existing config file up to date, keeping the user's comments and layout."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.container import Container
from tomlkit.items import InlineTable, Table

from scrimmage.checkpoints.migrations import migrate_lone_config
from scrimmage.config.layers import Layer, combine, to_toml, toml_values
from scrimmage.config.run import RunConfig
from scrimmage.config.text import entries, parse, parse_layout, read_text, toml_item
from scrimmage.core.errors import UserError
from scrimmage.core.schema import KeyPath, key_at, leaves, lookup
from scrimmage.core.state import State

# One edit can call for another: a new learner.kind changes the defaults of the keys that the file leaves out.
_MOST_PASSES = 3


class _Edit(NamedTuple):
    path: KeyPath
    value: Any  # None removes the key


def updated_text(path: Path, config: RunConfig) -> str:
    """The text to save at `path` so that it reads as this config.

    A TOML file that is there already changes only where its config differs. Anything else is replaced.
    """
    try:
        old_text = read_text(path)
        written = parse(old_text, path)
    except (OSError, UserError):
        return to_toml(config, path.parent)
    wanted = toml_values(config, path.parent)
    if _are_equal(written, wanted):
        return old_text
    has_crlf = "\r\n" in old_text
    old_text = old_text.replace("\r\n", "\n")
    if not old_text.endswith("\n"):
        old_text += "\n"  # or tomlkit may add a key on the same line as the last one
    document = parse_layout(old_text)
    if document is None:
        return to_toml(config, path.parent)
    comments = [item.trivia.comment for _, item in entries(document)]
    text = _with_lost_comments(_edited(old_text, document, wanted, path) or to_toml(config, path.parent), comments)
    return text.replace("\n", "\r\n") if has_crlf else text


def _edited(text: str, document: tomlkit.TOMLDocument, wanted: State, path: Path) -> str | None:
    """The text with its keys edited. None unless reading it back proves that it gives the config."""
    current = _config_in(text, path)
    try:
        for _ in range(_MOST_PASSES):
            for edit in _edits((), tomllib.loads(text), current, wanted):
                _apply(edit, document)
            text = document.as_string()
            current = _config_in(text, path)
            if _are_equal(current, wanted):
                return text
            document = tomlkit.parse(text)
    except Exception:  # tomlkit fails in many ways on tables that are written in several places
        return None
    return None


def _config_in(text: str, path: Path) -> State:
    """The config that the text gives, spelled as `to_toml` spells it. Empty if it gives none."""
    try:
        layer = Layer(parse(text, path), path.resolve().parent, path.stem)
        config = toml_values(combine([layer]), path.parent)
    except UserError:
        return {}
    # A key that a migration would fill in needs its own line, even for the default.
    for key, _ in leaves(migrate_lone_config(layer.values)):
        if lookup(layer.values, key) is None:
            (lookup(config, key[:-1]) or {}).pop(key[-1], None)
    return config


def _edits(path: KeyPath, written: State, current: State, wanted: State) -> Iterator[_Edit]:
    """What to change in one table. `written` is what the file says there, and `current` what that means."""
    kept = [key for key in written if key in wanted]
    if _is_ordered(path):
        while kept != list(wanted)[: len(kept)]:
            kept.pop()  # it is added again, in order
        current = {key: current[key] for key in kept if key in current}
    for key in written:
        if key not in kept:
            yield _Edit((*path, key), None)

    for key, value in wanted.items():
        old_value = written[key] if key in kept else None
        if _needs_no_edit((*path, key), old_value, current.get(key), value):
            continue
        if isinstance(old_value, dict) and isinstance(value, dict):
            yield from _edits((*path, key), old_value, current.get(key, {}), value)
        else:
            yield _Edit((*path, key), value)


def _apply(edit: _Edit, document: tomlkit.TOMLDocument) -> None:
    *table_names, key = edit.path
    table: Any = document
    # tomlkit would put a new [header] among dotted keys, where it takes over the keys that follow it.
    needs_braces = bool(table_names) and _has_dotted_keys(document)
    for name in table_names:
        if name not in table:  # a table without a header goes when its last key does
            table[name] = toml_item({}, inline=needs_braces)
        table = table[name]
        if isinstance(table, InlineTable):
            needs_braces = True

    if edit.value is None:
        del table[key]
    elif key in table:
        table[key] = toml_item(edit.value, inline=True)  # inline, so that it stays on its line
    else:
        table[key] = toml_item(edit.value, inline=needs_braces)


def _has_dotted_keys(container: Container) -> bool:
    for key, item in container.body:
        if key is not None and key.is_dotted():
            return True
        if isinstance(item, Table) and _has_dotted_keys(item.value):
            return True
    return False


def _needs_no_edit(path: KeyPath, written: Any, current: Any, wanted: Any) -> bool:
    """Whether the file has the wanted value already, in any spelling: "2M" for 2000000, or no line for a default."""
    if _are_equal(written, wanted, path):
        return True
    # A path is always spelled from the run folder. Another spelling may lead elsewhere after a move, or a `cd`.
    has_same_paths = _paths_in(wanted) <= _paths_in(written)
    return has_same_paths and _are_equal(current, wanted, path)


def _paths_in(node: Any) -> set[str]:
    if isinstance(node, str) and (node.startswith(("./", "../")) or Path(node).is_absolute()):
        return {node}
    if isinstance(node, dict):
        node = list(node.values())
    if isinstance(node, list):
        return {path for child in node for path in _paths_in(child)}
    return set()


def _are_equal(first: Any, second: Any, path: KeyPath = ()) -> bool:
    """Whether two values are the same. Unlike `==`, it tells 1, 1.0 and true apart, and minds the entries' order."""
    return bool(_comparable(first, path) == _comparable(second, path))


def _comparable(node: Any, path: KeyPath) -> Any:
    if isinstance(node, dict):
        children = {name: _comparable(child, (*path, name)) for name, child in node.items()}
        return tuple(children.items()) if _is_ordered(path) else children
    if isinstance(node, list):
        return [_comparable(child, (*path, "0")) for child in node]
    return json.dumps(node, default=repr)


def _with_lost_comments(text: str, comments: list[str]) -> str:
    """Put at the end those comments that went with a removed key or table. Those inside a list go with the list."""
    lost = [comment for comment in dict.fromkeys(comments) if comment and f"{comment}\n" not in text]
    if not lost:
        return text
    return "\n".join([text.rstrip("\n"), "", *lost, ""])


def _is_ordered(path: KeyPath) -> bool:
    """Whether the order of this table's entries matters. That of rewards or stages decides draws and sums."""
    entry = key_at((*path, "any name"))
    return entry.is_entry and Any not in entry.types
