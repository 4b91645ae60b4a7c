"""Plays a fixed list of episodes, for evaluation. Nothing here counts as a step."""

import logging
import math
import statistics
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from scrimmage.buffers.recording import Recording
from scrimmage.config.run import CoordinatorConfig
from scrimmage.controller.collector import Collector, Safeguards
from scrimmage.core.errors import UserError
from scrimmage.core.lineups import EpisodeResult, Lineup, Player, SeatResult, draw_seed
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State, make_generator
from scrimmage.core.timesteps import DRAW, Tick
from scrimmage.devices.settings import one_thread
from scrimmage.games.batch import Games
from scrimmage.games.factory import GameRecipe
from scrimmage.games.generators import global_generators_restored
from scrimmage.games.groups import Group, InProcessGroup, Worker, WorkerGroup
from scrimmage.games.mailbox import Mailbox
from scrimmage.games.worker_process import close_workers
from scrimmage.league import standings
from scrimmage.league.players import Side
from scrimmage.metrics.log import warn_of_non_finite
from scrimmage.training.views import built_in_views

log = logging.getLogger(__name__)

SIDES = ("home", "away")  # the actors' names are "home/ROLE" and "away/ROLE"

Watcher = Callable[[Games, int, Lineup], None]  # called for each game after each of its ticks


@dataclass(frozen=True)
class Options:
    """How saved bots are loaded, and which episodes they play."""

    episodes: int = 100  # for each pair
    seed: int = 0
    sample: bool = False  # sample actions, in place of the most likely one
    max_ticks: int = 10_000  # longer episodes are truncated
    gene: int | None = None  # the first player's EPO gene
    best: bool = False  # for the first player, take the fittest policy that its ES run has had
    overrides: Mapping[str, Any] = field(default_factory=dict)  # changes to the stored config, by dotted key
    has_guests: bool = True  # or else every bot whose spaces fit plays through the game's own view
    in_its_own_simulator: bool = True  # or else the built-in game plays in the one that judges bots
    folder: Path = field(default_factory=Path.cwd)  # as it was before any game could change it


@dataclass(frozen=True)
class MatchRules:
    """Which episodes a match has."""

    recipe: GameRecipe
    spec: GameSpec
    coordinator: CoordinatorConfig  # its games are as isolated as training's
    episodes: int
    seed: int
    steps: int  # where the game's schedules stand
    max_ticks: int | None
    stage: int = 0
    games_at_once: int = 32
    workers: int = 1
    usual_ticks: float = math.inf  # of an episode, for showing the progress


def check_opposing_teams(spec: GameSpec, what: str) -> None:
    """Raise UserError if the game has only one team. `what` names the setting that needs opposing teams."""
    if spec.teams < 2:
        means = "the env's attribute `teams`" if spec.vector_games else "game.team"
        raise UserError(
            f"{what} needs a game with opposing teams, and this one has a single team. "
            f"Leave it out, or name the teams with {means}."
        )
    if not spec.knows_winner:
        fix = 'give info["winner"] from the reset on' if spec.vector_games else "set game.winner"
        log.warning("The game names no winner, so the higher return wins. If rewards are shaped, %s.", fix)


