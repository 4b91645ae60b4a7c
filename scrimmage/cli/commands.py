"""A function `NAME_command` for each command: it turns the parsed arguments into a job, and prints the outcome.

A job that is slow to import, as all that load torch are, is imported inside its command.
"""

import json
import os
import sys
from argparse import Namespace
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrimmage.cli import match_tables, tables
from scrimmage.cli.live_view import live_view
from scrimmage.cli.output import print_result, progress_bar, say, stdout_to_stderr, with_a_bar
from scrimmage.cli.parser import EPISODES, REPLAY_FILE
from scrimmage.config.layers import parse_setting, read_layer
from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.core.state import State
from scrimmage.jobs.doctor import diagnose
from scrimmage.jobs.init import default_game, init
from scrimmage.jobs.inspect import inspect
from scrimmage.jobs.train import View, run

if TYPE_CHECKING:
    from scrimmage.training.matches import Options


def init_command(options: Namespace) -> None:
    """Write a new bot's config and game file."""
    game = options.game or default_game()
    config = init(Path(options.folder), game)
    say(f"Wrote {config} and game.py, for --game {game}.")
    # Every bot.toml trains into runs/bot under the working directory, so each needs its own.
    go_there = "" if config.parent.samefile(".") else f"go into {config.parent}, and then "
    say(f"Next: {go_there}scrimmage check bot.toml, and scrimmage train bot.toml")


def train_command(options: Namespace) -> None:
    """Train from a config file or a preset."""
    run(read_layer(options.config), options.run_dir, _overrides(options), view=_terminal_view())


def resume_command(options: Namespace) -> None:
    """Go on training a run, with the config that its checkpoint stores."""
    run(None, options.run, _overrides(options), origin=options.origin, view=_terminal_view())


def inspect_command(options: Namespace) -> None:
    """Verify a run's checkpoints, and list them."""
    with stdout_to_stderr():
        result = inspect(Path(options.path), with_diffs=options.diff)
    print_result(result, tables.checkpoints, as_json=options.json)


def eval_command(options: Namespace) -> None:
    """Play one match, or a round robin if there are several players, and print the scores."""
    _refuse_the_flags_of_episodes_or_matches(options)
    with stdout_to_stderr():
        result = _play_full_matches(options) if options.matches else _play_matches(options)
    print_result(result, match_tables.full_matches if options.matches else tables.evaluation, as_json=options.json)


def ladder_command(options: Namespace) -> None:
    """Play a run against a row of opponents, and print its share of the goals against each, even after a stop."""
    from scrimmage.rocket_league.tools.ladder import play_ladder

    run_dir = Path(options.run).absolute()
    rungs: list[State] = []
    try:
        with stdout_to_stderr(), progress_bar("Matches") as progress:
            rungs.extend(
                play_ladder(run_dir, options.players, options.matches, options.teams, _match_options(options), progress)
            )
    except KeyboardInterrupt:
        raise ScrimmageError("The ladder was stopped. Each finished row is kept for the report.") from None
    finally:
        if rungs:
            rungs.sort(key=lambda rung: rung["goal_share"], reverse=True)
            print_result({"rungs": rungs}, match_tables.ladder, as_json=options.json)


def check_command(options: Namespace) -> None:
    """Play a config's game at random for a moment, and print what it is like."""
    given = read_layer(options.config)
    with stdout_to_stderr():
        from scrimmage.jobs.check import check

        result = check(given, _overrides(options))
    print_result(result, tables.game_check, as_json=options.json)
    if result["faults"]:
        raise UserError(f"{result['game']} failed in some episodes, which training would abort. Fix the errors above.")
    if unlike := [name for name, port in result["ports"].items() if port["differences"]]:
        raise UserError(f"These differ from their originals: {', '.join(unlike)}.")


def bench_command(options: Namespace) -> None:
    """Time a config with several settings, and print the fastest."""
    given = read_layer(options.config)
    with stdout_to_stderr(), progress_bar("Trials") as progress:
        from scrimmage.jobs.bench.bench import bench

        result = bench(given, _overrides(options), options.seconds, progress)
    print_result(result, tables.speeds, as_json=options.json)


