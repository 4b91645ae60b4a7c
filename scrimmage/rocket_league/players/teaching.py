"""A warm start from a bot that has a view of its own."""

import logging

import numpy as np

from scrimmage.config.run import WarmStartConfig
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.league.players import SavedBot
from scrimmage.learners.foreign_teacher import ForeignTeacher
from scrimmage.policies.snapshots import rebuild
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.actions import MIRRORED, Actions, Table, distances
from scrimmage.rocket_league.players.guests import finder_for
from scrimmage.rocket_league.players.lookouts import Lookouts
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.parts import Parser

log = logging.getLogger(__name__)


def teach_through(
    view: View, pupils_view: View, donor: SavedBot, config: WarmStartConfig, *, can_distill: bool
) -> ForeignTeacher:
    """The donor, as a teacher that the game shows everything through its own view."""
    if not can_distill or config.method == "widen":
        raise UserError(
            f"{config.bot} has another view than this game, so its weights cannot be taken over unless you "
            f"{_how_to_keep_the_weights(view, pupils_view)}. "
            'PPO, A2C and EPO can learn from it, with method = "distill".'
        )
    (snapshot,) = donor.networks.values()
    theirs, ours = (_actions_of(each) for each in (view, pupils_view))
    are_alike = theirs.space == ours.space and view.mirror == pupils_view.mirror
    known = [None if isinstance(actions, Parser) else actions for actions in (theirs, ours)]
    translation = translation_between(known[0], known[1], are_alike=are_alike)
    log.info("The run learns from %s by distillation, as that has a view of its own.", config.bot)
    if donor.checkpoint is not None:
        log.info("To begin with its weights instead, %s.", _how_to_keep_the_weights(view, pupils_view))
    return ForeignTeacher(rebuild(snapshot), translation)


def translation_between(theirs: Actions | None, ours: Actions | None, *, are_alike: bool) -> State:
    """From the teacher's actions to the pupil's. None stands for an RLGym parser, whose meaning is unknown."""
    if not isinstance(theirs, Table) or ours is None:
        if are_alike:
            return {}
        raise UserError(
            "warm_start.bot has other actions than this game, or another mirror. They can be translated only from a "
            "table, and not into an RLGym parser's. Give the game the bot's actions."
        )
    controls = np.stack([theirs.rows, theirs.rows * MIRRORED])
    if isinstance(ours, Table):
        return {"distances": distances(controls, ours.rows)}  # [2, theirs, ours]
    return {"nearest": ours.nearest(controls)}  # [2, theirs, width]


def _how_to_keep_the_weights(old: View, new: View) -> str:
    if old.observation.function == new.observation.function == "foresight" and old.zero_padding < new.zero_padding:
        return 'set warm_start.inputs = "foresight"'
    return "say in warm_start.inputs where its observations are"


def _actions_of(view: View) -> Actions | Parser:
    return Lookouts(view, ArenaState(1, 1), finder_for(view)).viewer.actions
