"""Records a match for the page that replays it."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.lineups import Lineup
from scrimmage.core.state import State
from scrimmage.games.batch import Games
from scrimmage.games.env_batch import EnvBatch
from scrimmage.league.players import Side
from scrimmage.rocket_league.game.game import RocketLeague
from scrimmage.rocket_league.game.scenes import Scene, pad_places
from scrimmage.rocket_league.rlgym.referee import is_rocket_league
from scrimmage.training.matches import MatchRules, home_seats, play_match

TEMPLATE = Path(__file__).with_name("templates") / "replay.html"


def record_match(rules: MatchRules, home: Side, away: Side | None) -> State:
    """Play it, and return the page's data."""
    # By the episode's id and seed: an aborted episode is played again with the same id and a new seed.
    scenes: dict[tuple[int, int], list[Scene]] = defaultdict(list)

    def record(games: Games, game: int, lineup: Lineup) -> None:
        scene = scene_of(games, game)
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
    return {"pads": pad_places(), "episodes": episodes}


def scene_of(games: Games, game: int) -> Scene | None:
    """What a replay shows of a watched game now. None unless it is Rocket League."""
    if isinstance(games.batch, RocketLeague):
        return games.batch.scene(game)
    if isinstance(games.batch, EnvBatch) and is_rocket_league(env := games.batch.env(game)):
        return Scene.of_rlgym(env.state)
    return None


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
