"""The live terminal view of a run."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from scrimmage.core.keys import on_keys
from scrimmage.metrics.log import Metrics
from scrimmage.metrics.stopwatch import add_up
from scrimmage.metrics.summary import short_number

if TYPE_CHECKING:
    from scrimmage.training.session import Session

_LEARNING_METRICS = (
    "kl",
    "clip_fraction",
    "entropy",
    "explained_variance",
    "value_loss",
    "actor_lr",
    "teacher_kl",
    "magnet_kl",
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
_BARS = "▁▂▃▄▅▆▇█"
_TREND_ITERATIONS = 16
_SPEED_ITERATIONS = 5
_WIDTH = 100
_LINES_AROUND_THE_TABLES = 9  # the frame, the progress, the status, and one to spare
_SHARE_PREFIX = "game/reward_share/"


@contextmanager
def live_view(session: "Session[Any]") -> Iterator[None]:
    """Inside this block, the terminal shows the session's progress, and keys save, pause or stop it."""
    console = Console(file=sys.stdout, markup=False, highlight=False, emoji=False)
    view = _View(session, console)
    controls = session.controls

    def handle_key(key: str) -> None:
        if key in ("s", "c"):
            controls.save = True
        elif key == "p":
            controls.paused = not controls.paused
        elif key == "q":
            controls.stop = True

    session.reporter.listeners.append(view.recent.append)
    live = Live(get_renderable=view.render, console=console, refresh_per_second=2, redirect_stderr=sys.stderr.isatty())
    with live, on_keys(handle_key):
        yield


class _View:
    """Draws the panel: progress on top, episode and learning metrics side by side, and a status line."""

    def __init__(self, session: "Session[Any]", console: Console) -> None:
        self._session = session
        self._console = console
        self.recent: deque[Metrics] = deque(maxlen=_TREND_ITERATIONS)  # one entry per iteration, oldest first

    def render(self) -> RenderableType:
        """The panel as it stands now. Rich calls this from its own thread."""
        session = self._session
        recent = list(self.recent)  # a copy, because training goes on appending
        steps, seconds = add_up(recent[-_SPEED_ITERATIONS:])
        del seconds["paused"]

        body = Group(
            self._progress_bar(),
            self._progress_line(steps, sum(seconds.values())),
            _time_shares(seconds),
            Text(),
            *self._metrics(recent),
            Text(),
            self._status_line(),
        )
        return Panel(body, title=Text(str(session.reporter.folder.path)), title_align="left", width=_WIDTH)

    def _metrics(self, recent: list[Metrics]) -> list[RenderableType]:
        """The two tables and the reward's shares, in as many lines as the terminal has for them."""
        latest = self._session.reporter.latest
        width = min(self._console.width, _WIDTH) - 4
        shares = list(_reward_shares(latest).wrap(self._console, width)) if _share_names(latest) else []
        episode_names = _episode_metric_names(latest)
        learning_names = [name for name in latest if name.split("/")[-1] in _LEARNING_METRICS]
        rows = self._console.height - _LINES_AROUND_THE_TABLES - len(shares)
        notes = []
        if max(len(episode_names), len(learning_names)) > rows:
            rows = max(rows - 1, 0)
            hidden = len(episode_names[rows:]) + len(learning_names[rows:])
            notes.append(Text(f"{hidden} more in a taller window, or with scrimmage report", "dim"))

        trends = recent if width >= _WIDTH - 14 else recent[-6:]
        tables = Table.grid(Column(no_wrap=True), Column(no_wrap=True), padding=(0, 4))
        tables.add_row(
            _episode_table(episode_names[:rows], latest, [] if self._console.options.ascii_only else trends),
            _learning_table(learning_names[:rows], latest),
        )
        return [tables, *shares, *notes]

    def _progress_bar(self) -> RenderableType:
        controller = self._session.controller
        total_steps = self._session.total_steps
        if total_steps:
            bar = ProgressBar(total=total_steps, completed=controller.steps)
        else:
            bar = ProgressBar(total=1, completed=controller.progress)
        return Padding(bar, 0)  # a bare ProgressBar does not end its line

    def _progress_line(self, recent_steps: float, recent_seconds: float) -> Text:
        controller = self._session.controller
        total_steps = self._session.total_steps
        steps = controller.steps
        facts = [
            f"{steps:,} of {total_steps:,} steps" if total_steps else f"{steps:,} steps",
            f"iteration {controller.iteration:,}",
        ]
        if recent_steps > 0:
            facts.append(f"{recent_steps / recent_seconds:,.0f} steps/s")
            if total_steps and total_steps > steps:
                seconds_left = (total_steps - steps) * recent_seconds / recent_steps
                facts.append(f"{timedelta(seconds=round(seconds_left))} left")
        return Text("   ".join(facts), style="bold")

    def _status_line(self) -> Text:
        newest = self._session.saver.newest
        saved = newest.name if newest else "nothing yet"
        return Text(f"{self._activity()} | saved: {saved} | [s]ave [p]ause [q]uit", style="dim")

    def _activity(self) -> str:
        session = self._session
        if session.is_over:
            return "finished" if session.is_finished else "stopping"
        if session.controller.is_replaying:
            return "restoring open episodes"
        phase = session.stopwatch.phase
        return "collecting" if phase in ("games", "acting") else phase


