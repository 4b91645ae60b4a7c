"""The live terminal view of a run."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from scrimmage.cli.keys import on_keys
from scrimmage.metrics.log import Metrics
from scrimmage.metrics.stopwatch import PHASES
from scrimmage.metrics.summary import short_number

if TYPE_CHECKING:
    from scrimmage.training.session import Session

_LEARNING = (
    "kl",
    "clip_fraction",
    "entropy",
    "explained_variance",
    "value_loss",
    "actor_lr",
    "teacher_kl",
    "gene_fitness_spread",
    "gene_diversity",
    "off_policy_sample_size",
    "fitness",
    "fitness_std",
    "unperturbed_fitness",
    "best_fitness",
    "sigma",
    "novelty",
    "novelty_weight",
)
_ACTIVITY = {"games": "collecting", "acting": "collecting"}
_BARS = "▁▂▃▄▅▆▇█"
_TREND_POINTS = 16
_MOST_ROWS = 14


@contextmanager
def live_view(session: "Session") -> Iterator[None]:
    view, controls = _View(session), session.controls

    def handle(key: str) -> None:
        controls.save |= key in ("s", "c")
        controls.paused ^= key == "p"
        controls.stop |= key == "q"

    session.listeners.append(view.recent.append)
    console = Console(file=sys.stdout, markup=False, highlight=False, emoji=False)
    live = Live(get_renderable=view.render, console=console, refresh_per_second=2, redirect_stderr=sys.stderr.isatty())
    with live, on_keys(handle):
        yield


class _View:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.recent: deque[Metrics] = deque(maxlen=_TREND_POINTS)

    def render(self) -> RenderableType:
        session, recent = self._session, list(self.recent)
        body = Table.grid(Column(), Column(), padding=(0, 4))
        body.add_row(self._episodes(session.latest, recent), self._learning(session.latest))
        saved = session.saver.newest.name if session.saver.newest else "nothing yet"
        footer = Text(f"{self._activity()} | saved: {saved} | [s]ave [p]ause [q]uit", style="dim")
        parts = [*self._progress(recent[-5:]), Text(), body, Text(), footer]
        return Panel(Group(*parts), title=Text(str(session.folder.path)), title_align="left", width=100)

    def _activity(self) -> str:
        session = self._session
        if session.is_over:
            return "finished" if session.is_finished else "stopping"
        if session.controller.is_replaying:
            return "replaying open episodes"
        return _ACTIVITY.get(session.stopwatch.phase, session.stopwatch.phase)

    def _progress(self, recent: list[Metrics]) -> list[RenderableType]:
        controller, total = self._session.controller, self._session.total_steps
        seconds = {
            phase: sum(line[f"seconds/{phase}"] or 0 for line in recent) for phase in PHASES if phase != "paused"
        }
        steps = sum((line["steps_per_second"] or 0) * _seconds_of(line) for line in recent)
        busy = sum(seconds.values())
        facts = [
            f"{controller.steps:,}{f' of {total:,}' if total else ''} steps",
            f"iteration {controller.iteration:,}",
        ]
        if steps > 0:
            facts.append(f"{steps / busy:,.0f} steps/s")
            if total and total > controller.steps:
                facts.append(f"{timedelta(seconds=round((total - controller.steps) * busy / steps))} left")
        shares = "  ".join(f"{phase} {spent / busy:.0%}" for phase, spent in seconds.items() if spent) if busy else "-"
        bar = ProgressBar(total, controller.steps) if total else ProgressBar(1, controller.progress)
        return [Padding(bar, 0), Text("   ".join(facts), style="bold"), Text.assemble(("time  ", "dim"), shares)]

    def _episodes(self, latest: Metrics, recent: list[Metrics]) -> Table:
        table = Table.grid(Column(style="dim"), Column(justify="right"), Column(), Column(style="cyan"), padding=(0, 1))
        names = [name for name in latest if name.endswith(("episode_return", "episode_length"))]
        names += sorted(name for name in latest if name.startswith("league/") and not name.endswith("_std"))
        names += [name for name in latest if name.startswith("eval/") and name.endswith(("/win_rate", "/return"))]
        names += [name for name in latest if name.startswith("game/") and not name.startswith("game/reward/")]
        for name in names[:_MOST_ROWS]:
            spread = f"± {short_number(latest[f'{name}_std'])}" if f"{name}_std" in latest else ""
            trend = _sparkline([value for line in recent if (value := line.get(name)) is not None])
            table.add_row(
                _label(name.removeprefix("game/").removeprefix("league/")), short_number(latest[name]), spread, trend
            )
        return table

    def _learning(self, latest: Metrics) -> Table:
        table = Table.grid(Column(style="dim"), Column(justify="right"), padding=(0, 1))
        for name in [name for name in latest if name.rpartition("/")[2] in _LEARNING][:_MOST_ROWS]:
            table.add_row(_label(name), short_number(latest[name]))
        return table


def _seconds_of(line: Metrics) -> float:
    return sum(line[f"seconds/{phase}"] or 0 for phase in PHASES)


def _label(name: str) -> str:
    return name.replace("_", " ").replace("episode ", "").replace("reward share/", "share: ")


def _sparkline(values: list[float]) -> str:
    if len(values) < 2 or "utf" not in ((sys.__stdout__ and sys.__stdout__.encoding) or "").lower():
        return ""
    low, span = min(values), max(values) - min(values) or 1
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)
