"""The `scrimmage` command. It imports nothing heavy until it knows what is asked."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from scrimmage.errors import ScrimmageError, UserError


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    options = _parser().parse_args(arguments)
    try:
        from scrimmage.cli import commands

        getattr(commands, options.command)(options)
    except (ScrimmageError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
    except KeyboardInterrupt:
        print("Left at once. Every finished checkpoint is intact.", file=sys.stderr, flush=True)
        os._exit(1)  # a normal exit would wait for the save or the update that is under way
    sys.exit(0)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scrimmage", description="Train bots for RLGym-style games.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    train = command("train", "Train from a config. A run folder that holds checkpoints is resumed.")
    train.add_argument("config", metavar="CONFIG", help="a TOML or JSON file, or a preset's name, such as rocket_1v1")
    train.add_argument("--run-dir", metavar="DIR", help="the run folder (default: runs/ and the config's name)")

    resume = command("resume", "Go on with a run.")
    resume.add_argument("run", metavar="RUN", help="the run folder")
    resume.add_argument(
        "--from", dest="origin", metavar="CHECKPOINT", help="an older checkpoint, by path, name or step count"
    )

    inspect = command("inspect", "List and verify checkpoints.")
    inspect.add_argument("path", metavar="RUN|CHECKPOINT")

    evaluate = command("eval", "Play a bot alone, against another, or in a round robin of several.")
    evaluate.set_defaults(command="evaluate")
    evaluate.add_argument(
        "players",
        nargs="+",
        metavar="PLAYER",
        help="a run, a checkpoint, random, ball_chaser or a script, file.py:name",
    )
    evaluate.add_argument("--vs", metavar="PLAYER", help="the opponent; sides alternate")
    evaluate.add_argument(
        "--history",
        type=_at_least(2),
        metavar="N",
        help="a round robin of N checkpoints of the first run",
    )
    evaluate.add_argument(
        "--episodes", type=_at_least(1), default=100, metavar="N", help="for each pair (default: 100)"
    )
    evaluate.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="default: 0")
    evaluate.add_argument("--sample", action="store_true", help="sample actions, in place of the most likely one")
    evaluate.add_argument(
        "--max-ticks", type=_at_least(1), default=10_000, metavar="N", help="cut longer episodes (default: 10000)"
    )

    tune = command("tune", "Search for better settings. A folder that holds a study goes on with it.")
    tune.add_argument("config", metavar="CONFIG", help="a file or a preset's name; its [tune] table shapes the search")
    tune.add_argument("--study-dir", metavar="DIR", help="default: studies/ and the config's name")

    for each in (evaluate,):
        each.add_argument("--gene", type=_at_least(0), metavar="N", help="play this gene of an EPO bot")
        each.add_argument("--best", action="store_true", help="play the fittest policy that an ES run has had")
    for each in (train, resume, evaluate, tune):
        each.add_argument(
            "--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="such as learner.lr=1e-4"
        )
    for each in (inspect, evaluate, tune):
        each.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def _at_least(lowest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"{text!r} should be a whole number, at least {lowest}")
        return int(text)

    return whole_number
