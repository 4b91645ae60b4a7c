"""Made-up runs for the report, and a reader of its charts."""

import json
import re

import numpy as np

from tests.support import DUEL, command

LEAGUE = DUEL | {"league.snapshot_every_steps": 600, "league.self_play": 0.1, "coordinator.games_per_worker": 10}


class Chart:
    """One chart, read as a person would: by where its lines are drawn, and by its text."""

    def __init__(self, page, title):
        self.page = page
        self.plot = page.get_by_role("img", name=title, exact=True).first
        self.card = page.locator(".card", has=page.get_by_role("img", name=title, exact=True)).first
        self.lines = self.plot.locator("path.js-line")
        self.readout = self.card.locator(".readout")
        self.plot.scroll_into_view_if_needed()

    def points(self, line=0):
        """Where the corners of a line are in the window."""
        path, matrix = self.lines.nth(line).evaluate(
            "path => [path.getAttribute('d'), [path.getScreenCTM().e, path.getScreenCTM().f]]"
        )
        return np.array(re.findall(r"[ML](-?[\d.]+),(-?[\d.]+)", path), float) + matrix

    def point_at(self, x, y):
        """The readout there, a text for each line."""
        self.page.mouse.move(x, y)
        return self.readout.locator(".reading").all_inner_texts()

    def ticks(self, axis):
        return [
            text.replace("\N{MINUS SIGN}", "-") for text in self.plot.locator(f".{axis}tick text").all_text_contents()
        ]

    def line_colours(self):
        return self.lines.evaluate_all("paths => paths.map((path) => path.style.stroke)")


def made_up_run(folder, steps, config="", changes=None, **curves):
    """`config` is the text of config.toml, and `changes` has the lines of each resume by its step."""
    folder.mkdir(parents=True)
    lines = [
        {"iteration": index + 1, "steps": int(step)} | {name: float(curve[index]) for name, curve in curves.items()}
        for index, step in enumerate(steps)
    ]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    if config:
        (folder / "config.toml").write_text(config)
    if changes:
        records = [{"steps": step, "changes": texts} for step, texts in changes.items()]
        (folder / "changes.json").write_text(json.dumps(records))
    return folder


def open_report(browse, folder, *runs, **window):
    assert command("report", *runs, "--out", folder / "report.html") == 0
    return browse(folder / "report.html", **window)


def value_and_step(readout):
    value, step = re.search(r"(\S+) at step ([\d,]+)", readout).groups()
    return float(value), int(step.replace(",", ""))
