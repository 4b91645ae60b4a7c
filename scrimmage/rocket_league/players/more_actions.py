"""Moves a warm start's bot to a larger table of actions, in which it at first chooses nearly as it did."""

import logging
from dataclasses import replace

import numpy as np

from scrimmage.core.state import Array
from scrimmage.league.players import SavedBot
from scrimmage.rocket_league.parts.actions import Table, TableWithFlips, distances
from scrimmage.rocket_league.physics.columns import CONTROLS
from scrimmage.rocket_league.players.comparing import actions_of
from scrimmage.rocket_league.players.saved_views import view_of
from scrimmage.rocket_league.players.view import View
from scrimmage.training.widening import with_more_actions

log = logging.getLogger(__name__)

_EXPLORATION = 0.05  # the share of an old action's probability that goes to the new actions nearest to it
_FOR_THE_AIR = [CONTROLS.index(name) for name in ("pitch", "roll", "jump")]
_FOR_THE_WHEELS = [CONTROLS.index(name) for name in ("throttle", "handbrake")]


def moved_to_actions_of(game: View, bot: SavedBot, name: str) -> SavedBot:
    """The bot with the game's actions, if those are a larger table that has all of its own. Or else the bot itself."""
    view = view_of(bot) if bot.checkpoint else None
    if view is None:
        return bot
    ((role, network),) = bot.networks.items()
    has_more = sum(game.role.action.choices) > sum(view.role.action.choices)
    keeps_its_masks = not view.role.masked or (view.mask_actions is True and game.mask_actions is True)
    if not (has_more and keeps_its_masks) or network["config"]["module"] or network["config"]["symmetric"]:
        return bot
    old, new = actions_of(view), actions_of(game)
    if not (isinstance(old, Table) and isinstance(new, Table)) or (found := origins(old, new)) is None:
        return bot

    log.info("%s moves from its %d actions to this game's %d.", name, len(old.rows), len(new.rows))
    if isinstance(old, TableWithFlips) and not isinstance(new, TableWithFlips):
        log.warning(
            "One action of %s was a whole flip. Here a flip takes three, so it plays worse until it has learned that. "
            "To keep whole flips, add flips = true to the kwargs of lookup or table.",
            name,
        )
    # An RLGym parser may give each tick's controls, so the timing comes along.
    view = replace(view.with_part_of(game, "actions"), tick_skip=game.tick_skip)
    return bot._replace(networks={role: with_more_actions(network, game.role.action, *found)}, view=view.to_json())


def origins(old: Table, new: Table) -> tuple[Array, Array] | None:
    """For each new action: the old one that it stems from, and the share of that one's probability that it gets.

    None if the new table lacks an old action.
    """
    distance = distances(new.rows, old.rows)  # [new, old]
    is_same = distances(_essentials(new.rows), _essentials(old.rows)) == 0
    heirs = np.where(is_same, distance, np.inf).argmin(axis=0)  # the new action that stands for each old one
    if not is_same.any(axis=0).all() or len(set(heirs.tolist())) < len(heirs):
        return None

    # A masked action's logit has never been trained. So the origin must be allowed wherever the new action is.
    is_unsafe = (new.masks_by_situation[..., None] & ~old.masks_by_situation[..., None, :]).any(axis=(0, 1, 2))
    origin = np.lexsort((distance, is_unsafe))[:, 0]
    origin[heirs] = np.arange(len(heirs))

    others = np.bincount(origin) - 1  # how many new actions share an old one with its heir
    share = _EXPLORATION / np.maximum(others[origin], 1)
    share[heirs] = np.where(others > 0, 1 - _EXPLORATION, 1)
    return origin, share


def _essentials(rows: Array) -> Array:
    """The rows with no throttle or handbrake in the air, where tables differ in those, and they matter little."""
    rows = rows.copy()
    rows[np.ix_(rows[:, _FOR_THE_AIR].any(axis=1), _FOR_THE_WHEELS)] = 0
    return rows