def _time_shares(seconds: dict[str, float]) -> Text:
    total = sum(seconds.values())
    shares = "-"
    if total:
        shares = "  ".join(f"{phase} {spent / total:.0%}" for phase, spent in seconds.items() if spent)
    return Text.assemble(("time  ", "dim"), shares)


def _episode_table(names: list[str], latest: Metrics, recent: list[Metrics]) -> Table:
    """A row for each metric of play: its name, its value, its standard deviation and its trend."""
    columns = Column(style="dim"), Column(justify="right"), Column(), Column(style="cyan")
    table = _grid(*columns)
    for name in names:
        label = _label(name.removeprefix("game/").removeprefix("league/"))
        std_name = f"{name}_std"
        spread = f"± {short_number(latest[std_name])}" if std_name in latest else ""
        history = [metrics.get(name) for metrics in recent]
        trend = _sparkline([value for value in history if value is not None])
        table.add_row(label, short_number(latest[name]), spread, trend)
    return table


def _episode_metric_names(latest: Metrics) -> list[str]:
    """The names for the episode table. The most useful come first, since the table may be cut short."""
    episodes = [name for name in latest if name.endswith(("episode_return", "episode_length"))]
    league = [name for name in latest if name.startswith("league/") and not name.endswith("_std")]
    evaluation = [name for name in latest if name.startswith("eval/") and name.endswith(("/win_rate", "/return"))]
    game = [
        name for name in latest if name.startswith("game/") and not name.startswith(("game/reward/", _SHARE_PREFIX))
    ]
    return episodes + sorted(league) + evaluation + game


def _share_names(latest: Metrics) -> list[str]:
    return [name for name in latest if name.startswith(_SHARE_PREFIX)]


def _reward_shares(latest: Metrics) -> Text:
    """Each reward's share of the total, the largest first."""
    names = sorted(_share_names(latest), key=lambda name: -(latest[name] or 0))
    shares = [f"{name.removeprefix(_SHARE_PREFIX)} {latest[name] or 0:.0%}" for name in names]
    return Text.assemble(("reward shares  ", "dim"), ", ".join(shares))


def _grid(*columns: Column) -> Table:
    """A table in which each row is one line."""
    for column in columns:
        column.no_wrap = True
    return Table.grid(*columns, padding=(0, 1))


def _learning_table(names: list[str], latest: Metrics) -> Table:
    table = _grid(Column(style="dim"), Column(justify="right"))
    for name in names:
        table.add_row(_label(name), short_number(latest[name]))
    return table


def _label(name: str) -> str:
    return name.replace("_", " ").replace("episode ", "")


def _sparkline(values: list[float]) -> str:
    """One block character for each value, scaled from the lowest to the highest."""
    if len(values) < 2:
        return ""
    low = min(values)
    span = (max(values) - low) or 1
    tallest = len(_BARS) - 1
    heights = [round((value - low) / span * tallest) for value in values]
    return "".join(_BARS[height] for height in heights)
