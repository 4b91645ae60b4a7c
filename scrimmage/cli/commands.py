"""What each command does."""

import json
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from rich.console import Console, RenderableType

from scrimmage import inspection
from scrimmage.cli import tables
from scrimmage.cli.live_view import live_view
from scrimmage.config_files import Layer, parse_setting, read_layer
from scrimmage.errors import ScrimmageError
from scrimmage.metrics.summary import logging_to
from scrimmage.run import run
from scrimmage.state import State


class _Messages(logging.Handler):
    """Progress goes to standard output, and trouble to standard error. Both are looked up late, for the live view."""

    def emit(self, record: logging.LogRecord) -> None:
        is_trouble = record.levelno >= logging.WARNING
        text = f"{record.levelname.lower()}: {record.getMessage()}" if is_trouble else record.getMessage()
        stream = sys.stderr if is_trouble else sys.stdout
        try:
            encoding = stream.encoding or "utf-8"
            print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
        except OSError:
            pass  # a closed terminal or pipe must not cost the run its last save


def train(options: Namespace) -> None:
    _train(read_layer(options.config), options.run_dir, options, None)


def resume(options: Namespace) -> None:
    _train(None, options.run, options, options.origin)


def inspect(options: Namespace) -> None:
    _report(options, lambda: inspection.inspect(Path(options.path)), tables.checkpoints)


def evaluate(options: Namespace) -> None:
    def play() -> State:
        from scrimmage import evaluation

        settings = evaluation.Options(
            options.episodes,
            options.seed,
            options.sample,
            options.max_ticks,
            options.gene,
            options.best,
            _overrides(options),
        )
        first, *others = options.players
        if not others and not options.history:
            return evaluation.evaluate(first, options.vs, settings)
        players = evaluation.history(first, options.history) if options.history else [first]
        return evaluation.round_robin([*players, *others, *filter(None, [options.vs])], settings)

    _report(options, play, tables.evaluation)


def tune(options: Namespace) -> None:
    given = read_layer(options.config)

    def search() -> State:
        from scrimmage.tuning import study

        return study.tune(given, Path(options.study_dir or Path("studies", given.name)), _overrides(options))

    summary = _report(options, search, tables.study)
    if summary["trials"].keys() == {"failed"}:
        raise ScrimmageError(f"Every trial failed. {summary['csv']} says why.")


def _train(given: Layer | None, run_dir: str | None, options: Namespace, origin: str | None) -> None:
    is_watched = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    with logging_to(_Messages()):
        run(given, run_dir, _overrides(options), origin, live_view if is_watched else None)


def _overrides(options: Namespace) -> dict[str, Any]:
    return dict(map(parse_setting, options.set))


def _report(options: Namespace, work: Callable[[], State], render: Callable[[State], RenderableType]) -> State:
    with logging_to(_Messages()), _stdout_to_stderr():
        result = work()
    if options.json:
        print(json.dumps(result))
    else:
        Console(markup=False, highlight=False, emoji=False).print(render(result), crop=False)
    return result


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Whatever a game prints, even from C++, stays out of the result."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
