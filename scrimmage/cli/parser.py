"""The commands' arguments and help texts."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from scrimmage.core.packages import version_of

EPISODES = {"eval": 100, "watch": 4}  # the defaults, by command
REPLAY_FILE = "replay.html"
SCOUTING_FILE = "scout.html"

_MOST_EPISODES = 1_000_000
_MOST_EPISODES_TO_WATCH = 1_000
_MOST_MATCHES = 100_000
_MOST_MATCHES_TO_WATCH = 100  # a page of about 80 MB in 3v3
_MOST_MATCHES_TO_SCOUT = 500
_MOST_BENCH_SECONDS = 86_400

_AddArgument = Callable[..., object]  # a parser's `add_argument`

_SHARED_ARGUMENTS: dict[str, dict[str, object]] = {
    "config": {"metavar": "CONFIG", "help": "a TOML or JSON file, or a preset's name, such as rocket_1v1"},
    "run": {"metavar": "RUN", "help": "the run folder"},
    "path": {"metavar": "RUN|CHECKPOINT"},
    "--trust": {"action": "store_true", "help": "let runs from elsewhere run their code, from now on"},
    "--set": {"nargs": "+", "action": "extend", "default": [], "metavar": "KEY=VALUE", "help": "as in learner.lr=1e-4"},
    "--json": {"action": "store_true", "help": "print one JSON object"},
}


def build_parser() -> ArgumentParser:
    """The parser of the whole command line. The command NAME is run by `commands.NAME_command`."""
    parser = ArgumentParser(prog="scrimmage", description="Train bots for RLGym-style games.")
    parser.add_argument("--version", action="version", version=f"scrimmage {version_of('scrimmage')}")
    parser.set_defaults(trust=False, episodes=None, max_ticks=None, current_code=False, gene=None, best=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(usage: str, summary: str) -> _AddArgument:
        """`usage` is the command's name, and then those of `_SHARED_ARGUMENTS` that it takes."""
        name, *shared = usage.split()
        own = commands.add_parser(name, help=summary, description=summary)
        own.register("type", None, _not_empty)  # the type of each argument that names none
        add: _AddArgument = own.add_argument
        for argument in shared:
            add(argument, **_SHARED_ARGUMENTS[argument])
        return add

    add = command("init", "Write a commented config and a small game file, which train as they are.")
    add("folder", nargs="?", default=".", metavar="DIR", help="default: this one")
    add(
        "--game",
        type=_normalize_choice,
        choices=("1v1", "gpu", "2v2", "teams", "rookie", "rlgym", "arrays"),
        help="from random weights: gpu (the default with an NVIDIA card), 1v1 (the default without) or 2v2; "
        "teams goes on from veteran, and rookie from that bot; rlgym and arrays are bare kickoffs",
    )

    command("check config --set --json", "Play a config's game at random for a moment, and report on it.")

    add = command("bench config --trust --set --json", "Try a few settings for a minute, and name the fastest.")
    add("--seconds", type=_whole(1, _MOST_BENCH_SECONDS), default=60, metavar="N", help="for all trials (default: 60)")

    add = command("train config --trust --set", "Train from a config. A run folder that holds checkpoints is resumed.")
    add("--run-dir", metavar="DIR", help="the run folder (default: runs/ and the config's name)")

    add = command("resume run --trust --set", "Go on with a run.")
    add("--from", dest="origin", metavar="CHECKPOINT", help="an older checkpoint, by path, name or step count")

    add = command("inspect path --trust --json", "List and verify checkpoints.")
    add("--diff", action="store_true", help="show each edit of your code, line by line")

    add = command("eval --trust --set --json", "Play a bot alone, against another, or in a round robin of several.")
    add(
        "players",
        nargs="+",
        metavar="PLAYER",
        help="a run, a checkpoint, veteran, rookie, ball_chaser, random, necto-model.pt, nexto-model.pt, file.py:name",
    )
    add("--vs", action="append", default=[], metavar="PLAYER", help="the opponent; sides alternate")
    add("--history", type=_whole(2), metavar="N", help="a round robin of N checkpoints of the first run")
    _add_match_flags(add, default=None)
    _add_episode_flags(add, default=EPISODES["eval"], most=_MOST_EPISODES)
    _add_policy_flags(add)

    add = command("ladder run --trust --set --json", "Play matches against a row of opponents, for the run's report.")
    add("players", nargs="*", metavar="PLAYER", help="more opponents than random, ball_chaser, rookie, veteran")
    _add_match_flags(add, default=20)
    _add_policy_flags(add)

    add = command("tune config --trust --set --json", "Search for better settings, as the config's [tune] table says.")
    add("--study-dir", metavar="DIR", help="to begin or go on in (default: studies/ and the config's name)")

    add = command("import --set --json", "Make a run from a bot of GigaLearn, rlgym-ppo or another trainer.")
    add("path", metavar="PATH", help="a run folder, one checkpoint or a lone policy file")
    add("--out", required=True, metavar="DIR", help="the new run folder")
    heads = ("discrete", "multi_discrete", "continuous")
    add("--head", type=_normalize_choice, choices=heads, help="what the outputs are, where that is ambiguous")
    add("--bins", type=_whole(1), nargs="+", default=(), metavar="N", help="default: 3 3 3 3 3 2 2 2 (multi_discrete)")

    add = command("replays --json", "Turn Rocket League replays into states that episodes can start from.")
    add("folder", metavar="FOLDER", help="with .replay files, in itself or in its folders")
    add("--out", required=True, metavar="FILE", help="such as states.npy")
    add("--every", type=_above_zero, default=1.0, metavar="SECONDS", help="of play, for each state (default: 1)")

    add = command("report", "Write one HTML page about one run or several.")
    add("runs", nargs="+", metavar="RUN")
    add("--out", metavar="FILE", help="default: report.html, in the run's folder if there is one run")

    add = command("watch --trust --set", "Play bots against each other, and write a page with the replay.")
    add("player", metavar="PLAYER", help="as for eval")
    add("--vs", action="append", default=[], metavar="PLAYER", help="the opponent (default: the player itself)")
    add("--out", metavar="FILE", help=f"default: {REPLAY_FILE}")
    add("--follow", action="store_true", help="serve a page that shows each new checkpoint of a run that is training")
    add("--port", type=_whole(1, 65_535), metavar="N", help="for --follow, on 127.0.0.1 (default: a free one)")
    add("--render", action="store_true", help="drive the env's own renderer, in place of the page")
    add("--speed", type=_above_zero, help="of --render, for Rocket League (default: 1)")
    _add_match_flags(add, default=None, most=_MOST_MATCHES_TO_WATCH)
    _add_episode_flags(add, default=EPISODES["watch"], most=_MOST_EPISODES_TO_WATCH)
    _add_policy_flags(add)

    add = command("scout --trust --set --json", "Play matches, and write a page on how a bot wins and loses them.")
    add("player", metavar="PLAYER", help="as for eval")
    add("--vs", action="append", required=True, metavar="PLAYER", help="the opponent; sides alternate")
    add("--out", default=SCOUTING_FILE, metavar="FILE", help=f"default: {SCOUTING_FILE}")
    _add_match_flags(add, default=20, most=_MOST_MATCHES_TO_SCOUT)
    _add_policy_flags(add)

    add = command("compare run --trust --set --json", "Train a run on, with and without --set, and judge by matches.")
    add("--steps", type=_count, required=True, metavar="N", help="how many more each branch trains, such as 5M")
    add("--both", **_SHARED_ARGUMENTS["--set"] | {"help": "settings for both branches"})
    add("--name", type=_name, default="changed", help="the branches are RUN-NAME and RUN-NAME-control")
    _add_match_flags(add, default=100)
    add("--sample", action="store_true", help="sample actions, in place of the most likely one")

    add = command("export path --trust --set", "Write a bot as one ONNX file, or as a folder for RLBot v5.")
    add("--out", required=True, metavar="PATH", help="a file that ends in .onnx, or with --rlbot a folder")
    add("--rlbot", action="store_true", help="write a folder that RLBot can run")
    add("--role", help="for a bot with several")
    add("--mask", action="store_true", help="take a mask, although the game had none")
    _add_policy_flags(add)

    command("doctor --json", "Print the versions, devices and cores, and what is missing, for a bug report.")
    return parser


