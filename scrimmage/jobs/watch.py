"""Plays bots for a person to watch: as a page with a replay, or in the env's own renderer."""

import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.lineups import Lineup
from scrimmage.core.state import State
from scrimmage.games.batch import Games
from scrimmage.games.rocket_league.scenes import Scene, pad_places
from scrimmage.games.rocket_league.state import TICKS_PER_SECOND
from scrimmage.jobs.evaluate import Options, prepare
from scrimmage.jobs.report.page import check_target, write_page
from scrimmage.training.matches import home_seats, play_match


def write_replay(players: list[str], options: Options, out: Path) -> None:
    check_target(out)
    rules, (home, *away) = prepare(players, options)
    scenes: dict[tuple[int, int], list[Scene]] = defaultdict(list)

    def record(games: Games, game: int, lineup: Lineup) -> None:
        if (scene := games.scene(game)) is None:
            raise UserError("The replay page shows only Rocket League. For another game, use --render.")
        scenes[lineup.id, lineup.seed].append(scene)

    episodes = []
    for result in play_match(rules, home, away[0] if away else None, watch=record):
        home_team = next((seat.team for seat in home_seats(result)), 0)
        episodes.append(
            {"home": home_team, "winner": result.winner} | _packed(scenes[result.lineup.id, result.lineup.seed])
        )
    names = [Path(name).resolve().name if Path(name).exists() else name for name in (players[0], players[-1])]
    write_page("replay", {"names": names, "pads": pad_places(), "episodes": episodes}, out)


def render(players: list[str], options: Options, speed: float) -> None:
    rules, (home, *away) = prepare(players, options)
    last_tick, shown_at = 0, time.monotonic()

    def show(games: Games, game: int, _: Lineup) -> None:
        nonlocal last_tick, shown_at
        games.render(game)
        if (scene := games.scene(game)) is not None:  # other renderers keep their own time
            seconds = min(max(scene.tick - last_tick, 0) / TICKS_PER_SECOND, 1) / speed
            time.sleep(max(shown_at + seconds - time.monotonic(), 0))
            last_tick, shown_at = scene.tick, time.monotonic()

    play_match(replace(rules, games_at_once=1), home, away[0] if away else None, watch=show)


def _packed(scenes: list[Scene]) -> State:
    return {
        "teams": scenes[0].teams,
        "ticks": [int(scene.tick - scenes[0].tick) for scene in scenes],
        "ball": np.round([scene.ball for scene in scenes]).astype(int).tolist(),
        "cars": np.round([scene.cars for scene in scenes]).astype(int).tolist(),
        "empty_pads": [np.flatnonzero(scene.pad_timers).tolist() for scene in scenes],
    }
