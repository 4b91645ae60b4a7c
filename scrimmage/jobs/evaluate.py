"""Plays saved bots: alone, against one opponent, or in a round robin."""

import logging
from collections.abc import Sequence
from contextlib import chdir
from itertools import combinations
from pathlib import Path
from statistics import fmean

import numpy as np

from scrimmage.checkpoints.format import Checkpoint, DamagedCheckpointError
from scrimmage.checkpoints.named import READY_PLAYERS
from scrimmage.checkpoints.store import CheckpointStore, read_whole
from scrimmage.config.layers import Layer, combine
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.games.config import SOURCES
from scrimmage.league import standings
from scrimmage.league.players import SavedBot, Side, read_player
from scrimmage.rocket_league.players.resolver import ResolvedPlayer, ViewResolver
from scrimmage.rocket_league.players.saved_views import keys_of_a_view
from scrimmage.training.matches import MatchRules, Options, check_opposing_teams, play_match, summarize
from scrimmage.training.saved_config import SavedConfig

log = logging.getLogger(__name__)

_NamedBot = tuple[str, SavedBot | None]  # a player's name, and what was read of it if it is a saved bot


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
    tournament = _Tournament(_read_players(names, options), options)
    home, *away = tournament.players
    return tournament.pair(home, away[0] if away else None)


def _play_every_pair(bots: list[_NamedBot], options: Options) -> dict[str, dict[str, State]]:
    tournament = _Tournament(bots, options)
    matches = {
        (home.name, away.name): tournament.pair(home, away) for home, away in combinations(tournament.players, 2)
    }
    table: dict[str, dict[str, State]] = {name: {} for name, _ in bots}
    for (home, away), match in matches.items():
        summary = summarize(play_match(*match), has_opponent=True)
        table[home][away] = standings.record(summary["wins"], summary["draws"], summary["losses"])
        table[away][home] = standings.record(summary["losses"], summary["draws"], summary["wins"])
    return table


def _is_clear_win(record: State) -> bool:
    """Whether the win rate's whole confidence interval lies above 50%."""
    low: float = record["intervals"]["win_rate"][0]
    return low > 0.5


def _read_players(names: Sequence[str], options: Options) -> list[_NamedBot]:
    """Read all at once, before anything slow, since a run that is training soon prunes its checkpoints."""
    first, *others = [name.lower() if name.lower() in READY_PLAYERS else name for name in names]
    bots = [(first, read_player(first, gene=options.gene, best=options.best))]
    return bots + [(name, read_player(name)) for name in others]


class _Tournament:
    """Sets up matches between players, in the first saved bot's game, with schedules at that bot's step count."""

    def __init__(self, bots: list[_NamedBot], options: Options) -> None:
        self._options = options
        checkpoint = next((saved.checkpoint for _, saved in bots if saved and saved.checkpoint), None)
        self._host = checkpoint
        if checkpoint is not None:
            self._config = SavedConfig.for_playing(checkpoint).with_its_game(options.overrides)
        else:
            self._config = combine([], options.overrides)
        if not self._config.game.has_source and (source := self._other_game(bots)):
            self._config = source
        config = self._config
        if not config.game.has_source:
            raise UserError("No player records a game. Name one, as in --set game.factory=my_env.py:build.")
        recipe = config.recipe.model_copy(update={"seeks_opponents": config.recipe.seeks_opponents or len(bots) > 1})
        if not options.in_its_own_simulator:
            recipe = recipe.for_judging()
        spec = recipe.probe()
        if len(bots) > 1:
            check_opposing_teams(spec, "A match")
        self._steps = checkpoint.manifest.steps if checkpoint else 0
        self._resolver = ViewResolver(recipe, spec, self._steps)
        self.players = [self._resolve(name, saved) for name, saved in bots]

    def pair(self, home: ResolvedPlayer, away: ResolvedPlayer | None) -> tuple[MatchRules, Side, Side | None]:
        """The rules and the two sides."""
        options = self._options
        with chdir(options.folder):
            recipe, spec, home_side, away_side = self._resolver.match(home, away, sample=options.sample)
        assert home_side is not None
        coordinator = self._config.coordinator
        rules = MatchRules(recipe, spec, coordinator, options.episodes, options.seed, self._steps, options.max_ticks)
        return rules, home_side, away_side

    def _other_game(self, bots: list[_NamedBot]) -> RunConfig | None:
        """The config of a later bot that records a game; or plain Rocket League, if a built-in player takes part."""
        for _, saved in bots:
            if saved and saved.checkpoint and any(saved.checkpoint.config["game"].get(key) for key in SOURCES):
                return SavedConfig.of_checkpoint(saved.checkpoint).with_its_game(self._options.overrides)
        if any(name == "ball_chaser" or (saved and saved.view) for name, saved in bots):
            plain = Layer({"game": {"rocket_league": {}}}, self._options.folder, "plain")
            return combine([plain], self._options.overrides)
        return None

    def _resolve(self, name: str, saved: SavedBot | None) -> ResolvedPlayer:
        keys = list(keys_of_a_view(self._options.overrides))
        if saved and saved.checkpoint is not self._host:  # the factory's arguments say nothing of another bot's view
            keys = [key for key in keys if not key.startswith("game.kwargs")]
        is_told = bool(keys) or not self._options.has_guests
        if is_told and saved and saved.checkpoint and self._resolver.fits(saved):
            return ResolvedPlayer(name, saved)
        return self._resolver.resolve(name, saved)