def play_match(
    rules: MatchRules,
    home: Side,
    away: Side | None,
    gives_up: Callable[[], bool] = lambda: False,
    watch: Watcher | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> list[EpisodeResult]:
    """Play the match's episodes to their ends. With an opponent, the home side plays each seed once as every team."""
    actors = {f"home/{role}": actor for role, actor in home.items()}
    actors |= {f"away/{role}": actor for role, actor in (away or {}).items()}
    rng = make_generator(rules.seed, "match")
    seeds = rng.integers(2**31, size=rules.episodes).tolist()
    unplayed = _lineups(rules, rules.spec.teams if away else 1, seeds)
    again: deque[Lineup] = deque()
    count = min(rules.episodes, rules.spec.vector_games or rules.games_at_once)
    collector = Collector(
        rules.spec,
        count,
        actors,
        lambda: next(unplayed, None) or (again.popleft() if again else None),
        rules.recipe.stages.values(rules.steps, rules.stage),
        rng,
        dict.fromkeys(rules.spec.roles, Recording(max_ticks=_tick_limit(rules))),
        Safeguards(0, rules.coordinator.max_failures, rules.recipe.game.outlier_factor),
    )
    results = []
    # More threads would spin between the passes, on the cores that the games need.
    with one_thread(), _open_games(rules, count, in_process=watch is not None) as group:
        collector.fill_waiting_games()
        while not collector.is_idle and not gives_up():
            group.send(collector.commands(group.games))
            tick = group.receive(gives_up)
            if tick is None:
                break
            if watch is not None and isinstance(group, InProcessGroup):
                _show(watch, group.batch, tick, collector.lineups)
            _, ended = collector.receive(tick)
            for result in ended:
                lacks_a_side = away and rules.spec.has_lone_teams and len({seat.team for seat in result.seats}) < 2
                if result.aborted or lacks_a_side:
                    again.append(result.lineup._replace(seed=draw_seed(rng)))
                else:
                    results.append(result)
            collector.raise_if_hopeless()
            under_way = np.minimum(collector.log.length / rules.usual_ticks, 0.99).sum()
            progress((len(results) + under_way) / rules.episodes)
            if again:
                collector.fill_waiting_games()
    return sorted(results, key=lambda result: result.lineup.id)


def _tick_limit(rules: MatchRules) -> int | None:
    """The most ticks in an episode. A guest with its own view adds ticks, so the limit is scaled up for that."""
    recipe = rules.recipe
    if rules.max_ticks is None or not recipe.views:
        return rules.max_ticks
    return math.ceil(rules.max_ticks * built_in_views().ticks_per_action(recipe, rules.stage))


@contextmanager
def _open_games(rules: MatchRules, count: int, *, in_process: bool) -> Iterator[Group]:
    """Open the games in new workers; or in this process if asked, for a vector env, or with `workers = 0`."""
    if in_process or rules.spec.vector_games or rules.coordinator.worker_count == 0:
        with global_generators_restored(), closing(rules.recipe.open(count)) as batch:
            yield InProcessGroup(batch, count)
        return
    workers = []
    try:
        for games in np.array_split(np.arange(count), min(rules.workers, count)):
            mailbox = Mailbox(rules.spec, range(games[0], games[-1] + 1), len(rules.recipe.stages.names))
            workers.append(Worker(rules.recipe, [mailbox], rules.coordinator.timeout))
        yield WorkerGroup([(worker, 0) for worker in workers])
    finally:
        close_workers(workers)


def _lineups(rules: MatchRules, teams: int, seeds: list[int]) -> Iterator[Lineup]:
    for episode in range(rules.episodes):
        seed_number, home_team = divmod(episode, teams)
        players = {role: _players(role, home_team, teams) for role in rules.spec.roles}
        yield Lineup(episode, seeds[seed_number], players)


def _show(watch: Watcher, games: Games, tick: Tick, lineups: list[Lineup | None]) -> None:
    failed = {ending.game for ending in tick.endings if ending.fault}
    for game in tick.games.tolist():
        lineup = lineups[game]
        if lineup is not None and game not in failed:
            watch(games, game, lineup)


def home_seats(result: EpisodeResult) -> list[SeatResult]:
    return [seat for seat in result.seats if seat.player.actor.startswith("home/")]


def summarize(results: list[EpisodeResult], *, has_opponent: bool) -> State:
    """The home side's statistics. Returns are per seat."""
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
        summary["game"] = {name: _mean_stat(results, name) for name in names}
    return summary


def _mean_stat(results: list[EpisodeResult], name: str) -> float | None:
    values = [result.stats[name] for result in results if name in result.stats]
    finite = list(filter(math.isfinite, values))
    if len(finite) < len(values):
        warn_of_non_finite(f"game/{name}")
    return statistics.mean(finite) if finite else None


def _players(role: str, home_team: int, teams: int) -> tuple[Player, ...]:
    return tuple(Player(f"{'home' if team == home_team else 'away'}/{role}") for team in range(teams))


def _is_home(result: EpisodeResult, team: int) -> bool:
    return result.lineup.player(next(iter(result.lineup.players)), team).actor.startswith("home/")
