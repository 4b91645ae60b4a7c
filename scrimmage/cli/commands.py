"""What each command does."""

import json
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console, RenderableType

from scrimmage.cli import tables
from scrimmage.cli.live_view import live_view
from scrimmage.config.layers import Layer, parse_setting, read_layer
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.jobs import init as scaffolding
from scrimmage.jobs import inspect as inspection
from scrimmage.jobs.train import run
from scrimmage.metrics.summary import logging_to

if TYPE_CHECKING:
    from scrimmage.jobs.evaluate import Options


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


def init(options: Namespace) -> None:
    config = scaffolding.init(Path(options.folder), options.game)
    _say(f"Wrote {config} and game.py. Next: scrimmage train {config}")


def train(options: Namespace) -> None:
    _train(read_layer(options.config), options.run_dir, options, None)


def resume(options: Namespace) -> None:
    _train(None, options.run, options, options.origin)


def inspect(options: Namespace) -> None:
    _report(options, lambda: inspection.inspect(Path(options.path)), tables.checkpoints)


def evaluate(options: Namespace) -> None:
    def play() -> State:
        from scrimmage.jobs import evaluate as evaluation

        settings = _match_options(options)
        first, *others = options.players
        if not others and not options.history:
            return evaluation.evaluate(first, options.vs, settings)
        players = evaluation.history(first, options.history) if options.history else [first]
        return evaluation.round_robin([*players, *others, *filter(None, [options.vs])], settings)

    _report(options, play, tables.evaluation)


def tune(options: Namespace) -> None:
    given = read_layer(options.config)

    def search() -> State:
        from scrimmage.jobs.tune import study

        return study.tune(given, Path(options.study_dir or Path("studies", given.name)), _overrides(options))

    _report(options, search, tables.study)


def import_bot(options: Namespace) -> None:
    from scrimmage.porting import importing

    arguments = Path(options.path), Path(options.out), options.head, options.bins, _overrides(options)
    _report(options, lambda: importing.import_bot(*arguments), tables.pairs)


def report(options: Namespace) -> None:
    from scrimmage.jobs.report.report import write_report

    runs = list(map(Path, options.runs))
    out = Path(options.out or (runs[0] / "report.html" if len(runs) == 1 else "report.html"))
    with logging_to(_Messages()):
        write_report(runs, out)
    _say(f"Wrote {out}. Open it in a browser.")


def watch(options: Namespace) -> None:
    from scrimmage.jobs import watch as watching

    players = [options.player, *filter(None, [options.vs])]
    with logging_to(_Messages()):
        if options.render:
            watching.render(players, _match_options(options), options.speed)
        else:
            watching.write_replay(players, _match_options(options), Path(options.out))
            _say(f"Wrote {options.out}. Open it in a browser.")


def export(options: Namespace) -> None:
    if not options.rlbot and (options.sample or options.set):
        raise UserError("--sample and --set are for --rlbot. An ONNX file holds only the policy and its probabilities.")
    from scrimmage.jobs.load import load_network
    from scrimmage.porting import exporting

    with logging_to(_Messages()):
        network, out = load_network(options.path, options.role, gene=options.gene, best=options.best), Path(options.out)
        if options.rlbot:
            exporting.export_rlbot(network, Path(options.path), out, _overrides(options), sample=options.sample)
        else:
            exporting.export_onnx(network, out, with_mask=options.mask)
    _say(f"Wrote {out}." + " Install its requirements.txt, and add its bot.toml in RLBot." * options.rlbot)


def _say(text: str) -> None:
    _Messages().emit(logging.makeLogRecord({"msg": text, "levelno": logging.INFO}))


def _match_options(options: Namespace) -> "Options":
    from scrimmage.jobs.evaluate import Options

    chosen = {name: getattr(options, name) for name in ("episodes", "seed", "sample", "max_ticks", "gene", "best")}
    return Options(**chosen, overrides=_overrides(options))


def _train(given: Layer | None, run_dir: str | None, options: Namespace, origin: str | None) -> None:
    is_watched = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    with logging_to(_Messages()):
        run(given, run_dir, _overrides(options), origin, live_view if is_watched else None)


def _overrides(options: Namespace) -> dict[str, Any]:
    return dict(map(parse_setting, options.set))


def _report(options: Namespace, work: Callable[[], State], render: Callable[[State], RenderableType]) -> None:
    with logging_to(_Messages()), _stdout_to_stderr():
        result = work()
    if options.json:
        print(json.dumps(result))
    else:
        Console(markup=False, highlight=False, emoji=False).print(render(result), crop=False)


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
