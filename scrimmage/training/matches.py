"""Plays a fixed list of episodes, for evaluation. Nothing here counts as a step."""

import logging
import math
import statistics
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scrimmage.buffers.recording import Recording
from scrimmage.config.run import CoordinatorConfig
from scrimmage.controller.collector import Collector, Safeguards
from scrimmage.core.errors import UserError
from scrimmage.core.lineups import EpisodeResult, Lineup, Player, SeatResult, draw_seed
from scrimmage.core.notices import warn_once
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State, make_generator
from scrimmage.core.timesteps import DRAW, Tick
from scrimmage.devices.settings import cpu_threads
from scrimmage.games.batch import Games
from scrimmage.games.built_in import NAME
from scrimmage.games.factory import GameRecipe
from scrimmage.games.generators import global_generators_restored
from scrimmage.games.groups import Group, InProcessGroup, Worker, WorkerGroup
from scrimmage.games.mailbox import Mailbox
from scrimmage.games.worker_process import close_workers
from scrimmage.league import standings
from scrimmage.league.players import Side
from scrimmage.metrics.log import warn_of_non_finite
from scrimmage.policies.actors import Actor, TensorActor
from scrimmage.training.match_fingerprints import Fingerprints
from scrimmage.training.views import built_in_views
from scrimmage.usercode.code import using_code
from scrimmage.usercode.sources import Files

log = logging.getLogger(__name__)

SIDES = ("home", "away")  # the actors' names are "home/ROLE" and "away/ROLE"

# The default limits of an episode. They are only there to stop a game that has no end.
_MOST_TICKS_WITH_A_WINNER = 100_000  # over twice a Rocket League match with an action at every physics tick
_MOST_TICKS = 10_000

Watcher = Callable[[Games, Tick, Mapping[int, Lineup]], None]  # called after each tick, with the games that played


@dataclass(frozen=True)
class Options:
    """How saved bots are loaded, and which episodes they play."""

    episodes: int = 100  # for each pair
    seed: int = 0
    sample: bool = False  # sample actions, in place of the most likely one
    max_ticks: int | None = None  # longer episodes are cut off
    gene: int | None = None  # the first player's EPO gene
    best: bool = False  # for the first player, take the fittest policy that its ES run has had
    overrides: Mapping[str, Any] = field(default_factory=dict)  # changes to the stored config, by dotted key
    current_code: bool = False  # play an env's files as they are now, and not as its bot was trained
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
    max_ticks: int | None  # None: the default limit
    stage: int = 0
    games_at_once: int = 32
    workers: int = 1
    usual_ticks: float = math.inf  # of an episode, for showing the progress
    pairs_seeds: bool = True  # with an opponent, the home side plays each seed once as every team
    code: Files = field(default_factory=dict)  # the versions of the user's files that the game runs, if not the live

    @property
    def games(self) -> int:
        """How many are played side by side."""
        return min(self.episodes, self.spec.vector_games or self.games_at_once)


