"""The commands' arguments and help texts."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from scrimmage.core.packages import version_of

_MOST_EPISODES = 1_000_000
_MOST_EPISODES_TO_WATCH = 1_000
_MOST_MATCHES = 100_000
_MOST_BENCH_SECONDS = 86_400


def build_parser() -> ArgumentParser:
    """The parser of the whole command line. In its result, `command` is a key of `commands.COMMANDS`."""
    parser = ArgumentParser(prog="scrimmage", description="Train bots for RLGym-style games.")
    parser.add_argument("--version", action="version", version=f"scrimmage {version_of('scrimmage')}")
    parser.set_defaults(trust=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    _define_init(command("init", "Write a commented config and a small game file, which train as they are."))
    _define_check(command("check", "Play a config's game at random for a moment, and report on it."))
    _define_bench(command("bench", "Train a config with a few settings for a minute, and name the fastest."))
    _define_train(command("train", "Train from a config. A run folder that holds checkpoints is resumed."))
    _define_resume(command("resume", "Go on with a run."))
    _define_inspect(command("inspect", "List and verify checkpoints."))
    _define_eval(command("eval", "Play a bot alone, against another, or in a round robin of several."))
    _define_ladder(command("ladder", "Play matches against a row of opponents, for the run's report."))
    _define_tune(command("tune", "Search for better settings. A folder that holds a study goes on with it."))
    _define_import(command("import", "Make a run from a checkpoint of rlgym-ppo or rlgym-learn-algos."))
    _define_replays(command("replays", "Turn Rocket League replays into states that episodes can start from."))
    _define_report(command("report", "Write one HTML page about one run or several."))
    _define_watch(command("watch", "Play bots against each other, and write a page with the replay."))
    _define_export(command("export", "Write a bot as one ONNX file, or as a folder for RLBot v5."))
    _add_json_flag(command("doctor", "Print the versions, devices and cores, and what is missing, for a bug report."))
    return parser


def _define_init(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR", help="default: this one")
    parser.add_argument(
        "--game",
        type=_normalize_choice,
        choices=("1v1", "2v2", "rookie", "rlgym", "arrays"),
        default="1v1",
        help="the recipe for 1v1 (default) or 2v2, or to go on from rookie; "
        "or bare kickoffs, as an RLGym env or in the built-in game",
    )


def _define_check(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a TOML or JSON file, or a preset's name")
    _add_set_flag(parser)
    _add_json_flag(parser)


def _define_bench(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a TOML or JSON file, or a preset's name")
    parser.add_argument(
        "--seconds",
        type=_at_least(1, _MOST_BENCH_SECONDS),
        default=60,
        metavar="N",
        help="for all trials (default: 60)",
    )
    _add_trust_flag(parser)
    _add_set_flag(parser)
    _add_json_flag(parser)


def _define_train(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a TOML or JSON file, or a preset's name, such as rocket_1v1")
    parser.add_argument("--run-dir", metavar="DIR", help="the run folder (default: runs/ and the config's name)")
    _add_trust_flag(parser)
    _add_set_flag(parser)


def _define_resume(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    parser.add_argument(
        "--from", dest="origin", metavar="CHECKPOINT", help="an older checkpoint, by path, name or step count"
    )
    _add_trust_flag(parser)
    _add_set_flag(parser)


def _define_inspect(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="RUN|CHECKPOINT")
    parser.add_argument("--diff", action="store_true", help="show each edit of your code, line by line")
    _add_trust_flag(parser)
    _add_json_flag(parser)


def _define_eval(parser: ArgumentParser) -> None:
    parser.add_argument(
        "players",
        nargs="+",
        metavar="PLAYER",
        help="a run, a checkpoint, rookie, ball_chaser, random, necto-model.pt, nexto-model.pt, or file.py:name",
    )
    parser.add_argument("--vs", metavar="PLAYER", help="the opponent; sides alternate")
    parser.add_argument(
        "--history", type=_at_least(2), metavar="N", help="a round robin of N checkpoints of the first run"
    )
    _add_full_match_flags(parser, default=None)
    _add_match_flags(parser, episodes=100, most=_MOST_EPISODES)
    _add_policy_flags(parser)
    _add_set_flag(parser)
    _add_json_flag(parser)


def _define_ladder(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    parser.add_argument("players", nargs="*", metavar="PLAYER", help="more opponents than random, ball_chaser, rookie")
    _add_full_match_flags(parser, default=20)
    parser.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="default: 0")
    parser.set_defaults(episodes=0, max_ticks=0)
    _add_policy_flags(parser)
    _add_set_flag(parser)
    _add_json_flag(parser)


def _define_tune(parser: ArgumentParser) -> None:
    parser.add_argument(
        "config", metavar="CONFIG", help="a file or a preset's name; its [tune] table shapes the search"
    )
    parser.add_argument("--study-dir", metavar="DIR", help="default: studies/ and the config's name")
    _add_trust_flag(parser)
    _add_set_flag(parser)
    _add_json_flag(parser)


def _define_import(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a run folder, one checkpoint or a lone policy file")
    parser.add_argument("--out", required=True, metavar="DIR", help="the new run folder")
    parser.add_argument(
        "--head",
        type=_normalize_choice,
        choices=("discrete", "multi_discrete", "continuous"),
        help="what the outputs are, where that is ambiguous",
    )
    parser.add_argument(
        "--bins",
        type=_at_least(1),
        nargs="+",
        default=(),
        metavar="N",
        help="default: 3 3 3 3 3 2 2 2, if multi_discrete",
    )
    _add_set_flag(parser)
    _add_json_flag(parser)


def _define_replays(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="with .replay files, in itself or in its folders")
    parser.add_argument("--out", required=True, metavar="FILE", help="such as states.npy")
    parser.add_argument(
        "--every", type=_above_zero, default=1.0, metavar="SECONDS", help="of play, for each state (default: 1)"
    )
    _add_json_flag(parser)


def _define_report(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--out", metavar="FILE", help="default: report.html, in the run's folder if there is one run")


def _define_watch(parser: ArgumentParser) -> None:
    parser.add_argument("player", metavar="PLAYER", help="as for eval")
    parser.add_argument("--vs", metavar="PLAYER", help="the opponent (default: the player itself)")
    parser.add_argument("--out", default="replay.html", metavar="FILE", help="default: replay.html")
    parser.add_argument("--render", action="store_true", help="drive the env's own renderer, in place of the page")
    parser.add_argument("--speed", type=_above_zero, default=1.0, help="of --render, for Rocket League (default: 1)")
    _add_match_flags(parser, episodes=4, most=_MOST_EPISODES_TO_WATCH)
    _add_policy_flags(parser)
    _add_set_flag(parser)


def _define_export(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="RUN|CHECKPOINT")
    parser.add_argument(
        "--out", required=True, metavar="PATH", help="a file that ends in .onnx, or with --rlbot a folder"
    )
    parser.add_argument("--rlbot", action="store_true", help="write a folder that RLBot can run")
    parser.add_argument("--role", help="for a bot with several")
    parser.add_argument("--mask", action="store_true", help="take a mask, although the game had none")
    _add_policy_flags(parser)
    _add_set_flag(parser)


def _add_match_flags(parser: ArgumentParser, *, episodes: int, most: int) -> None:
    """Which episodes are played."""
    parser.add_argument(
        "--episodes",
        type=_at_least(1, most),
        default=episodes,
        metavar="N",
        help=f"for each pair (default: {episodes})",
    )
    parser.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--max-ticks", type=_at_least(1), default=10_000, metavar="N", help="cut longer episodes (default: 10000)"
    )


def _add_full_match_flags(parser: ArgumentParser, *, default: int | None) -> None:
    usual = f" (default: {default})" if default else ", in place of the game's own episodes"
    parser.add_argument(
        "--matches",
        type=_at_least(1, _MOST_MATCHES),
        default=default,
        metavar="N",
        help=f"five-minute Rocket League matches{usual}",
    )
    parser.add_argument(
        "--teams", type=str.lower, choices=("1v1", "2v2", "3v3", "4v4"), help="default: as the first has trained"
    )


def _add_policy_flags(parser: ArgumentParser) -> None:
    """Which of a checkpoint's policies is taken, and how it picks actions."""
    parser.add_argument("--sample", action="store_true", help="sample actions, in place of the most likely one")
    parser.add_argument("--gene", type=_at_least(0), metavar="N", help="take this gene of an EPO bot")
    parser.add_argument("--best", action="store_true", help="take the fittest policy that an ES run has had")
    _add_trust_flag(parser)


def _add_trust_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--trust", action="store_true", help="let runs from elsewhere run their code, from now on")


def _add_set_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="such as learner.lr=1e-4"
    )


def _add_json_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _normalize_choice(text: str) -> str:
    return text.lower().replace("-", "_")


def _above_zero(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or float(text) == 0:
        raise ArgumentTypeError(f"{text!r} should be a number above 0")
    return float(text)


def _at_least(lowest: int, highest: int = 2**63 - 1) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise ArgumentTypeError(f"{text!r} should be a whole number, at least {lowest}")
        if int(text) > highest:
            raise ArgumentTypeError(f"{text!r} is over the limit of {highest:,}")
        return int(text)

    return whole_number
