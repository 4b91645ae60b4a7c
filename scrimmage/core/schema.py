"""What the config's models say about a key, by its full path. No rule for a key goes by its name alone."""

import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pkgutil import resolve_name
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from scrimmage.core.errors import UserError
from scrimmage.core.settings import KeysOf, Mark, Settings
from scrimmage.core.state import State

KeyPath = tuple[str, ...]  # the names from the top of a config down to one key

# Named and not imported: the checkpoint store, which is below the config package, asks about keys too.
_TOP = "scrimmage.config.run:RunConfig"
_INHERITED = frozenset({Mark.STAGED, Mark.TEXT, Mark.SHARES})


@dataclass(frozen=True)
class Key:
    """One place in a config."""

    types: tuple[Any, ...]  # what its value may be. Empty if no model has such a key
    marks: frozenset[Mark]
    default: Any = None
    is_entry: bool = False  # the user has chosen its name, as for a reward or a role

    @cached_property
    def models(self) -> list[type[Settings]]:
        """The models that check its value, if that is a table with fixed keys."""
        classes = [each for each in self.types if isinstance(each, type) and issubclass(each, Settings)]
        return [model for each in classes for model in each.alternatives()]

    def is_a(self, model: type[Settings]) -> bool:
        return any(issubclass(each, model) for each in self.models)

    def bare_key(self, value: Any) -> str | None:
        """The key that this value sets if it stands in place of the table; see `Settings.bare_key`."""
        if value is None or isinstance(value, dict | BaseModel) or not self.models:
            return None
        return self.models[0].bare_key(value)


@lru_cache(maxsize=4096)
def key_at(path: KeyPath) -> Key:
    """The key at this path. In a list, any name stands for an item. [learner] has the keys of every kind."""
    if not path:
        return Key((resolve_name(_TOP),), frozenset())
    parent = key_at(path[:-1])
    fields = [model.model_fields[path[-1]] for model in parent.models if path[-1] in model.model_fields]
    entries = [get_args(each)[-1] for each in parent.types if get_origin(each) in (dict, list)]
    entries += [Any] * (Any in parent.types)
    annotations = [field.rebuild_annotation() for field in fields] or entries
    parts = [part for annotation in annotations for part in _parts_of(annotation)]
    marks = frozenset(part for part in parts if isinstance(part, Mark)) | (parent.marks & _INHERITED)
    types = tuple(part for part in parts if not isinstance(part, Mark))
    return Key(types, marks, fields[0].default if fields else None, is_entry=bool(entries))


def _parts_of(annotation: Any) -> Iterator[Any]:
    """The types and the marks in an annotation."""
    if get_origin(annotation) is Annotated:
        inner, *extras = get_args(annotation)
        yield from (extra for extra in extras if isinstance(extra, Mark))
        yield from [extra.model for extra in extras if isinstance(extra, KeysOf)] or _parts_of(inner)
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from _parts_of(member)
    else:
        yield annotation


def split_key(dotted: str) -> KeyPath:
    """As in TOML, a name in quotes may have a dot in it. No field's name has one, so there the dot still splits."""
    if not re.search("[\"']", dotted):
        return tuple(dotted.split("."))
    try:
        ((names, _),) = leaves(tomllib.loads(f"{dotted} = 0"))
    except ValueError:
        raise UserError(f'{dotted} is not a key. Put whole names in quotes, as in roles."my role".agents.') from None
    path: KeyPath = ()
    for name in names:
        path += tuple(name.split(".")) if key_at(path).models else (name,)
    return path


def join_key(path: KeyPath) -> str:
    """The reverse of `split_key`. Because of the quotes, two different paths never give the same text."""
    return ".".join(json.dumps(name, ensure_ascii=False) if re.search("[.\"']", name) else name for name in path)


def leaves(table: State, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each value in a table and in its subtables, with its path. An empty table counts as a value."""
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*path, name))
        else:
            yield (*path, name), value


def changed_paths(before: State, after: State, path: KeyPath = ()) -> Iterator[KeyPath]:
    """The keys whose values differ. A table that only one side has, such as a new reward, counts as one key."""
    for name in before | after:
        old = before.get(name)
        new = after.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from changed_paths(old, new, (*path, name))
        elif old != new:
            yield *path, name


def lookup(values: Any, path: KeyPath) -> Any:
    """The value at `path` in nested tables, or None if there is no such key."""
    for name in path:
        values = values.get(name) if isinstance(values, dict) else None
    return values
