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
from scrimmage.jobs.evaluate import Options, prepare_match
from scrimmage.jobs.report.names import display_names
from scrimmage.jobs.report.page import check_target, write_page
from scrimmage.rocket_league.game.scenes import Scene, pad_places
from scrimmage.rocket_league.physics.geometry import TICKS_PER_SECOND
from scrimmage.training.matches import home_seats, play_match


def write_replay(players: list[str], options: Options, out: Path) -> None:
    """Play a Rocket League match of one player or two, and write an HTML page that replays it."""
    check_target(out)
    names = display_names([players[0], players[-1]])
    rules, home, away = prepare_match(players, options)
    # By the episode's id and seed: an aborted episode is played again with the same id and a new seed.
    scenes: dict[tuple[int, int], list[Scene]] = defaultdict(list)

    def record(games: Games, game: int, lineup: Lineup) -> None:
        scene = games.scene(game)
        if scene is None:
            raise UserError("The replay page shows only Rocket League. For another game, use --render.")
        earlier = scenes[lineup.id, lineup.seed]
        if not earlier or scene.tick != earlier[-1].tick:  # a guest also acts between two steps of the game
            earlier.append(scene)

    episodes = []
    for result in play_match(rules, home, away, watch=record):
        seats = home_seats(result)
        home_team = seats[0].team if seats else 0
        frames = _replay_frames(scenes[result.lineup.id, result.lineup.seed])
        episodes.append({"home": home_team, "winner": result.winner, **frames})
    write_page("replay", {"names": names, "pads": pad_places(), "episodes": episodes}, out)


def render(players: list[str], options: Options, speed: float) -> None:
    """Play one episode at a time in the env's own renderer. Rocket League runs at `speed` times real time."""
    rules, home, away = prepare_match(players, replace(options, has_guests=False))  # the env's own engine must play
    last_tick = 0
    last_shown_at = time.monotonic()

    def show(games: Games, game: int, _: Lineup) -> None:
        nonlocal last_tick, last_shown_at
        games.render(game)
        scene = games.scene(game)
        if scene is None:
            return  # other games' renderers keep their own time
        # The tick count may jump either way between episodes, so a frame lasts from 0 to 1 game seconds.
        ticks = max(scene.tick - last_tick, 0)
        game_seconds = min(ticks / TICKS_PER_SECOND, 1)
        due_at = last_shown_at + game_seconds / speed
        time.sleep(max(due_at - time.monotonic(), 0))
        last_tick = scene.tick
        last_shown_at = time.monotonic()

    play_match(replace(rules, games_at_once=1), home, away, watch=show)


def _replay_frames(scenes: list[Scene]) -> State:
    """One episode as the page reads it, rounded to keep the page small. All but `teams` have an entry per scene."""
    first = scenes[0]
    return {
        "teams": first.teams,
        "ticks": [int(scene.tick - first.tick) for scene in scenes],
        "ball": np.round([scene.ball for scene in scenes]).astype(int).tolist(),
        "cars": np.round([scene.cars for scene in scenes]).astype(int).tolist(),
        "empty_pads": [np.flatnonzero(scene.pad_timers).tolist() for scene in scenes],
    }