def replays_command(options: Namespace) -> None:
    """Turn .replay files into a file of states, and print how many there are."""
    from scrimmage.rocket_league.tools.replays import convert_replays

    with stdout_to_stderr():
        result = convert_replays(Path(options.folder), Path(options.out), options.every, partial(with_a_bar, "Replays"))
    print_result(result, tables.replays, as_json=options.json)


def tune_command(options: Namespace) -> None:
    """Run a hyperparameter search, and print its best trials."""
    given = read_layer(options.config)
    folder = Path(options.study_dir) if options.study_dir else Path("studies", given.name)
    with stdout_to_stderr():
        from scrimmage.jobs.tune.study import tune

        result = tune(given, folder, _overrides(options))
    print_result(result, tables.study, as_json=options.json)


def import_command(options: Namespace) -> None:
    """Make a run folder from another trainer's checkpoint, and print what was found in it."""
    if options.head not in (None, "multi_discrete"):
        _refuse(options, ["--bins"], f"is for --head multi_discrete, not {options.head}.")
    from scrimmage.porting.importing import import_bot
    from scrimmage.rocket_league.tools.usual_views import usual_view

    out = Path(options.out).absolute()
    with stdout_to_stderr():
        result = import_bot(Path(options.path), out, options.head, options.bins, _overrides(options), usual_view)
    print_result(result, tables.pairs, as_json=options.json)


def report_command(options: Namespace) -> None:
    """Write the HTML page with the runs' learning curves."""
    from scrimmage.jobs.report.report import write_report

    runs = [Path(folder) for folder in options.runs]
    if options.out:
        out = Path(options.out)
    elif len(runs) == 1:
        out = runs[0] / "report.html"
    else:
        out = Path("report.html")
    write_report(runs, out)
    say(f"Wrote {out}. Open it in a browser.")


def watch_command(options: Namespace) -> None:
    """Play, and write a replay page, serve one, or show the play in the env's renderer."""
    if len(options.vs) > 1:
        raise UserError("watch shows two players. Give --vs once.")
    _refuse_the_flags_of_episodes_or_matches(options)
    if options.render:
        _refuse(options, ["--out", "--matches", "--follow"], "is for the replay page, and --render has none.")
    else:
        _refuse(options, ["--speed"], "is for --render. The replay page has its own menu of speeds.")
    if options.follow:
        _refuse(options, ["--out"], "is for a file, and --follow writes none.")
    else:
        _refuse(options, ["--port"], "is for --follow.")
    from scrimmage.jobs.follow import follow
    from scrimmage.jobs.watch import Programme, render, write_replay

    programme = Programme([options.player, *options.vs], _match_options(options), options.matches, options.teams)
    if options.render:
        render(programme.players, programme.options, options.speed)
    elif options.follow:
        follow(programme, options.port or 0)
    else:
        out = options.out or REPLAY_FILE
        with progress_bar("Playing") as progress:
            write_replay(programme, Path(out).absolute(), progress)
        say(f"Wrote {out}. Open it in a browser.")


def scout_command(options: Namespace) -> None:
    """Play matches, write the scouting page, and print what it ends with."""
    if len(options.vs) > 1:
        raise UserError("scout takes two players. Give --vs once.")
    with stdout_to_stderr(), progress_bar("Matches") as progress:
        from scrimmage.jobs.scout import write_scouting

        players = [options.player, *options.vs]
        out = Path(options.out).absolute()
        report = write_scouting(players, options.matches, options.teams, _match_options(options), out, progress)
    print_result(report | {"page": options.out}, match_tables.scouting, as_json=options.json)


def compare_command(options: Namespace) -> None:
    """Train two branches of a run, play them against each other, and print the verdict."""
    if not options.set:
        raise UserError("compare needs a change to judge, as in --set game.rocket_league.rewards.kickoff=0.3.")
    from scrimmage.jobs.compare import Experiment, judge, train_branches

    for_both = dict(map(parse_setting, options.both))
    experiment = Experiment(Path(options.run).resolve(), options.name, _overrides(options), for_both, options.steps)
    with stdout_to_stderr() if options.json else nullcontext():
        train_branches(experiment, options.teams, None if options.json else _terminal_view())
        with progress_bar("Matches") as progress:
            result = judge(experiment, options.matches, options.teams, _match_options(options), progress)
    print_result(result, match_tables.comparison, as_json=options.json)


