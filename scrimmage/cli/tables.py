"""Results as people read them."""

from datetime import datetime

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table

from scrimmage.metrics.summary import short_number
from scrimmage.state import State


def checkpoints(report: State) -> RenderableType:
    numbers = [Column(title, justify="right") for title in ("steps", "return", "MB")]
    table = Table(Column("checkpoint", no_wrap=True), *numbers, "saved", "state", box=box.SIMPLE_HEAD, pad_edge=False)
    for entry in report["checkpoints"]:
        if entry["problem"]:
            table.add_row(entry["name"], "", "", "", "", f"damaged: {entry['problem']}", style="red")
            continue
        saved = f"{datetime.fromisoformat(entry['created']).astimezone():%b %d %H:%M}"
        figures = short_number(entry["steps"]), short_number(entry["episode_return"]), f"{entry['bytes'] / 1e6:.1f}"
        table.add_row(entry["name"], *figures, saved, "good, pinned" if entry["pinned"] else "good")
    keys = ("path", "steps", "pending_steps", "iteration", "reason", "weights_sha256")
    return Group(table, _pairs({key: report[key] for key in keys}))


def evaluation(report: State) -> RenderableType:
    return _pairs(report)


def _pairs(values: State) -> Table:
    table = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for key, value in values.items():
        for name, entry in value.items() if isinstance(value, dict) else [("", value)]:
            table.add_row(
                f"{key} {name}".strip().replace("_", " "), entry if isinstance(entry, str) else short_number(entry)
            )
    return table
