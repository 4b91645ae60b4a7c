"""A config file's text: decoding, parsing and writing it, and finding a key's line in it."""

import codecs
import json
import re
import tomllib
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Comment, Item, Null, Table, Whitespace

from scrimmage.core.errors import UserError
from scrimmage.core.state import State

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
NULL = {"$null": True}  # how TOML, which has none, spells a None in `kwargs`
# tomlkit can take minutes over thousands of dotted keys. A full config has 3,000 characters and 100 dots.
_MOST_LAYOUT_CHARACTERS = 100_000
_MOST_LAYOUT_DOTS = 3_000

_TOO_DEEP_KEY = re.compile(rf"^[ \t\[]*(?:[\w\"'-]+[ \t]*\.[ \t]*){{{MAX_DEPTH}}}", re.MULTILINE)
_MARK = "\0"  # valid TOML never holds this character


def read_text(path: Path) -> str:
    """Decode a config file, which may be UTF-8 or UTF-16, with or without a byte order mark."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES:,} bytes, so it is not a config. Give a TOML or JSON file.")
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UserError(f"Line {line} of {path} is neither UTF-8 nor UTF-16. Save the file as UTF-8.") from None
    return text.lstrip(codecs.BOM_UTF8.decode())


def parse(text: str, path: Path) -> State:
    """The values in TOML or JSON text. `path` is only for naming the file in errors."""
    too_deep = UserError(f"{path} is nested more than {MAX_DEPTH} deep, so it is not a config.")
    if _TOO_DEEP_KEY.search(text):
        raise too_deep  # tomllib would take minutes over a long dotted key
    try:
        if _is_json(text):
            values = json.loads(text, object_pairs_hook=partial(_refuse_repeated_keys, text))
        else:
            values = tomllib.loads(text)
    except ValueError as error:
        raise UserError(f"{path} cannot be read: {error}.{_hint(text, str(error))}") from None
    except RecursionError:
        raise too_deep from None
    if _is_deeper_than(values, MAX_DEPTH):
        raise too_deep
    return {key: _with_nones(value) for key, value in values.items()}


def _with_nones(node: Any) -> Any:
    if isinstance(node, dict):
        return None if node == NULL else {key: _with_nones(value) for key, value in node.items()}
    return [_with_nones(value) for value in node] if isinstance(node, list) else node


def toml_item(value: Any, *, inline: bool = False) -> Item:
    """A value as tomlkit's item. A dict becomes a table with a [header], or with `inline` a table in {braces}."""
    if value is None:
        value = NULL
    if isinstance(value, dict):
        table = tomlkit.inline_table() if inline or value == NULL else tomlkit.table()
        for name, child in value.items():
            table.add(name, toml_item(child, inline=inline))
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(toml_item(child, inline=True) for child in value)
        return array
    item: Item = tomlkit.item(value)
    return item


def parse_layout(text: str) -> tomlkit.TOMLDocument | None:
    """Text that `parse` has accepted, as a document with its comments and spacing. None for JSON, or if too large."""
    if _is_json(text) or len(text) > _MOST_LAYOUT_CHARACTERS or text.count(".") > _MOST_LAYOUT_DOTS:
        return None
    try:
        return tomlkit.parse(text)
    except TOMLKitError:
        return None


def entries(container: Container, table_key: str = "") -> Iterator[tuple[str, Item]]:
    """Each table, value and comment of a document, with its dotted key. A comment has its table's key."""
    for key, item in container.body:
        if isinstance(item, Whitespace | Null):
            continue
        if key is None:
            yield table_key, item
            continue
        dotted_key = f"{table_key}.{key.key}" if table_key else key.key
        parts = item.body if isinstance(item, AoT) else [item]  # each [[header]] is a table of its own
        for part in parts:
            yield dotted_key, part
            if isinstance(part, Table):
                yield from entries(part.value, dotted_key)


def line_of(dotted_key: str, text: str) -> int | None:
    """The line that sets the key, or else the line of the innermost table or list that holds it."""
    if _is_json(text):
        return _line_in_json(dotted_key, text)
    lines = _lines_in_toml(text)
    while dotted_key and dotted_key not in lines:
        dotted_key = dotted_key.rpartition(".")[0]
    return lines.get(dotted_key)


@lru_cache(maxsize=4)  # one refusal asks about many keys of the same few files
def _lines_in_toml(text: str) -> dict[str, int]:
    """The line of each key and table header.

    tomlkit records no positions, but it prints a document as it was written. So this puts each entry's number in
    front of it, prints the document, and sees which line each number lands on.
    """
    document = parse_layout(text)
    if document is None or document.as_string() != text:  # it gathers scattered [[tables]], which moves lines
        return {}
    keys: list[str] = []
    for dotted_key, item in entries(document):
        if not isinstance(item, Comment):
            item.trivia.indent += f"{_MARK}{len(keys)}{_MARK}"
            keys.append(dotted_key)
    lines: dict[str, int] = {}
    for number, line in enumerate(document.as_string().split("\n"), 1):
        if _MARK in line:
            index = int(line.split(_MARK)[1])
            lines.setdefault(keys[index], number)
    return lines


def _line_in_json(dotted_key: str, text: str) -> int | None:
    """Search for each part of the key in turn, after the part before it."""
    position = -1
    for key in dotted_key.split("."):
        pattern = re.compile(rf'"{re.escape(key)}"\s*:')
        if match := pattern.search(text, position + 1):
            position = match.start()
    if position < 0:
        return None
    return text.count("\n", 0, position) + 1


def _is_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def _refuse_repeated_keys(text: str, pairs: list[tuple[str, Any]]) -> State:
    """Build a JSON object. Left to itself, `json` would silently keep the last of two equal keys."""
    table: State = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"{key!r} is given twice in one object (see line {line_of(key, text)})")
        table[key] = value
    return table


def _is_deeper_than(node: Any, depth: int) -> bool:
    if depth < 0:
        return True
    if isinstance(node, dict):
        return any(_is_deeper_than(child, depth - 1) for child in node.values())
    if isinstance(node, list):
        return any(_is_deeper_than(child, depth - 1) for child in node)
    return False


def _hint(text: str, problem: str) -> str:
    """A sentence on how to fix a syntax error, if the faulty line shows one of the usual mistakes."""
    line = _faulty_line(text, problem)
    if "\\" in line:
        return " Write paths with / or \\\\." if _is_json(text) else " Write paths with / or in 'single quotes'."
    if line.lstrip().startswith(("//", "```")):
        return " Remove that line: JSON has no comments, and TOML's begin with #."
    if "\u00a0" in line:
        return " It has a no-break space; use a plain one."
    if _is_json(text) and re.search(r",\s*[]}]", text):
        return " JSON allows no comma before a closing bracket."
    if re.search("[\u201c\u201d\u2018\u2019]", line):
        return " Use straight quotes."
    if re.search(r"[=:\[,]\s*[\d.]+[kmb]\b", line, re.IGNORECASE):
        return ' Put a count with a unit in quotes, as in "50k".'
    if re.search(r"\d,\d", line):
        return " Write numbers with a point for decimals and no commas, as in 0.5 or 50_000."
    if re.search(r"\b(True|False)\b", line):
        return " Write true and false in lower case."
    return ""


def _faulty_line(text: str, problem: str) -> str:
    """The line that the parser's message names. One that names none is about the end of the text."""
    if number := re.search(r"line (\d+)", problem):
        return text.split("\n")[int(number[1]) - 1]
    return text.rstrip().rpartition("\n")[2]