def export_command(options: Namespace) -> None:
    """Write a trained policy as an ONNX file or as an RLBot folder."""
    if options.rlbot:
        _refuse(options, ["--mask"], "is for an ONNX file. In RLBot, the bot's view says whether it has a mask.")
    elif options.sample or options.set:
        raise UserError("--sample and --set are for --rlbot. An ONNX file holds only the policy and its probabilities.")
    from scrimmage.jobs.load import network_of
    from scrimmage.league.players import read_bot
    from scrimmage.porting.onnx_file import export_onnx
    from scrimmage.rocket_league.tools.match_players import refuse_unused_keys
    from scrimmage.rocket_league.tools.onnx_notes import onnx_notes
    from scrimmage.rocket_league.tools.rlbot_export import export_rlbot

    out = Path(options.out).absolute()  # a game may change the working directory
    bot = read_bot(Path(options.path), gene=options.gene, best=options.best)
    network = network_of(bot, options.role)
    if options.rlbot:
        refuse_unused_keys(_overrides(options), bot)
        export_rlbot(network, bot, out, _overrides(options), sample=options.sample)
        say(f"Wrote {options.out}. Add its bot.toml in RLBot.")
    else:
        export_onnx(network, out, with_mask=options.mask, notes=onnx_notes(bot))
        say(f"Wrote {options.out}.")


def doctor_command(options: Namespace) -> None:
    """Print what this machine has and lacks."""
    with stdout_to_stderr():
        result = diagnose()
    if options.json:
        say(json.dumps(result))
    else:
        say("\n".join(tables.diagnosis_lines(result)))  # not wrapped, so that a command in it can be copied


def _refuse(options: Namespace, flags: list[str], why: str) -> None:
    """Raise UserError if one of these flags is given, since it would have no effect."""
    for flag in flags:
        if getattr(options, flag.removeprefix("--").replace("-", "_")):
            raise UserError(f"{flag} {why} Leave it out.")


def _refuse_the_flags_of_episodes_or_matches(options: Namespace) -> None:
    if options.matches:
        flags = ["--episodes", "--max-ticks", "--current-code"]
        _refuse(options, flags, "is for the game's own episodes, not --matches.")
    else:
        _refuse(options, ["--teams"], "is for --matches. In episodes, game.rocket_league.teams sets the teams.")


def _play_full_matches(options: Namespace) -> State:
    if len(options.players) > 1 or options.history or len(options.vs) != 1:
        raise UserError("--matches is for two players, as A --vs B. For several opponents, use `scrimmage ladder`.")
    from scrimmage.rocket_league.tools.match_players import read_players
    from scrimmage.rocket_league.tools.matches import pairings, play_matches

    match_options = _match_options(options)
    with progress_bar("Matches") as progress:
        players = read_players(options.players, options.vs, match_options)
        (pairing,) = pairings(players, options.matches, options.teams, match_options)
        return play_matches(pairing, progress)


def _play_matches(options: Namespace) -> State:
    from scrimmage.jobs.evaluate import evaluate, round_robin

    if len(options.players) > 1 or len(options.vs) > 1 or options.history:
        return round_robin([*options.players, *options.vs], _match_options(options), past=options.history)
    return evaluate(options.players[0], options.vs[0] if options.vs else None, _match_options(options))


def _match_options(options: Namespace) -> "Options":
    from scrimmage.training.matches import Options

    return Options(
        episodes=options.episodes or EPISODES.get(options.command, 0),
        seed=options.seed,
        sample=options.sample,
        max_ticks=options.max_ticks,
        gene=options.gene,
        best=options.best,
        overrides=_overrides(options),
        current_code=options.current_code,
    )


def _overrides(options: Namespace) -> dict[str, Any]:
    """The values given with --set, by dotted key."""
    return dict(parse_setting(text) for text in options.set)


def _terminal_view() -> View | None:
    """The live view if the terminal can draw it. With None, training logs plain lines."""
    if sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
        return live_view
    return None
