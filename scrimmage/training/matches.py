"""Plays a fixed list of episodes, for evaluation. Nothing here counts as a step."""

import logging
import statistics
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from scrimmage.buffers.recording import Recording
from scrimmage.controller.collector import Collector
from scrimmage.core.errors import UserError
from scrimmage.core.lineups import EpisodeResult, Lineup, Player, SeatResult, draw_seed
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State, make_generator
from scrimmage.core.timesteps import DRAW
from scrimmage.games.batch import Games
from scrimmage.games.factory import GameRecipe, global_generators_restored
from scrimmage.league import standings
from scrimmage.league.players import Side

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MatchRules:
    recipe: GameRecipe
    spec: GameSpec
    episodes: int
    seed: int
    steps: int  # where the game's schedules stand
    max_ticks: int
    games_at_once: int = 32


def check_opposing_teams(spec: GameSpec, what: str) -> None:
    if spec.teams < 2:
        raise UserError(
            f"{what} needs a game with opposing teams, and this one has a single team. "
            "Leave it out, or name the teams with game.team."
        )
    if not spec.knows_winner:
        log.warning("The game names no winner, so the higher return wins. If rewards are shaped, set game.winner.")


def play_match(
    rules: MatchRules,
    home: Side,
    away: Side | None,
    gives_up: Callable[[], bool] = lambda: False,
    watch: Callable[[Games, int, Lineup], None] | None = None,
) -> list[EpisodeResult]:
    """With an opponent, each seed is played once from every team. Every episode that begins is finished."""
    spec, sides = rules.spec, {"home": home, "away": away or {}}
    actors = {f"{side}/{role}": actor for side, by_role in sides.items() for role, actor in by_role.items()}
    teams, rng = spec.teams if away else 1, make_generator(rules.seed, "match")
    seeds = [draw_seed(rng) for _ in range(rules.episodes)]
    queue = deque(
        Lineup(index, seeds[index // teams], {role: _players(role, index % teams, teams) for role in spec.roles})
        for index in range(rules.episodes)
    )
    count, results = min(rules.episodes, rules.games_at_once), []
    shared = rules.recipe.game.shared_values(rules.steps)
    recordings = dict.fromkeys(spec.roles, Recording(max_ticks=rules.max_ticks))
    collector = Collector(spec, count, actors, lambda: queue.popleft() if queue else None, shared, rng, recordings)
    with global_generators_restored(), closing(rules.recipe.open(count)) as games:
        collector.fill_waiting_games()
        while collector.standing.kind.any() and not gives_up():
            tick = games.play(collector.standing.take(np.arange(count)))
            for game in set(tick.games.tolist()) - {each.game for each in tick.endings if each.fault} if watch else ():
                if watch and (lineup := collector.lineups[game]):
                    watch(games, game, lineup)
            for result in collector.receive(tick)[1]:
                if result.aborted:
                    queue.append(result.lineup._replace(seed=draw_seed(rng)))
                else:
                    results.append(result)
            collector.faults.raise_if_hopeless()
            if queue:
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
        summary |= standings.record(wins, draws, len(results) - wins - draws)
    if names := sorted({name for result in results for name in result.stats}):
        summary["game"] = {
            name: statistics.fmean(result.stats[name] for result in results if name in result.stats) for name in names
        }
    return summary


def _players(role: str, home_team: int, teams: int) -> tuple[Player, ...]:
    return tuple(Player(f"{'home' if team == home_team else 'away'}/{role}") for team in range(teams))


def _is_home(result: EpisodeResult, team: int) -> bool:
    return result.lineup.player(next(iter(result.lineup.players)), team).actor.startswith("home/")
