"""Plays saved bots: alone, against one opponent, or in a round robin."""

import logging
from collections.abc import Sequence
from contextlib import chdir
from itertools import combinations
from pathlib import Path
from statistics import fmean

from scrimmage.checkpoints import trust
from scrimmage.checkpoints.format import Checkpoint, DamagedCheckpointError
from scrimmage.checkpoints.kept_code import kept_files
from scrimmage.checkpoints.named import is_script
from scrimmage.checkpoints.retention import spread_evenly
from scrimmage.checkpoints.store import CheckpointStore, read_whole
from scrimmage.config.layers import Layer, combine
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.games.config import SOURCES
from scrimmage.league import standings
from scrimmage.league.players import Players, Side
from scrimmage.rocket_league.players.resolver import ResolvedPlayer, ViewResolver
from scrimmage.rocket_league.tools.match_players import NamedPlayer, read_players
from scrimmage.training.evaluator import EPISODE_COUNTS
from scrimmage.training.matches import MatchRules, Options, check_opposing_teams, play_match, summarize
from scrimmage.training.saved_config import SavedConfig
from scrimmage.usercode.code import using_code
from scrimmage.usercode.sources import Files

log = logging.getLogger(__name__)


def evaluate(bot: str, opponent: str | None, options: Options) -> State:
    """Play one match, and summarize it from the bot's side. With no opponent, the bot fills every seat."""
    names = [bot] if opponent is None else [bot, opponent]
    rules, home, away = prepare_match(names, options)
    return summarize(play_match(rules, home, away), has_opponent=opponent is not None)


def round_robin(players: Sequence[str], options: Options, past: int | None = None) -> State:
    """Let every pair play the same episodes, and rank the players by their mean win rate.

    With `past`, the first player is a run, and that many of its checkpoints take its place.
    In the result, `table[a][b]` is a's record against b, and `cycles` lists players that beat each other in a ring.
    """
    first, *others = players
    bots: dict[str, NamedPlayer] = {}
    for bot in read_whole(lambda: read_players(history(first, past) if past else [first], others, options)):
        bots.setdefault(bot.name, bot)
    names = list(bots)
    if len(names) < 2:
        raise UserError("A round robin needs two different players. Add one, or use --vs for a mirror match.")
    table = _play_every_pair(list(bots.values()), options)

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
            paths.append(str(path))
        except DamagedCheckpointError as error:
            log.warning("%s It is left out.", error)
    if not paths:
        raise UserError(f"--history needs a run folder with checkpoints, and {run} has none.")
    return spread_evenly(paths, count)


def prepare_match(names: Sequence[str], options: Options) -> tuple[MatchRules, Side, Side | None]:
    """Load one player or two. Returns the rules, the home side, and the away side if there is one."""
    tournament = _Tournament(read_players(names[:1], names[1:], options), options)
    home, *away = tournament.players
    return tournament.pair(home, away[0] if away else None)


def _play_every_pair(bots: list[NamedPlayer], options: Options) -> dict[str, dict[str, State]]:
    tournament = _Tournament(bots, options)
    matches = {
        (home.name, away.name): tournament.pair(home, away) for home, away in combinations(tournament.players, 2)
    }
    table: dict[str, dict[str, State]] = {bot.name: {} for bot in bots}
    for (home, away), match in matches.items():
        summary = summarize(play_match(*match), has_opponent=True)
        counts = {name: summary[name] for name in EPISODE_COUNTS}
        wins, draws, losses = (summary[name] for name in ("wins", "draws", "losses"))
        table[home][away] = standings.record(wins, draws, losses, summary["different_episodes"]) | counts
        table[away][home] = standings.record(losses, draws, wins, summary["different_episodes"]) | counts
    return table


def _is_clear_win(record: State) -> bool:
    """Whether the win rate's whole confidence interval lies above 50%."""
    low: float = record["intervals"]["win_rate"][0]
    return low > 0.5


class _Tournament:
    """Sets up matches between players, in the game of the first bot that records one, at that bot's step count."""

    def __init__(self, bots: list[NamedPlayer], options: Options) -> None:
        self._options = options
        self._config, host = _game_of(bots, options)
        self._steps = host.manifest.steps if host else 0
        self._code = _code_as_trained(self._config, host) if host and not options.current_code else {}
        recipe = self._config.recipe
        recipe = recipe.model_copy(update={"seeks_opponents": recipe.seeks_opponents or len(bots) > 1})
        if not options.in_its_own_simulator:
            recipe = recipe.for_judging()
        with using_code(self._code):
            self._config.code_files("game")  # each file may import from another's folder
            spec = recipe.probe()
            if len(bots) > 1:
                check_opposing_teams(spec, "A match")
            self._resolver = ViewResolver(recipe, spec, self._steps)
            self.players = [self._resolver.resolve(*bot) for bot in bots]

    def pair(self, home: ResolvedPlayer, away: ResolvedPlayer | None) -> tuple[MatchRules, Side, Side | None]:
        """The rules and the two sides."""
        options = self._options
        # A script is loaded apart, from the current code: it may be new in a file that the game has an old version of.
        scripts = [player.name if player and is_script(player.name) else None for player in (home, away)]
        with chdir(options.folder):
            with using_code(self._code):
                recipe, spec, *sides = self._resolver.match(
                    None if scripts[0] else home, None if scripts[1] else away, sample=options.sample
                )
            home_side, away_side = (
                Players(spec).script(script) if script else side for script, side in zip(scripts, sides, strict=True)
            )
        assert home_side is not None
        coordinator = self._config.coordinator
        rules = MatchRules(
            recipe, spec, coordinator, options.episodes, options.seed, self._steps, options.max_ticks, code=self._code
        )
        return rules, home_side, away_side


def _game_of(bots: list[NamedPlayer], options: Options) -> tuple[RunConfig, Checkpoint | None]:
    """The config to play, and the checkpoint that it is from. Built-in players alone get plain Rocket League."""
    for checkpoint in (bot.saved.checkpoint for bot in bots if bot.saved and bot.saved.checkpoint):
        config = SavedConfig.for_playing(checkpoint).with_its_game(options.overrides)
        if config.game.has_source:
            return config, checkpoint
    config = combine([], options.overrides)
    if config.game.has_source:
        return config, None
    if any(bot.name == "ball_chaser" or (bot.saved and bot.saved.view) for bot in bots):
        return combine([Layer({"game": {"rocket_league": {}}}, options.folder, "plain")], options.overrides), None
    raise UserError("No player records a game. Name one, as in --set game.factory=my_env.py:build.")


def _code_as_trained(config: RunConfig, checkpoint: Checkpoint) -> Files:
    """The files that the bot was trained with, if the game is its own env and they have been edited since.

    An env makes its own observations, so only its old version shows the bot what it knows.
    In the built-in game, the bot's view does that.
    """
    if config.game.built_in or not trust.is_trusted(checkpoint):
        return {}
    trained_on = combine([SavedConfig.for_playing(checkpoint).layer]).game
    if any(getattr(trained_on, key) != getattr(config.game, key) for key in SOURCES):
        return {}
    kept = kept_files(checkpoint)
    current = config.code_files("game")
    edited = [str(path) for path, text in current.items() if kept.get(path, text) != text]
    if not edited:
        return {}
    log.info(
        "The game plays as the bot was trained, without your later edits of %s. For those, add --current-code.",
        ", ".join(edited),
    )
    return kept
