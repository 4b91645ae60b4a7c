"""Five-minute Rocket League matches between any two players, each through its own view."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from scrimmage.checkpoints.named import READY_PLAYERS
from scrimmage.config.layers import Layer, combine
from scrimmage.core.errors import UserError
from scrimmage.core.lineups import EpisodeResult
from scrimmage.core.state import State
from scrimmage.games.roles import DEFAULT_ROLE
from scrimmage.league import standings
from scrimmage.league.players import Players, SavedBot, read_player
from scrimmage.rocket_league.game.stages import table_of
from scrimmage.rocket_league.physics.geometry import MOST_CARS_A_TEAM, TICKS_PER_SECOND
from scrimmage.rocket_league.players.guests import ExtraViews
from scrimmage.rocket_league.players.saved_views import keys_of_a_view, required_view, with_room_for
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.players.yardsticks import default_view
from scrimmage.training.matches import SIDES, MatchRules, Options, home_seats, play_match
from scrimmage.training.saved_config import SavedConfig

_MOST_AT_ONCE = 128
_COLOURS = ("blue", "orange")
_COUNTED = {"shots": "shot", "saves": "save", "touches": "touch", "demolitions": "demolition"}
_AVERAGED = {"boost": "boost", "time_in_air": "air_time"}
_MATCH = {
    "simulator": "rocketsim",
    "match_seconds": 300,
    "max_seconds": 0,
    "no_touch_seconds": 0,
    "rewards": {"goal": 1},
    # Without jitter, two deterministic players would repeat the same five kickoffs.
    "starts": {"jittered_kickoff": {"kwargs": {"distance": 2.0, "yaw": 0.005}}},
    "statistics": {
        f"match_{name}": {"function": function, "by_team": True, "reduce": "sum" if name in _COUNTED else "mean"}
        for name, function in (_COUNTED | _AVERAGED).items()
    },
}


def play_matches(
    first: str, second: str, matches: int, teams: str | None, options: Options, progress: Callable[[float], None]
) -> State:
    """The result from the first player's side. Colours alternate. The default teams are those of its training."""
    names = [name.lower() if name.lower() in READY_PLAYERS else name for name in (first, second)]
    bots = [read_player(names[0], gene=options.gene, best=options.best), read_player(names[1])]
    views = _views(names, bots, keys_of_a_view(options.overrides))

    overrides = {
        key: value for key, value in options.overrides.items() if not key.startswith(("game.factory", "game.kwargs"))
    }
    table = _MATCH | {"teams": [teams or _usual_teams(bots[0], views[0])]}
    config = combine([Layer({"game": {"rocket_league": table}}, options.folder, "matches")], overrides)
    game = table_of(config.game)
    if game is None or len(game.teams) > 1 or game.team_sizes[0][0] != game.team_sizes[0][1]:
        raise UserError("--matches plays Rocket League with teams of one size, from 1v1 to 4v4. Give that as --teams.")

    guests = {}
    for index, view in enumerate(views):
        if view is not None:
            view, bots[index] = with_room_for(game.largest_team, view, bots[index])
            # The real game has a tick of delay, whatever a bot has trained with.
            guests[f"{SIDES[index]}/{DEFAULT_ROLE}"] = replace(view, action_delay=max(view.action_delay, 1))
    extra_views = ExtraViews(guests)
    recipe = extra_views.added_to(config.recipe)
    spec = recipe.probe()
    players = Players(spec, deterministic=not options.sample)
    home, away = (
        players.for_actor(f"{side}/{DEFAULT_ROLE}").seat(name, bot)
        for side, name, bot in zip(SIDES, names, bots, strict=True)
    )
    decisions = game.match_seconds * TICKS_PER_SECOND / game.tick_skip * extra_views.ticks_per_action(game.tick_skip)
    rules = MatchRules(recipe, spec, config.coordinator, matches, options.seed, 0, None, games_at_once=_MOST_AT_ONCE)
    rules = replace(rules, workers=config.coordinator.worker_count, usual_ticks=decisions * 1.2)
    return {"teams": game.teams[0]} | _summary(play_match(rules, home, away, progress=progress))


def _views(names: list[str], bots: list[SavedBot | None], overrides: Mapping[str, Any]) -> list[View | None]:
    """`overrides` apply to each bot that records no view. If both record one, they apply to the first player."""
    is_meant = [bool(overrides) and bot is not None and _records_no_game(bot) for bot in bots]
    is_meant[0] |= not is_meant[1]
    return [
        _view(name, bot, overrides if meant else {}) for name, bot, meant in zip(names, bots, is_meant, strict=True)
    ]


def _records_no_game(bot: SavedBot) -> bool:
    return bot.checkpoint is not None and not combine([SavedConfig.for_playing(bot.checkpoint).layer]).game.has_source


def _view(name: str, bot: SavedBot | None, overrides: Mapping[str, Any]) -> View | None:
    """None for a player that uses the match's own view, as random play and scripts do."""
    if bot is None:
        return default_view() if name == "ball_chaser" else None
    return required_view(name, bot, overrides)


def _usual_teams(bot: SavedBot | None, view: View | None) -> str:
    size = min(view.usual_team_size, MOST_CARS_A_TEAM) if bot and view else 1
    return f"{size}v{size}"


def _summary(results: list[EpisodeResult]) -> State:
    ours = [_of_team(result, home_seats(result)[0].team) for result in results]
    theirs = [_of_team(result, 1 - home_seats(result)[0].team) for result in results]
    scores = [(int(own["goals"]), int(other["goals"])) for own, other in zip(ours, theirs, strict=True)]
    wins = sum(scored > conceded for scored, conceded in scores)
    losses = sum(scored < conceded for scored, conceded in scores)
    record = standings.record(wins, len(scores) - wins - losses, losses)
    share, interval = standings.goal_share(scores)
    intervals = {"win_rate": record.pop("intervals")["win_rate"], "goal_share": interval}
    return {
        "matches": len(results),
        **record,
        "goals_for": sum(scored for scored, _ in scores),
        "goals_against": sum(conceded for _, conceded in scores),
        "goal_share": share,
        "overtimes": sum(int(result.stats["overtime_rate"]) for result in results),
        "intervals": intervals,
        "per_match": {name: fmean(each[name] for each in ours) for name in ours[0]},
        "opponents_per_match": {name: fmean(each[name] for each in theirs) for name in ours[0]},
    }


def _of_team(result: EpisodeResult, team: int) -> dict[str, float]:
    """One team's totals in a match, and its cars' means of boost and of time in the air."""
    colour = _COLOURS[team]
    cars = sum(seat.team == team for seat in result.seats)
    totals = {name: cars * result.stats[f"match_{name}/{colour}"] for name in _COUNTED}
    means = {name: result.stats[f"match_{name}/{colour}"] for name in _AVERAGED}
    return {"goals": result.stats[f"goals/{colour}"]} | totals | means
