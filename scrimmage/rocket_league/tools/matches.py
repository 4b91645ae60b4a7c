"""Five-minute Rocket League matches between any two players, each through its own view."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from scrimmage.checkpoints.named import is_script
from scrimmage.config.layers import Layer, combine
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.lineups import EpisodeResult
from scrimmage.core.schema import split_key
from scrimmage.core.state import State
from scrimmage.games.roles import DEFAULT_ROLE
from scrimmage.league import standings
from scrimmage.league.players import Players, SavedBot, Side
from scrimmage.rocket_league.game.config import SLIGHT_JITTER, RocketLeagueConfig
from scrimmage.rocket_league.game.stages import table_of
from scrimmage.rocket_league.physics.geometry import COLOURS, TICKS_PER_SECOND
from scrimmage.rocket_league.players.guests import ExtraViews
from scrimmage.rocket_league.players.saved_views import keys_of_a_view, required_view, saved_game, with_room_for
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.players.yardsticks import default_view
from scrimmage.rocket_league.tools.match_players import NamedPlayer
from scrimmage.training.matches import (
    SIDES,
    Episode,
    MatchRules,
    Options,
    away_seats,
    count_different,
    home_seats,
    mean_stats,
    play_match,
)
from scrimmage.training.saved_config import SavedConfig

_MOST_AT_ONCE = 128
_SPARE_SECONDS = 3600  # for a match's kickoffs, at which the clock waits
_COUNTED = {"shots": "shot", "saves": "save", "touches": "touch", "demolitions": "demolition"}
_AVERAGED = {"boost": "boost", "time_in_air": "air_time"}
_MATCH: State = {
    "simulator": "rocketsim",
    "match_seconds": 300,
    "max_seconds": 0,
    "no_touch_seconds": 0,
    "rewards": {"goal": 1},
    "starts": {"jittered_kickoff": {"kwargs": SLIGHT_JITTER}},
    "statistics": {
        f"match_{name}": {"function": function, "by_team": True, "reduce": "sum" if name in _COUNTED else "mean"}
        for name, function in (_COUNTED | _AVERAGED).items()
    },
}
_OWN_STATISTICS = RocketLeagueConfig.model_validate(_MATCH).statistics


class Pairing(NamedTuple):
    """Two players that are ready to meet."""

    teams: str
    rules: MatchRules
    home: Side
    away: Side
    statistics: list[str]  # the names of the user's own


def pairings(
    players: list[NamedPlayer], matches: int, teams: str | None, options: Options, own_game: State | None = None
) -> list[Pairing]:
    """The first player against each of the others. The default teams are those of its training.

    `own_game` is from `statistics_of`.
    """
    first, *others = players
    views = [_view(player) for player in players]  # first of all, while the checkpoints are still there
    size = views[0].trial_team_size if views[0] else 1
    result = []
    for other, view in zip(others, views[1:], strict=True):
        config = _config([first, other], teams or f"{size}v{size}", options, own_game or {})
        game = _checked_game(config, teams)
        result.append(_pairing([first, other], [views[0], view], config, game, matches, options))
    return result


def play_matches(pairing: Pairing, progress: Callable[[float], None]) -> State:
    """The result from the first player's side. Colours alternate."""
    return summary_of(pairing, play_match(pairing.rules, pairing.home, pairing.away, progress=progress))


def summary_of(pairing: Pairing, episodes: list[Episode]) -> State:
    if any(episode.is_cut for episode in episodes):
        raise UserError("A match did not end. Its clock waits at each kickoff, so let play go on for over 5 seconds.")
    summary = {"teams": pairing.teams} | _summary(episodes)
    for key, seats_of in (("statistics", home_seats), ("opponents_statistics", away_seats)):
        means = mean_stats([each.result.stats_of(seats_of(each.result)) for each in episodes])
        summary[key] = {name: means.get(name) for name in pairing.statistics}
    return summary


def statistics_of(bot: SavedBot | None) -> State:
    """The keys of [game] that give a match the statistics of the bot's run. Code in them must be trusted."""
    if bot is None or bot.checkpoint is None:
        return {}
    saved = SavedConfig.for_playing(bot.checkpoint)
    game = saved_game(saved)
    if not (table := table_of(game)) or not table.statistics:
        return {}
    keys = game.model_dump(mode="json", include={"shared": True, "rocket_league": {"statistics"}})
    saved.admit_code(combine([Layer({"game": keys}, Path.cwd(), "statistics")]), {}, used=("game",))
    return keys


def _view(player: NamedPlayer) -> View | None:
    """The player's view, or None if it uses the match's own, as random play and scripts do."""
    if player.saved is None:
        return default_view() if player.name == "ball_chaser" else None
    return required_view(player.name, player.saved, player.overrides)


