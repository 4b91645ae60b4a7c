"""Plays saved bots: alone, against one opponent, or in a round robin."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from scrimmage.checkpoints.format import Checkpoint, DamagedCheckpointError
from scrimmage.checkpoints.store import CheckpointStore, find_checkpoint
from scrimmage.config.layers import combine
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.league import standings
from scrimmage.league.config import READY_PLAYERS, is_script
from scrimmage.league.players import Players, Side, read_bot
from scrimmage.training.matches import MatchRules, check_opposing_teams, play_match, summarize
from scrimmage.training.starting import stored_layer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    episodes: int = 100  # for each pair
    seed: int = 0
    sample: bool = False
    max_ticks: int = 10_000
    gene: int | None = None  # of the first player
    best: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)


def evaluate(bot: str, opponent: str | None, options: Options) -> State:
    """Alone, the bot fills every seat."""
    rules, (home, *away) = prepare([bot] if opponent is None else [bot, opponent], options)
    return summarize(play_match(rules, home, away[0] if away else None), has_opponent=bool(away))


def round_robin(players: Sequence[str], options: Options) -> State:
    """Every pair plays the same episodes."""
    names = list(dict.fromkeys(players))
    if len(names) < 2:
        raise UserError("A round robin needs two different players. Add one, or use --vs for a mirror match.")
    rules, sides = prepare(names, options)
    table: dict[str, dict[str, State]] = {name: {} for name in names}
    for (first, home), (second, away) in combinations(zip(names, sides, strict=True), 2):
        summary = summarize(play_match(rules, home, away), has_opponent=True)
        table[first][second] = standings.record(summary["wins"], summary["draws"], summary["losses"])
        table[second][first] = standings.record(summary["losses"], summary["draws"], summary["wins"])
    win_rates = {name: fmean(each["win_rate"] for each in row.values()) for name, row in table.items()}
    beats = {
        name: [other for other, each in row.items() if each["intervals"]["win_rate"][0] > 0.5]
        for name, row in table.items()
    }
    return {
        "episodes": options.episodes,
        "ranking": sorted(names, key=lambda name: -win_rates[name]),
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
    return [str(paths[index]) for index in np.unique(np.linspace(0, len(paths) - 1, count).round().astype(int))]


def prepare(names: Sequence[str], options: Options) -> tuple[MatchRules, list[Side]]:
    """The game is that of the first saved bot, with its schedules at that bot's step count."""
    names = [name.lower() if name.lower() in READY_PLAYERS else name for name in names]
    saved = [name for name in names if name not in READY_PLAYERS and not is_script(name)]
    checkpoint = find_checkpoint(Path(saved[0]), "policy") if saved else None
    config = combine([stored_layer(checkpoint)] if checkpoint else [], options.overrides)
    if not config.game.has_source:
        raise UserError("No player records a game. Name one, as in --set game.factory=my_env.py:build.")
    spec = config.recipe.probe()
    if len(names) > 1:
        check_opposing_teams(spec, "A match")
    players, steps = Players(spec, deterministic=not options.sample), checkpoint.manifest.steps if checkpoint else 0
    rules = MatchRules(config.recipe, spec, options.episodes, options.seed, steps, options.max_ticks)
    sides = [players.load(name) for name in names]
    if options.best or options.gene is not None:
        sides[0] = players.networks(read_bot(Path(names[0]), gene=options.gene, best=options.best), names[0])
    return rules, sides
