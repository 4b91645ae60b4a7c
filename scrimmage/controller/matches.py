"""Plays a fixed list of episodes, for evaluation. Nothing here counts as a step."""

import statistics
from collections import deque
from collections.abc import Mapping
from contextlib import closing

import numpy as np

from scrimmage.controller.collector import Collector
from scrimmage.games.factory import GameRecipe, global_generators_restored
from scrimmage.lineups import EpisodeResult, Lineup, Player, SeatResult, draw_seed
from scrimmage.policies.actors import Actor
from scrimmage.spaces import GameSpec
from scrimmage.state import State, make_generator
from scrimmage.timesteps import DRAW

Side = Mapping[str, Actor]  # by role

_GAMES_AT_ONCE = 16


def play_match(
    recipe: GameRecipe,
    spec: GameSpec,
    home: Side,
    away: Side | None,
    *,
    episodes: int,
    seed: int,
    shared: Mapping[str, float],
    max_ticks: int,
) -> list[EpisodeResult]:
    """With an opponent, each seed is played once from every team. Every episode that begins is finished."""
    sides = {"home": home, "away": away or {}}
    actors = {f"{side}/{role}": actor for side, by_role in sides.items() for role, actor in by_role.items()}
    teams, rng = spec.teams if away else 1, make_generator(seed, "match")
    seeds = [draw_seed(rng) for _ in range(episodes)]
    queue = deque(
        Lineup(index, seeds[index // teams], {role: _players(role, index % teams, teams) for role in spec.roles})
        for index in range(episodes)
    )
    count, results = min(episodes, _GAMES_AT_ONCE), []
    collector = Collector(spec, count, actors, lambda: queue.popleft() if queue else None, shared, rng)
    collector.max_ticks = max_ticks
    with global_generators_restored(), closing(recipe.open(count)) as games:
        collector.fill_waiting_games()
        while collector.standing.command.any():
            for result in collector.receive(games.play(collector.standing.take(np.arange(count))))[1]:
                if result.aborted:
                    queue.append(result.lineup._replace(seed=draw_seed(rng)))
                else:
                    results.append(result)
            collector.faults.raise_if_hopeless()
            collector.fill_waiting_games()
    return sorted(results, key=lambda result: result.lineup.id)


def home_seats(result: EpisodeResult) -> list[SeatResult]:
    return [seat for seat in result.seats if seat.player.actor.startswith("home/")]


def summarize(results: list[EpisodeResult], *, has_opponent: bool) -> State:
    """From the home side's view. Returns are per seat."""
    seats = [seat for result in results for seat in home_seats(result)]
    returns = [seat.total_reward for seat in seats] or [0.0]
    summary: State = {
        "episodes": len(results),
        "mean_return": statistics.fmean(returns),
        "return_std": statistics.pstdev(returns),
        "mean_length": statistics.fmean([seat.decisions for seat in seats] or [0]),
    }
    if len(roles := sorted({seat.role for seat in seats})) > 1:
        summary["role_returns"] = {
            role: statistics.fmean(seat.total_reward for seat in seats if seat.role == role) for role in roles
        }
    if has_opponent:
        draws = sum(result.winner == DRAW for result in results)
        wins = sum(result.winner != DRAW and _is_home(result, result.winner) for result in results)
        record = {"wins": wins, "draws": draws, "losses": len(results) - wins - draws}
        summary |= {"win_rate": (wins + draws / 2) / len(results), **record}
    if names := sorted({name for result in results for name in result.stats}):
        summary["game"] = {
            name: statistics.fmean(result.stats[name] for result in results if name in result.stats) for name in names
        }
    return summary


def _players(role: str, home_team: int, teams: int) -> tuple[Player, ...]:
    return tuple(Player(f"{'home' if team == home_team else 'away'}/{role}") for team in range(teams))


def _is_home(result: EpisodeResult, team: int) -> bool:
    return result.lineup.player(next(iter(result.lineup.players)), team).actor.startswith("home/")