def _config(players: list[NamedPlayer], teams: str, options: Options, own_game: State) -> RunConfig:
    """The match's own game, with the user's keys. Those that are meant for a bot's view are left out."""
    overrides = {key: value for key, value in options.overrides.items() if split_key(key)[0] in ("game", "coordinator")}
    has_a_use_for_a_view = players[0].name == "random" or any(is_script(player.name) for player in players)
    for key in keys_of_a_view(overrides):
        if _names_an_env(key) or (len(split_key(key)) > 2 and not has_a_use_for_a_view):
            del overrides[key]
    table = _MATCH | {"teams": [teams]}
    table["statistics"] = own_game.get("rocket_league", {}).get("statistics", {}) | _MATCH["statistics"]
    return combine([Layer({"game": own_game | {"rocket_league": table}}, options.folder, "matches")], overrides)


def _names_an_env(key: str) -> bool:
    return key.startswith(("game.factory", "game.kwargs"))


def _checked_game(config: RunConfig, teams: str | None) -> RocketLeagueConfig:
    """Refuse --set keys that leave no match to play, or no result to report."""
    game = table_of(config.game)
    if game is None or len(game.teams) > 1 or game.team_sizes[0][0] != game.team_sizes[0][1]:
        raise UserError("--matches plays Rocket League with teams of one size, from 1v1 to 4v4. Give that as --teams.")
    if teams and game.teams != [teams]:
        raise UserError(f"--teams is {teams}, but --set makes the teams {game.teams[0]}. Give only --teams.")
    if not game.match_seconds:
        raise UserError(
            "--matches needs game.rocket_league.match_seconds above 0. "
            "For episodes that end at a goal, use `scrimmage eval` without --matches."
        )
    if any(game.statistics.get(name) != own for name, own in _OWN_STATISTICS.items()):
        raise UserError("--matches reports statistics of its own, which --set cannot change. Give yours other names.")
    return game


def _pairing(
    players: list[NamedPlayer],
    views: list[View | None],
    config: RunConfig,
    game: RocketLeagueConfig,
    matches: int,
    options: Options,
) -> Pairing:
    actors = [f"{side}/{DEFAULT_ROLE}" for side in SIDES]
    bots = [player.saved for player in players]
    guests = {}
    for index, view in enumerate(views):
        if view is None:
            continue
        if bot := bots[index]:
            view, bots[index] = with_room_for(game.largest_team, view, bot)
        # The real game has a tick of delay, whatever a bot has trained with.
        guests[actors[index]] = replace(view, action_delay=max(view.action_delay, 1))
    extra_views = ExtraViews(guests)
    recipe = extra_views.added_to(config.recipe)
    spec = recipe.probe()
    seating = Players(spec, deterministic=not options.sample)
    home, away = (
        seating.for_actor(actor).seat(player.name, bot)
        for actor, player, bot in zip(actors, players, bots, strict=True)
    )

    actions_a_second = TICKS_PER_SECOND / game.tick_skip
    longest = 2 * (game.match_seconds + game.max_overtime_seconds) + _SPARE_SECONDS
    rules = MatchRules(
        recipe,
        spec,
        config.coordinator,
        matches,
        options.seed,
        steps=0,
        max_ticks=math.ceil(min(longest * actions_a_second, 2**53)),
        games_at_once=_MOST_AT_ONCE,
        workers=config.coordinator.worker_count,
        usual_ticks=1.2 * game.match_seconds * actions_a_second * extra_views.ticks_per_action(game.tick_skip),
    )
    return Pairing(game.teams[0], rules, home, away, [name for name in game.statistics if name not in _OWN_STATISTICS])


def _summary(episodes: list[Episode]) -> State:
    results = [episode.result for episode in episodes]
    different = count_different(episodes)
    ours = [_of_team(result, home_seats(result)[0].team) for result in results]
    theirs = [_of_team(result, 1 - home_seats(result)[0].team) for result in results]
    scores = [(int(own["goals"]), int(other["goals"])) for own, other in zip(ours, theirs, strict=True)]
    wins = sum(scored > conceded for scored, conceded in scores)
    losses = sum(scored < conceded for scored, conceded in scores)
    record = standings.record(wins, len(scores) - wins - losses, losses, different)
    share, interval = standings.goal_share(scores, different)
    intervals = {"win_rate": record.pop("intervals")["win_rate"], "goal_share": interval}
    return {
        "matches": len(results),
        "different_matches": different,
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
    colour = COLOURS[team]
    cars = sum(seat.team == team for seat in result.seats)
    totals = {name: cars * result.stats[f"match_{name}/{colour}"] for name in _COUNTED}
    means = {name: result.stats[f"match_{name}/{colour}"] for name in _AVERAGED}
    return {"goals": result.stats[f"goals/{colour}"]} | totals | means
