"""The `scrimmage` command. It imports nothing heavy until it knows what is asked."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from scrimmage.core.errors import ScrimmageError, UserError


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

    init = command("init", "Write a commented config and a small game file, which train as they are.")
    init.add_argument("folder", nargs="?", default=".", metavar="DIR", help="default: this one")
    init.add_argument(
        "--game",
        type=_choice,
        choices=("rlgym", "arrays"),
        default="rlgym",
        help="an RLGym env (default), or the faster built-in game",
    )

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

    tune = command("tune", "Search for better settings. A folder that holds a study goes on with it.")
    tune.add_argument("config", metavar="CONFIG", help="a file or a preset's name; its [tune] table shapes the search")
    tune.add_argument("--study-dir", metavar="DIR", help="default: studies/ and the config's name")

    bring = command("import", "Make a run from a checkpoint of rlgym-ppo or rlgym-learn-algos.")
    bring.set_defaults(command="import_bot")
    bring.add_argument("path", metavar="PATH", help="a run folder, one checkpoint or a lone policy file")
    bring.add_argument("--out", required=True, metavar="DIR", help="the new run folder")
    heads = ("discrete", "multi_discrete", "continuous")
    bring.add_argument("--head", type=_choice, choices=heads, help="what the outputs are, where that is ambiguous")
    bring.add_argument(
        "--bins",
        type=_at_least(1),
        nargs="+",
        default=(),
        metavar="N",
        help="default: 3 3 3 3 3 2 2 2, if multi_discrete",
    )

    report = command("report", "Write one HTML page about one run or several.")
    report.add_argument("runs", nargs="+", metavar="RUN")
    report.add_argument("--out", metavar="FILE", help="default: report.html, in the run's folder if there is one run")

    watch = command("watch", "Play bots against each other, and write a page with the replay.")
    watch.add_argument("player", metavar="PLAYER", help="as for eval")
    watch.add_argument("--vs", metavar="PLAYER", help="the opponent (default: the player itself)")
    watch.add_argument("--out", default="replay.html", metavar="FILE", help="default: replay.html")
    watch.add_argument("--render", action="store_true", help="drive the env's own renderer, in place of the page")
    watch.add_argument("--speed", type=_above_zero, default=1.0, help="of --render, for Rocket League (default: 1)")

    export = command("export", "Write a bot as one ONNX file, or as a folder for RLBot v5.")
    export.add_argument("path", metavar="RUN|CHECKPOINT")
    export.add_argument(
        "--out", required=True, metavar="PATH", help="a file that ends in .onnx, or with --rlbot a folder"
    )
    export.add_argument("--rlbot", action="store_true", help="write a folder that RLBot can run")
    export.add_argument("--role", help="for a bot with several")
    export.add_argument("--mask", action="store_true", help="take a mask, although the game had none")

    for each, episodes in ((evaluate, 100), (watch, 4)):
        each.add_argument(
            "--episodes", type=_at_least(1), default=episodes, metavar="N", help=f"for each pair (default: {episodes})"
        )
        each.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="default: 0")
        each.add_argument(
            "--max-ticks", type=_at_least(1), default=10_000, metavar="N", help="cut longer episodes (default: 10000)"
        )
    for each in (evaluate, watch, export):
        each.add_argument("--sample", action="store_true", help="sample actions, in place of the most likely one")
        each.add_argument("--gene", type=_at_least(0), metavar="N", help="take this gene of an EPO bot")
        each.add_argument("--best", action="store_true", help="take the fittest policy that an ES run has had")
    for each in (train, resume, evaluate, tune, bring, watch, export):
        each.add_argument(
            "--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="such as learner.lr=1e-4"
        )
    for each in (inspect, evaluate, tune, bring):
        each.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def _choice(text: str) -> str:
    return text.lower().replace("-", "_")


def _above_zero(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} should be a number above 0")
    return float(text)


def _at_least(lowest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"{text!r} should be a whole number, at least {lowest}")
        return int(text)

    return whole_number
