"""Results as people read them."""

import json
from datetime import datetime

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from scrimmage.core.state import State
from scrimmage.metrics.summary import short_number


def checkpoints(report: State) -> RenderableType:
    score = "episode_return" if report["rating"] is None else "rating"
    numbers = [Column(title, justify="right") for title in ("steps", score.removeprefix("episode_"), "MB")]
    table = Table(Column("checkpoint", no_wrap=True), *numbers, "saved", "state", box=box.SIMPLE_HEAD, pad_edge=False)
    for entry in report["checkpoints"]:
        if entry["problem"]:
            table.add_row(entry["name"], "", "", "", "", f"damaged: {entry['problem']}", style="red")
            continue
        saved = f"{datetime.fromisoformat(entry['created']).astimezone():%b %d %H:%M}"
        figures = short_number(entry["steps"]), short_number(entry[score]), f"{entry['bytes'] / 1e6:.1f}"
        table.add_row(entry["name"], *figures, saved, "good, pinned" if entry["pinned"] else "good")
    keys = ("path", "steps", "pending_steps", "iteration", "reason", "weights_sha256")
    damaged = [Text(f"The snapshot {name} is damaged or missing.", "red") for name in report["damaged_snapshots"]]
    return Group(table, pairs({key: report[key] for key in keys}), *damaged)


def evaluation(report: State) -> RenderableType:
    if "table" in report:
        return _cross_table(report)
    values = {key: value for key, value in report.items() if key != "intervals"}
    for key, (low, high) in report.get("intervals", {}).items():
        values[key] = f"{short_number(report[key])}  ({low:.0%} to {high:.0%})"
    note = [Text("In brackets: 95% intervals. A draw counts half toward the win rate.", "dim")] * ("wins" in report)
    return Group(pairs(values), *note)


def study(report: State) -> RenderableType:
    counts = ", ".join(f"{count} {state}" for state, count in report["trials"].items()) or "none"
    counts += ". The same command goes on with those" * ("running" in report["trials"])
    if not report["best"]:
        return Text(f"Trials: {counts}. None is complete yet; see {report['csv']}.")
    table = Table(Column(style="dim"), *(Column(justify="right") for _ in report["best"]), box=None, show_header=False)
    for key in report["best"][0]:
        values = [each.get(key) for each in report["best"]]
        cells = [short_number(value) if isinstance(value, float) else json.dumps(value) for value in values]
        table.add_row(report["objective"].replace("_", " ") if key == "score" else key, *cells)
    ending = f"All are in {report['csv']}. To train the best: scrimmage train {report['config']}"
    return Group(Text(f"Trials: {counts}. The best:"), table, Text(ending, overflow="ignore", no_wrap=True))


def _cross_table(report: State) -> RenderableType:
    ranking = report["ranking"]
    number = {name: str(place) for place, name in enumerate(ranking, 1)}
    columns = [Column(title, justify="right", no_wrap=True) for title in ("mean", *number.values())]
    table = Table("", *columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, leading=1)
    for name in ranking:
        cells = [_cell(report["table"][name].get(other)) for other in ranking]
        table.add_row(number[name], f"{report['win_rates'][name]:.0%}", *cells)
    rings = [" beats ".join(number[name] for name in [*ring, ring[0]]) for ring in report["cycles"]]
    return Group(
        pairs({place: name for name, place in number.items()}),
        table,
        Text("The row's win rate against the column, its 95% interval, and wins-draws-losses.", "dim"),
        *([Text(f"Cycle: {ring}.", "yellow") for ring in rings] or [Text("No cycles among the clear results.")]),
    )


def _cell(record: State | None) -> Text:
    if record is None:
        return Text()
    low, high = record["intervals"]["win_rate"]
    details = f"\n{100 * low:.0f}-{high:.0%}\n{record['wins']}-{record['draws']}-{record['losses']}"
    return Text.assemble(
        (f"{record['win_rate']:.0%}", "green" if low > 0.5 else "red" if high < 0.5 else ""), (details, "dim")
    )


def pairs(values: State) -> Table:
    table = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for key, value in values.items():
        for name, entry in value.items() if isinstance(value, dict) else [("", value)]:
            table.add_row(
                f"{key} {name}".strip().replace("_", " "), entry if isinstance(entry, str) else short_number(entry)
            )
    return table
