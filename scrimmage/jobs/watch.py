"""Plays bots for a person to watch: as a page with a replay, or in the env's own renderer."""

import time
from dataclasses import replace
from pathlib import Path

from scrimmage.config.layers import flattened
from scrimmage.core.lineups import Lineup
from scrimmage.games.batch import Games
from scrimmage.jobs.evaluate import prepare_match
from scrimmage.jobs.report.page import check_target, write_page
from scrimmage.league.names import display_names
from scrimmage.rocket_league.physics.geometry import TICKS_PER_SECOND
from scrimmage.rocket_league.tools.replay_page import TEMPLATE, record_match, scene_of
from scrimmage.training.matches import Options, play_match


def write_replay(players: list[str], options: Options, out: Path) -> None:
    """Play a Rocket League match of one player or two, and write an HTML page that replays it."""
    check_target(out)
    names = display_names([players[0], players[-1]])
    names_a_simulator = "game.rocket_league.simulator" in dict(flattened(dict(options.overrides)))
    rules, home, away = prepare_match(players, replace(options, in_its_own_simulator=names_a_simulator))
    write_page(TEMPLATE, {"names": names, **record_match(rules, home, away)}, out)


def render(players: list[str], options: Options, speed: float) -> None:
    """Play one episode at a time in the env's own renderer. Rocket League runs at `speed` times real time."""
    options = replace(options, has_guests=False, in_its_own_simulator=False)  # the env's own engine must play
    rules, home, away = prepare_match(players, options)
    last_tick = 0
    last_shown_at = time.monotonic()

    def show(games: Games, game: int, _: Lineup) -> None:
        nonlocal last_tick, last_shown_at
        games.render(game)
        scene = scene_of(games, game)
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
