"""Plays bots for a person to watch: as a page with a replay, or in the env's own renderer."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from scrimmage.config.layers import flattened
from scrimmage.core.errors import UserError
from scrimmage.core.lineups import Lineup
from scrimmage.core.state import State
from scrimmage.core.timesteps import Tick
from scrimmage.games.batch import Games
from scrimmage.jobs.evaluate import prepare_match
from scrimmage.jobs.report.page import check_target, write_page
from scrimmage.league.names import display_names
from scrimmage.league.players import Side
from scrimmage.rocket_league.physics.geometry import TICKS_PER_SECOND
from scrimmage.rocket_league.tools.match_players import read_players
from scrimmage.rocket_league.tools.matches import pairings
from scrimmage.rocket_league.tools.recording import record, rlgym_state
from scrimmage.rocket_league.tools.replay_page import TEMPLATES, field, packed, three_js
from scrimmage.training.matches import MatchRules, Options, play_match

log = logging.getLogger(__name__)

TEMPLATE = TEMPLATES / "replay.html"


class Programme(NamedTuple):
    """What a replay page shows."""

    players: list[str]  # one or two
    options: Options
    matches: int | None = None  # with None, the game's own episodes
    teams: str | None = None


def write_replay(programme: Programme, out: Path, progress: Callable[[float], None]) -> None:
    """Play Rocket League, and write an HTML page that replays it."""
    check_target(out)
    write_page(TEMPLATE, replay_data(programme, progress), out, library=three_js())


def replay_data(programme: Programme, progress: Callable[[float], None] = lambda share: None) -> State:
    """Play, and return the page's data. An episode that repeats an earlier one is left out."""
    names = display_names([programme.players[0], programme.players[-1]])
    played = record(*_prepare(programme), packed, progress)
    different: dict[bytes, State] = {}
    for episode, recording in played:
        different.setdefault(episode.fingerprint, recording)
    if len(different) < len(played):
        log.info("The page has %d of the %d episodes, since the others repeat these.", len(different), len(played))
    return {"names": names, "field": field(), "episodes": list(different.values())}


def _prepare(programme: Programme) -> tuple[MatchRules, Side, Side | None]:
    players, options, matches, teams = programme
    if matches:  # these are the very matches that `eval` and `scout` play
        (pairing,) = pairings(read_players(players[:1], players[-1:], options), matches, teams, options)
        return pairing.rules, pairing.home, pairing.away
    names_a_simulator = "game.rocket_league.simulator" in dict(flattened(dict(options.overrides)))
    rules, home, away = prepare_match(players, replace(options, in_its_own_simulator=names_a_simulator))
    return replace(rules, pairs_seeds=False), home, away


def render(players: list[str], options: Options, speed: float | None) -> None:
    """Play one episode at a time in the env's own renderer. Rocket League runs in real time, or `speed` times that."""
    rules, home, away = prepare_match(players, replace(options, in_its_own_simulator=False))
    if rules.recipe.views:
        raise UserError(
            "A player has another view than this game. It can keep that only in the built-in game, "
            "which has no renderer. Leave --render out, for a page with the replay."
        )
    last_tick = 0
    last_shown_at = time.monotonic()

    def show(games: Games, _: Tick, lineups: Mapping[int, Lineup]) -> None:
        nonlocal last_tick, last_shown_at
        for game in lineups:
            state = rlgym_state(games, game)
            if state is None and speed is not None and not rules.recipe.game.built_in:
                raise UserError("--speed is for Rocket League. Another game's renderer keeps its time. Leave it out.")
            games.render(game)
            if state is None:
                continue
            # The tick count may jump either way between episodes, so a frame lasts from 0 to 1 game seconds.
            ticks = max(state.tick_count - last_tick, 0)
            game_seconds = min(ticks / TICKS_PER_SECOND, 1)
            due_at = last_shown_at + game_seconds / (speed or 1)
            time.sleep(max(due_at - time.monotonic(), 0))
            last_tick = state.tick_count
            last_shown_at = time.monotonic()

    play_match(replace(rules, games_at_once=1, pairs_seeds=False), home, away, watch=show)
