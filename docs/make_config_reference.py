"""Writes config.md from the config models."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from scrimmage.config import RunConfig
from scrimmage.schedules import Schedule
from scrimmage.settings import subtable

INTRODUCTION = """# Config reference

Made by `docs/make_config_reference.py`. Keys marked ~ also take a [schedule](training.md#schedules).
"""


def parts_of(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from parts_of(argument)


def row(name, field):
    parts = list(parts_of(field.annotation))
    choices = [f"`{choice}`" for part in parts if get_origin(part) is Literal for choice in get_args(part)]
    default = "required" if field.is_required() else "" if field.default is None else f"`{json.dumps(field.default)}`"
    meaning = field.description + (f" One of {', '.join(choices)}." if len(choices) > 1 else "")
    return f"| `{name}`{' ~' if Schedule in parts else ''} | {default} | {meaning} |"


def sections(model, path):
    fields = model.model_fields
    tables = {name: table for name, field in fields.items() if (table := subtable(field.annotation))}
    rows = [row(name, field) for name, field in fields.items() if name not in tables]
    title = f"`[{path}]`" if path else "Top level"
    yield "\n".join(
        [f"## {title}", "", model.__doc__, "", "| key | default | meaning |", "| --- | --- | --- |", *rows, ""]
    )
    for name, table in tables.items():
        is_named = get_origin(fields[name].annotation) is dict
        yield from sections(table, f"{path}.{name}".lstrip(".") + (".NAME" if is_named else ""))


def reference():
    return "\n".join([INTRODUCTION, *sections(RunConfig, "")])


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_bytes(reference().encode())
