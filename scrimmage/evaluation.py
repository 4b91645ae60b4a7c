"""Plays saved bots, alone or against each other."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.config_files import combine
from scrimmage.controller.matches import play_match, summarize
from scrimmage.errors import UserError
from scrimmage.loading import load_side
from scrimmage.starting import stored_layer
from scrimmage.state import State

log = logging.getLogger(__name__)


def evaluate(
    bot: str,
    opponent: str | None = None,
    *,
    episodes: int = 100,
    seed: int = 0,
    deterministic: bool = True,
    max_ticks: int = 10_000,
    overrides: Mapping[str, Any] | None = None,
) -> State:
    """Play in the game that `bot` was trained on. Alone, it fills every seat."""
    checkpoint = find_checkpoint(Path(bot), "policy")
    config = combine([stored_layer(checkpoint)], overrides)
    if not config.game.has_source:
        raise UserError(f"{bot} does not record its game. Name it with --set game.factory=my_env.py:build.")
    spec = config.recipe.probe()
    if opponent is not None and spec.teams < 2:
        raise UserError("--vs needs a game with opposing teams. Leave it out, or name the teams with game.team.")
    if opponent is not None and not spec.knows_winner:
        log.warning("The game names no winner, so the team with the higher return wins. game.winner can say better.")
    home = load_side(str(checkpoint.path), spec, deterministic=deterministic)
    away = None if opponent is None else load_side(opponent, spec, deterministic=deterministic)
    shared = config.game.shared_values(checkpoint.manifest.steps)
    results = play_match(
        config.recipe, spec, home, away, episodes=episodes, seed=seed, shared=shared, max_ticks=max_ticks
    )
    return summarize(results, has_opponent=away is not None)