def _add_episode_flags(add: _AddArgument, *, default: int, most: int) -> None:
    add("--episodes", type=_whole(1, most), metavar="N", help=f"for each pair (default: {default})")
    add("--max-ticks", type=_whole(1), metavar="N", help="cut longer episodes off (default: play them out)")
    add("--current-code", action="store_true", help="play an env's files as they are now, not as the bot was trained")


def _add_match_flags(add: _AddArgument, *, default: int | None, most: int = _MOST_MATCHES) -> None:
    usual = f" (default: {default})" if default else ", in place of the game's own episodes"
    summary = f"five-minute Rocket League matches{usual}"
    add("--matches", type=_whole(1, most), default=default, metavar="N", help=summary)
    add("--teams", type=str.lower, choices=("1v1", "2v2", "3v3", "4v4"), help="default: as the first has trained")
    add("--seed", type=_whole(0), default=0, metavar="N", help="of the games that are played (default: 0)")


def _add_policy_flags(add: _AddArgument) -> None:
    """Which of a checkpoint's policies is taken, and how it picks actions."""
    add("--sample", action="store_true", help="sample actions, in place of the most likely one")
    add("--gene", type=_whole(0), metavar="N", help="take this gene of an EPO bot")
    add("--best", action="store_true", help="take the fittest policy that an ES run has had")


def _not_empty(text: str) -> str:
    """An unset variable of the shell gives empty text, which as a path would mean the working directory."""
    if not text.strip():
        raise ArgumentTypeError("should not be empty")
    return text


def _normalize_choice(text: str) -> str:
    return text.lower().replace("-", "_")


def _name(text: str) -> str:
    if not re.fullmatch(r"[\w-]{1,40}", text):
        raise ArgumentTypeError(f"{text!r} should be up to 40 letters, digits, _ and -")
    return text


def _count(text: str) -> int:
    from scrimmage.core.settings import parse_count  # it loads pydantic

    try:
        return _whole(1)(str(parse_count(text)))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} should be a count of steps, such as 500k or 5M") from None


def _above_zero(text: str) -> float:
    if not re.fullmatch(r"\d{0,9}\.?\d{1,20}", text) or float(text) == 0:
        raise ArgumentTypeError(f"{text!r} should be a number above 0")
    return float(text)


def _whole(lowest: int, highest: int = 2**63 - 1) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise ArgumentTypeError(f"{text!r} should be a whole number, at least {lowest}")
        if int(text) > highest:
            raise ArgumentTypeError(f"{text!r} is over the limit of {highest:,}")
        return int(text)

    return whole_number
