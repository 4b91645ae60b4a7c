"""Writes config.md from the config models."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from scrimmage.config.run import RunConfig
from scrimmage.core.schedules import Schedule
from scrimmage.core.settings import subtables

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


def sections(model, path, told=None):
    """`told` is the first kind of the same table. Its keys are repeated only where they differ."""
    fields = model.model_fields
    tables = {name: kinds for name, field in fields.items() if (kinds := subtables(field.annotation))}
    rows = {name: row(name, field) for name, field in fields.items() if name not in tables}
    title, summary = f"`[{path}]`" if path else "Top level", model.__doc__
    if "kind" in fields and path == "learner":
        title += f" with {rows.pop('kind').split('`')[3].join(['`kind = ', '`'])}"
    if told and (same := [name for name in rows if name in told and rows[name] == row(name, told[name])]):
        rows = {name: text for name, text in rows.items() if name not in same}
        summary += f" As for PPO: {', '.join(f'`{name}`' for name in same)}."
    table = ["| key | default | meaning |", "| --- | --- | --- |", *rows.values(), ""] if rows else []
    yield "\n".join([f"## {title}", "", summary, "", *table])
    for name, kinds in tables.items():
        inner = f"{path}.{name}".lstrip(".") + (".NAME" if get_origin(fields[name].annotation) is dict else "")
        for kind in kinds:
            yield from sections(kind, inner, None if kind is kinds[0] else kinds[0].model_fields)


def reference():
    return "\n".join([INTRODUCTION, *sections(RunConfig, "")])


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_bytes(reference().encode())
