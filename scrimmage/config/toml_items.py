"""Turns plain values into tomlkit's items, in forms that `tomllib` reads back."""

import json
from typing import Any

import tomlkit
from tomlkit.items import Item, KeyType, SingleKey, String, StringType, Trivia

from scrimmage.config.text import NULL
from scrimmage.core.state import State

# tomlkit writes this character as \e, which is TOML 1.1. Python's tomllib reads only 1.0.
_ESCAPE = "\x1b"


def dumps(values: State) -> str:
    """The values as the text of a TOML file."""
    document = tomlkit.document()
    for name, value in values.items():
        document.add(toml_key(name), toml_item(value))
    return document.as_string()


def toml_key(name: str) -> SingleKey:
    """One key, quoted if need be. A dot in the name does not make it a dotted key."""
    if _ESCAPE in name:
        return SingleKey(name, KeyType.Basic, original=_quoted(name))
    return SingleKey(name)


def toml_item(value: Any, *, inline: bool = False) -> Item:
    """One value. A dict becomes a table with a [header], or with `inline` a table in {braces}."""
    if value is None:
        value = NULL
    if isinstance(value, dict):
        inline = inline or value == NULL
        table = tomlkit.inline_table() if inline else tomlkit.table()
        for name, child in value.items():
            table.add(toml_key(name), toml_item(child, inline=inline))
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(toml_item(child, inline=True) for child in value)
        return array
    if isinstance(value, str) and _ESCAPE in value:
        return String(StringType.SLB, value, _quoted(value)[1:-1], Trivia())
    item: Item = tomlkit.item(value)
    return item


def _quoted(text: str) -> str:
    """JSON's escapes are all valid in TOML 1.0, which also wants the delete character escaped."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