class Episode(NamedTuple):
    """One episode of a match."""

    result: EpisodeResult
    fingerprint: bytes  # equal for episodes that repeat each other
    is_cut: bool  # by the match's limit, and not ended by the game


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
) -> list[Episode]:
    """Play the match's episodes to their ends."""
    actors = actors_of(home, away)
    if not any(isinstance(actor, TensorActor) and actor.draws for actor in actors.values()):
        rules = replace(rules, recipe=_with_varied_starts(rules.recipe))  # or else each start would be one game
    rng = make_generator(rules.seed, "match")
    seeds = rng.integers(2**31, size=rules.episodes).tolist()
    unplayed = _lineups(rules, rules.spec.teams if away else 1, seeds)
    again: deque[Lineup] = deque()
    count = rules.games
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
    fingerprints = Fingerprints(count, rules.spec.max_seats)
    episodes = []
    # More threads would spin between the passes, on the cores that the games need.
    with cpu_threads(1), using_code(rules.code), _open_games(rules, count, in_process=watch is not None) as group:
        collector.fill_waiting_games()
        while not collector.is_idle and not gives_up():
            group.send(collector.commands(group.games))
            tick = group.receive(gives_up)
            if tick is None:
                break
            if watch is not None and isinstance(group, InProcessGroup):
                watch(group.batch, tick, _playing(tick, collector.lineups))
            for episode in _receive(tick, collector, fingerprints):
                result = episode.result
                lacks_a_side = away and rules.spec.has_lone_teams and len({seat.team for seat in result.seats}) < 2
                if result.aborted or lacks_a_side:
                    again.append(result.lineup._replace(seed=draw_seed(rng)))
                else:
                    episodes.append(episode)
            collector.raise_if_hopeless()
            under_way = np.minimum(collector.log.length / rules.usual_ticks, 0.99).sum()
            progress((len(episodes) + under_way) / rules.episodes)
            if again:
                collector.fill_waiting_games()
    if any(episode.is_cut for episode in episodes):
        _warn_of_cuts(rules, has_opponent=away is not None)
    return sorted(episodes, key=lambda episode: episode.result.lineup.id)


def _receive(tick: Tick, collector: Collector, fingerprints: Fingerprints) -> list[Episode]:
    """Let the players answer a tick, and return the episodes that end in it."""
    lineups = list(collector.lineups)  # a game gets its next one as soon as its episode ends
    _, results = collector.receive(tick)
    fingerprints.add(tick, collector.standing)
    if not results:
        return []
    games = {lineup.id: game for game, lineup in enumerate(lineups) if lineup}
    ended_by_the_game = {ending.game for ending in tick.endings}
    episodes = []
    for result in results:
        game = games[result.lineup.id]
        fingerprint = fingerprints.take(game) + b"%d" % result.winner
        episodes.append(Episode(result, fingerprint, is_cut=game not in ended_by_the_game))
    return episodes


def _max_ticks(rules: MatchRules) -> int:
    return rules.max_ticks or (_MOST_TICKS_WITH_A_WINNER if rules.spec.knows_winner else _MOST_TICKS)


def _warn_of_cuts(rules: MatchRules, *, has_opponent: bool) -> None:
    outcome = "counts with its return so far"
    if has_opponent and rules.spec.knows_winner:
        outcome = "counts as a draw"
    warn_once(
        log,
        f"Some episodes had not ended after {_max_ticks(rules):,} ticks. Each was cut off, and {outcome}. "
        "To play them out, raise --max-ticks, or in a run evaluation.max_ticks.",
    )


def _tick_limit(rules: MatchRules) -> int:
    """The most ticks in an episode. A guest with its own view adds ticks, so the limit is scaled up for that."""
    if not rules.recipe.views:
        return _max_ticks(rules)
    return math.ceil(_max_ticks(rules) * built_in_views().ticks_per_action(rules.recipe, rules.stage))


@contextmanager
def _open_games(rules: MatchRules, count: int, *, in_process: bool) -> Iterator[Group]:
    """Open the games in new workers; or in this process if asked, for a vector env, or with `workers = 0`."""
    recipe = rules.recipe
    if in_process or rules.spec.vector_games or rules.coordinator.worker_count == 0:
        with global_generators_restored(), closing(recipe.open(count)) as batch:
            yield InProcessGroup(batch, count)
        return
    workers = []
    try:
        for games in np.array_split(np.arange(count), min(rules.workers, count)):
            mailbox = Mailbox(rules.spec, range(games[0], games[-1] + 1), len(recipe.stages.names))
            workers.append(Worker(recipe, [mailbox], rules.coordinator.timeout))
        yield WorkerGroup([(worker, 0) for worker in workers])
    finally:
        close_workers(workers)


def _with_varied_starts(recipe: GameRecipe) -> GameRecipe:
    """The recipe with varied starts for the built-in game. Any other game stays as it is."""
    first, *later = (
        game.model_copy(update={NAME: game.built_in.with_varied_starts()}) if game.built_in else game
        for game in recipe.stages.games
    )
    return recipe.model_copy(update={"game": first, "later_games": tuple(later)})


