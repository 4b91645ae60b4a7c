"""Plays a run against a list of opponents, and keeps the results for its report."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from scrimmage.checkpoints.durable import rewrite
from scrimmage.checkpoints.named import NAMED_PLAYERS
from scrimmage.checkpoints.rookie import means_rookie
from scrimmage.checkpoints.store import find_checkpoint, read_whole
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.league.names import display_names
from scrimmage.league.players import read_player
from scrimmage.rocket_league.tools.ladder_file import LADDER_FILE, read_ladder
from scrimmage.rocket_league.tools.matches import play_matches
from scrimmage.training.matches import Options


def play_ladder(
    run: Path,
    others: Sequence[str],
    matches: int,
    teams: str | None,
    options: Options,
    progress: Callable[[float], None],
) -> State:
    """Play the built-in players and `others`. A result, or rung, replaces any with the same player and teams."""
    if not (run / "checkpoints").is_dir():
        raise UserError(f"{run} is no run folder. For one match against any player, use `scrimmage eval --matches`.")
    opponents = list(dict.fromkeys([*NAMED_PLAYERS, *others]))
    for opponent in opponents:
        read_player(opponent)  # so that a mistake shows before the first match
    steps = read_whole(lambda: find_checkpoint(run, "policy")).manifest.steps

    def report(done: int, share: float) -> None:
        progress((done + share) / len(opponents))

    rungs = []
    for number, (opponent, name) in enumerate(zip(opponents, _names(opponents), strict=True)):
        result = play_matches(str(run), opponent, matches, teams, options, partial(report, number))
        is_a_path = Path(opponent).exists() and not means_rookie(opponent)
        player = Path(opponent).resolve().as_posix() if is_a_path else opponent
        rungs.append({"opponent": name, "player": player, "steps": steps, "sample": options.sample} | result)
        _keep(rungs[-1], run)
    return {"rungs": sorted(rungs, key=lambda rung: rung["goal_share"], reverse=True)}


def _keep(new: State, run: Path) -> None:
    """Save a rung. All display names are made again, so that two runs with one name can be told apart."""
    rungs = [rung for rung in read_ladder(run) if (rung["player"], rung["teams"]) != (new["player"], new["teams"])]
    rungs.append(new)
    players = list(dict.fromkeys(rung["player"] for rung in rungs))
    names = dict(zip(players, _names(players), strict=True))
    named = [rung | {"opponent": names[rung["player"]]} for rung in rungs]
    rewrite(run / LADDER_FILE, json.dumps(named, indent=1).encode())


def _names(players: Sequence[str]) -> list[str]:
    return [name.removesuffix("-model.pt") for name in display_names(players)]
