"""The one merge of config values. Files, roles, `--set` and stages differ only in which tables they replace whole."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

from pydantic_core import to_jsonable_python

from scrimmage.core.errors import UserError
from scrimmage.core.schema import Key, KeyPath, join_key, key_at, lookup
from scrimmage.core.settings import Mark
from scrimmage.core.state import State
from scrimmage.games.config import SOURCES, GameConfig
from scrimmage.learners.config import GradientConfig
from scrimmage.learners.kinds import KINDS, LearnerConfig, config_class, kind_of


def with_layer(values: State, layer: State, path: KeyPath = ()) -> State:
    """Merge a later file, or a role's own keys, into the table at `path`."""
    merged: State = _merge(values, layer, path, _is_replaced_by_a_layer)
    return merged


def with_each_key(values: State, changes: State) -> State:
    """Merge a stage's changes key by key. They replace no table."""
    merged: State = _merge(values, changes, (), lambda path, table: False)
    return merged


def with_key(values: State, path: KeyPath, value: Any) -> State:
    """Apply one `--set`, which replaces only what it names. None restores the key's default."""
    if removes(path, False) and (value is None or value is False):
        _refuse_a_misspelt_removal(path, _as_a_table(lookup(values, path[:-1]), path[:-1]))
    merged: State = _merge(values, _nested(path, value), (), lambda at, table: at == path)
    if value is None and key_at(path).types:  # a misspelt key stays, so that it is reported
        del lookup(merged, path[:-1])[path[-1]]
    return merged


def spelled_as(own: Any, checked: Any, path: KeyPath) -> Any:
    """A role's or a stage's own keys, with the values that the check has made of them: full paths, for example."""
    if isinstance(own, dict) and isinstance(checked, dict):
        return {name: spelled_as(value, checked.get(name), (*path, name)) for name, value in own.items()}
    if isinstance(checked, dict) and (bare_key := key_at(path).bare_key(own)):
        checked = checked[bare_key]
    return own if checked is None or isinstance(own, bool) else checked


def removes(path: KeyPath, value: Any) -> bool:
    """Whether the value removes this entry. `false` does, for one that a bare value can set, such as a reward."""
    return value is False and key_at(path).is_entry and key_at(path).bare_key(value) is not None


def _refuse_a_misspelt_removal(path: KeyPath, entries: State) -> None:
    """Removing an entry that is not there is allowed, so that a command can be run again."""
    close = get_close_matches(path[-1], entries, n=1, cutoff=0.8)
    if close and path[-1] not in entries:
        raise UserError(f"There is no {join_key(path)} to remove. Did you mean {close[0]!r}? If not, leave it out.")


def _nested(path: KeyPath, value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _merge(old: Any, new: Any, path: KeyPath, replaces: Callable[[KeyPath, State], bool]) -> Any:
    """The value at `path`, with `new` on top of `old`. Neither is changed."""
    key = key_at(path)
    if not isinstance(new, dict):
        bare_key = key.bare_key(new)
        if bare_key is None or str in key.types:
            return new
        new = {} if new is True else {bare_key: new}  # so that the entry keeps its other keys
    elif replaces(path, new):
        return new

    table = _without_stale_keys(key, _as_a_table(old, path), new)
    for name, value in new.items():
        if removes((*path, name), value):
            table.pop(name, None)
        else:
            table[name] = _merge(table.get(name), value, (*path, name), replaces)
    return table


def _is_replaced_by_a_layer(path: KeyPath, table: State) -> bool:
    """Whether a later file replaces this table whole. It does if the names are the user's, so a deleted one goes."""
    key = key_at(path)
    if not key.models:
        return Mark.MERGED not in key.marks
    # A part that names its function anew must not inherit another function's arguments.
    return Mark.REPLACED in key.marks or any(key.bare_key(value) == name for name, value in table.items())


def _as_a_table(old: Any, path: KeyPath) -> State:
    key = key_at(path)
    if isinstance(old, dict):
        return dict(old)
    if old is None or (isinstance(old, bool) and key.models):
        # Setting one reward must not remove the default ones.
        return to_jsonable_python(key.default) if isinstance(key.default, dict) else {}
    if bare_key := key.bare_key(old):
        return {bare_key: old}
    raise UserError(f"{join_key(path)} can have no keys under it: {path[-1]} is a value, not a table.")


def _without_stale_keys(key: Key, old: State, new: State) -> State:
    """`old` without the keys of its kind of game or learner, if `new` names another kind."""
    if key.is_a(GameConfig):
        was = {source for source in SOURCES if old.get(source) is not None}
        now = {source for source in SOURCES if new.get(source) is not None}
        return {} if was and now - was else old
    kinds = {kind_of(old), kind_of(new)}
    if key.is_a(LearnerConfig) and "kind" in new and len(kinds & KINDS.keys()) == 2:
        stale = set(config_class(kind_of(old)).model_fields)
        if all(issubclass(config_class(kind), GradientConfig) for kind in kinds):
            stale -= set(config_class(kind_of(new)).model_fields)  # PPO, A2C and EPO keep what they share
        return {name: value for name, value in old.items() if name not in stale}
    return old