def _lineups(rules: MatchRules, teams: int, seeds: list[int]) -> Iterator[Lineup]:
    for episode in range(rules.episodes):
        seed_number, home = divmod(episode, teams)
        players = {role: _players(role, home, teams) for role in rules.spec.roles}
        yield Lineup(episode, seeds[seed_number if rules.pairs_seeds else episode], players)


def _playing(tick: Tick, lineups: list[Lineup | None]) -> dict[int, Lineup]:
    failed = {ending.game for ending in tick.endings if ending.fault}
    return {game: lineup for game in tick.games.tolist() if (lineup := lineups[game]) and game not in failed}


def actors_of(home: Side, away: Side | None) -> dict[str, Actor]:
    """Both sides' actors, by the names that a match's lineups give them."""
    sides = zip(SIDES, (home, away or {}), strict=True)
    return {f"{name}/{role}": actor for name, side in sides for role, actor in side.items()}


def home_team(lineup: Lineup) -> int:
    """The team that the home side plays, or the first one if it plays all."""
    teams = next(iter(lineup.players.values()))
    return next(team for team, player in enumerate(teams) if player.actor.startswith("home/"))


def home_seats(result: EpisodeResult) -> list[SeatResult]:
    return [seat for seat in result.seats if seat.player.actor.startswith("home/")]


def away_seats(result: EpisodeResult) -> list[SeatResult]:
    return [seat for seat in result.seats if seat.player.actor.startswith("away/")]


def count_different(episodes: list[Episode]) -> int:
    return len({episode.fingerprint for episode in episodes})


def summarize(episodes: list[Episode], *, has_opponent: bool) -> State:
    """The home side's statistics, and a few of its opponent's. Returns are per seat.

    Every episode counts in a mean or a rate, but only the different ones make an interval narrower.
    """
    results = [episode.result for episode in episodes]
    seats = [seat for result in results for seat in home_seats(result)]
    returns = [seat.total_reward for seat in seats] or [0.0]
    different = count_different(episodes)
    summary: State = {
        "episodes": len(episodes),
        "different_episodes": different,
        "cut_episodes": sum(episode.is_cut for episode in episodes),
        "mean_return": statistics.fmean(returns),
        "return_std": statistics.pstdev(returns),
        "mean_length": statistics.fmean([seat.decisions for seat in seats] or [0]),
    }
    if len(roles := sorted({seat.role for seat in seats})) > 1:
        summary["role_returns"] = {
            role: statistics.fmean(seat.total_reward for seat in seats if seat.role == role) for role in roles
        }
    if game := mean_stats([result.stats_of(home_seats(result)) for result in results]):
        summary["game"] = game
    if not has_opponent:
        return summary

    draws = sum(result.winner == DRAW for result in results)
    wins = sum(result.winner == home_team(result.lineup) for result in results)
    summary |= standings.record(wins, draws, len(results) - wins - draws, different)
    their_returns = [seat.total_reward for result in results for seat in away_seats(result)]
    summary["opponents_mean_return"] = statistics.fmean(their_returns or [0.0])
    if game := mean_stats([result.stats_of(away_seats(result)) for result in results]):
        summary["opponents_game"] = game
    return summary


def mean_stats(stats_by_episode: list[dict[str, float]]) -> dict[str, float | None]:
    means = {}
    names = {name for stats in stats_by_episode for name in stats}
    for name in sorted(name for name in names if not name.startswith("microseconds/")):  # timings are no result
        values = [stats[name] for stats in stats_by_episode if name in stats]
        finite = list(filter(math.isfinite, values))
        if len(finite) < len(values):
            warn_of_non_finite(f"game/{name}")
        means[name] = statistics.mean(finite) if finite else None
    return means


def _players(role: str, home: int, teams: int) -> tuple[Player, ...]:
    return tuple(Player(f"{'home' if team == home else 'away'}/{role}") for team in range(teams))
