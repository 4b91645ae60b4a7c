"""A config file's text: decoding it, parsing it, and finding a key's line in it."""

import codecs
import json
import re
import tomllib
from pathlib import Path
from typing import Any

from scrimmage.core.errors import UserError
from scrimmage.core.state import State

MAX_BYTES = 1_000_000
MAX_DEPTH = 32


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES:,} bytes, so it is not a config. Give a TOML or JSON file.")
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data)).lstrip(codecs.BOM_UTF8.decode())
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UserError(f"Line {line} of {path} is neither UTF-8 nor UTF-16. Save the file as UTF-8.") from None


def parse(text: str, path: Path) -> State:
    def without_repeats(pairs: list[tuple[str, Any]]) -> State:
        table: State = {}
        for key, value in pairs:
            if key in table:
                raise ValueError(f"{key!r} is given twice in one object (see line {line_of(key, text)})")
            table[key] = value
        return table

    too_deep = UserError(f"{path} is nested more than {MAX_DEPTH} deep, so it is not a config.")
    if re.search(rf"^[ \t\[]*(?:[\w\"'-]+[ \t]*\.[ \t]*){{{MAX_DEPTH}}}", text, re.MULTILINE):
        raise too_deep  # tomllib would take minutes over a long dotted key
    try:
        values = json.loads(text, object_pairs_hook=without_repeats) if _is_json(text) else tomllib.loads(text)
    except ValueError as error:
        raise UserError(f"{path} cannot be read: {error}.{_hint(text, str(error))}") from None
    except RecursionError:
        raise too_deep from None
    level = [values]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
    if level:
        raise too_deep
    return dict(values)


def line_of(dotted_key: str, text: str) -> int | None:
    """Where the key is set, or else the innermost table or list that holds it."""
    if _is_json(text):
        position = -1
        for key in dotted_key.split("."):
            if match := re.compile(rf'"{re.escape(key)}"\s*:').search(text, position + 1):
                position = match.start()
        return text.count("\n", 0, position) + 1 if position >= 0 else None
    table, found, longest = "", None, 0
    for number, line in enumerate(text.split("\n"), 1):
        if match := re.match(r"\s*(?:\[([A-Za-z_][^\]]*)\]|([\w\"'. -]+)=)", line):
            name = re.sub(r"[\"' ]", "", match[1] or match[2])
            table, key = (f"{name}.", name) if match[1] else (table, table + name)
            if f"{dotted_key}.".startswith(f"{key}.") and len(key) > longest:
                found, longest = number, len(key)
    return found


def _is_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def _hint(text: str, problem: str) -> str:
    number = re.search(r"line (\d+)", problem)
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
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
    return " Write true and false in lower case." if re.search(r"\b(True|False)\b", line) else ""
