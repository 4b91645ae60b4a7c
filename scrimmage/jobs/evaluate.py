"""Plays saved bots: alone, against one opponent, or in a round robin."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from scrimmage.checkpoints.format import Checkpoint, DamagedCheckpointError
from scrimmage.checkpoints.named import READY_PLAYERS
from scrimmage.checkpoints.store import CheckpointStore, read_whole
from scrimmage.config.layers import combine
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.league import standings
from scrimmage.league.players import Players, SavedBot, Side, read_player
from scrimmage.training.matches import MatchRules, check_opposing_teams, play_match, summarize
from scrimmage.training.saved_config import SavedConfig

log = logging.getLogger(__name__)

_Entrant = tuple[str, SavedBot | None]  # a player's name, and what was read of it if it is a saved bot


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


def evaluate(bot: str, opponent: str | None, options: Options) -> State:
    """Play one match, and summarize it from the bot's side. With no opponent, the bot fills every seat."""
    names = [bot] if opponent is None else [bot, opponent]
    rules, home, away = prepare_match(names, options)
    results = play_match(rules, home, away)
    return summarize(results, has_opponent=opponent is not None)


def round_robin(players: Sequence[str], options: Options, past: int | None = None) -> State:
    """Let every pair play the same episodes, and rank the players by their mean win rate.

    With `past`, the first player is a run, and that many of its checkpoints take its place.
    In the result, `table[a][b]` is a's record against b, and `cycles` lists players that beat each other in a ring.
    """
    bots = read_whole(lambda: _read_players([*history(players[0], past), *players[1:]] if past else players, options))
    bots = list(dict(bots).items())  # without repeats, in order
    names = [name for name, _ in bots]
    if len(names) < 2:
        raise UserError("A round robin needs two different players. Add one, or use --vs for a mirror match.")
    table = _play_every_pair(bots, options)

    win_rates = {}
    beats = {}
    for name, records in table.items():
        win_rates[name] = fmean(record["win_rate"] for record in records.values())
        beats[name] = [opponent for opponent, record in records.items() if _is_clear_win(record)]
    return {
        "episodes": options.episodes,
        "ranking": sorted(names, key=lambda name: win_rates[name], reverse=True),
        "win_rates": win_rates,
        "table": table,
        "cycles": standings.cycles(beats),
    }


def history(run: str, count: int) -> list[str]:
    """Up to `count` of a run's kept checkpoints, spread evenly. The newest comes first, so its game is played."""
    paths = []
    for path in reversed(CheckpointStore(Path(run)).paths()):
        try:
            Checkpoint.open(path).verify("policy")
            paths.append(path)
        except DamagedCheckpointError as error:
            log.warning("%s It is left out.", error)
    if not paths:
        raise UserError(f"--history needs a run folder with checkpoints, and {run} has none.")
    indices = np.linspace(0, len(paths) - 1, min(count, len(paths))).round().astype(int)
    return [str(paths[index]) for index in np.unique(indices)]


def prepare_match(names: Sequence[str], options: Options) -> tuple[MatchRules, Side, Side | None]:
    """Load one player or two. Returns the rules, the home side, and the away side if there is one."""
    rules, sides = _seat_players(_read_players(names, options), options)
    away = sides[1] if len(sides) > 1 else None
    return rules, sides[0], away


def _play_every_pair(bots: list[_Entrant], options: Options) -> dict[str, dict[str, State]]:
    rules, sides = _seat_players(bots, options)
    names = [name for name, _ in bots]
    side_of = dict(zip(names, sides, strict=True))
    table: dict[str, dict[str, State]] = {name: {} for name in names}
    for home, away in combinations(names, 2):
        results = play_match(rules, side_of[home], side_of[away])
        summary = summarize(results, has_opponent=True)
        table[home][away] = standings.record(summary["wins"], summary["draws"], summary["losses"])
        table[away][home] = standings.record(summary["losses"], summary["draws"], summary["wins"])
    return table


def _is_clear_win(record: State) -> bool:
    """Whether the win rate's whole confidence interval lies above 50%."""
    low: float = record["intervals"]["win_rate"][0]
    return low > 0.5


def _read_players(names: Sequence[str], options: Options) -> list[_Entrant]:
    """Read all at once, before anything slow, since a run that is training soon prunes its checkpoints."""
    first, *others = [name.lower() if name.lower() in READY_PLAYERS else name for name in names]
    bots = [(first, read_player(first, gene=options.gene, best=options.best))]
    return bots + [(name, read_player(name)) for name in others]


def _seat_players(bots: list[_Entrant], options: Options) -> tuple[MatchRules, list[Side]]:
    """The rules, and a side for each player.

    The game is that of the first saved bot, with its schedules at that bot's step count.
    """
    checkpoint = next((saved.checkpoint for _, saved in bots if saved), None)
    if checkpoint is None:
        config = combine([], options.overrides)
    else:
        config = SavedConfig.of_checkpoint(checkpoint).with_its_game(options.overrides)
    if not config.game.has_source:
        raise UserError("No player records a game. Name one, as in --set game.factory=my_env.py:build.")
    folder = Path.cwd()  # before the game can change it
    recipe = config.recipe.model_copy(update={"seeks_opponents": config.recipe.seeks_opponents or len(bots) > 1})
    spec = recipe.probe()
    if len(bots) > 1:
        check_opposing_teams(spec, "A match")
    steps = checkpoint.manifest.steps if checkpoint else 0
    rules = MatchRules(recipe, spec, config.coordinator, options.episodes, options.seed, steps, options.max_ticks)

    players = Players(spec, deterministic=not options.sample)
    with chdir(folder):
        return rules, [players.seat(name, saved) for name, saved in bots]
