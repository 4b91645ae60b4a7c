"""Which game each run plays. The report gives each game its own charts, since their numbers do not compare."""

import os
from pathlib import Path

from scrimmage.core.state import State
from scrimmage.league.names import display_names


def game_names(runs: list[tuple[Path, State]]) -> list[str]:
    """A short name for the game of each run folder and config. Runs of one game get the same name."""
    sources = [_source(run, config.get("game", {})) for run, config in runs]
    distinct = list(dict.fromkeys(sources))
    names = dict(zip(distinct, display_names(distinct), strict=True))
    return [names[source] for source in sources]


def _source(run: Path, game: State) -> str:
    if game.get("rocket_league") is not None:
        return "Rocket League"
    reference = str(game.get("factory") or game.get("gymnasium") or "an unknown game")
    file, _, name = reference.rpartition(":")
    if file.endswith(".py"):  # it is stored relative to the run, and two projects may each have a game.py
        return f"{os.path.realpath(run / file)}:{name}"
    return reference
