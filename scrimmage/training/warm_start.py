"""Starts a new run from another bot: with its weights where they fit, and else with it as a teacher."""

import logging

import numpy as np

from scrimmage.config.run import RunConfig, WarmStartConfig
from scrimmage.core.errors import UserError
from scrimmage.core.state import Array
from scrimmage.league.players import SavedBot
from scrimmage.learners.factory import learner_class
from scrimmage.learners.gradient import GradientLearner
from scrimmage.learners.teacher import Teacher
from scrimmage.policies.network import Network
from scrimmage.policies.snapshots import rebuild, with_slots_of
from scrimmage.training import widening
from scrimmage.training.views import RunViews, built_in_views

log = logging.getLogger(__name__)


def warm_start(config: RunConfig, views: RunViews, networks: dict[str, Network]) -> dict[str, Teacher]:
    """Give the networks the weights of `warm_start.bot`. Returns a teacher for each role that could not take them."""
    if config.warm_start is None or views.donor is None:
        return {}
    teachers = {}
    for role, network in networks.items():
        can_distill = issubclass(learner_class(config.learner_of(role)), GradientLearner)
        teacher = views.teacher(can_distill=can_distill)
        if teacher is None:
            old = _network_for(config.warm_start, views.donor, network, role)
            teacher = _take_weights(config.warm_start, old, network, role, can_distill=can_distill)
        if teacher is not None:
            teachers[role] = teacher
    return teachers


def _take_weights(
    config: WarmStartConfig, old: Network, new: Network, role: str, *, can_distill: bool
) -> Teacher | None:
    """Copy the weights of `old` into `new`. If they do not fit, return `old` as a teacher."""
    inputs = old_inputs(config.inputs, old.role.obs.size, new.role.obs.size)
    if isinstance(inputs, str):
        reason = "warm_start.inputs is a function"
    elif config.method == "distill":
        reason = 'warm_start.method = "distill"'
    elif obstacle := widening.obstacle(old, new, inputs):
        reason = obstacle
    else:
        keeps_critic = widening.widen(old, new, inputs)
        needs_a_critic = can_distill and not keeps_critic
        new.critic_since = new.version if needs_a_critic else None
        waiting = " Its critic is new, so the actor stays as it is for the first learner.critic_warmup updates."
        note = waiting if needs_a_critic else ""
        if new.config.symmetric and not old.config.symmetric:
            note += " Its choices are now averaged with their mirror images."
        log.info("The role %s begins with the weights of %s.%s", role, config.bot, note)
        return None
    if config.method == "widen" or not can_distill or type(old.head) is not type(new.head):
        fix = "Leave [policy] as that bot has it, or make its layers wider"
        raise UserError(
            f"The weights of {config.bot} cannot be taken over, as {reason}. {fix}. "
            'PPO, A2C and EPO can also learn from it, with method = "distill" and the same policy.continuous.'
        )
    log.info("The role %s learns from %s by distillation, as %s.", role, config.bot, reason)
    return Teacher(old, inputs if isinstance(inputs, str) else inputs.tolist(), new.role.obs.size)


def _network_for(config: WarmStartConfig, bot: SavedBot, new: Network, role: str) -> Network:
    """The one of the bot's networks that suits the role best."""
    networks = {}
    for name, snapshot in bot.networks.items():
        networks[name] = rebuild(with_slots_of(new.role, snapshot) if config.inputs is None else snapshot)
    fitting = {name: each for name, each in networks.items() if each.role.action == new.role.action}
    if not fitting:
        has = " or ".join(str(each.role.action) for each in networks.values())
        raise UserError(
            f"warm_start.bot has {has}, but this game has {new.role.action}. Choose a bot with these actions."
        )
    if role in fitting:
        return fitting[role]
    with_same_observations = [each for each in fitting.values() if each.role.fits(new.role)]
    return (with_same_observations or list(fitting.values()))[0]


def old_inputs(given: list[int] | str | None, was: int, now: int) -> Array | str:
    """The new place of each of the old bot's `was` observations, or the name of a function that makes them."""
    padded = built_in_views().padded_columns
    if given is None and was != now:
        raise UserError(
            f"warm_start.bot takes {was} observations, and this game has {now}. Say where its own are, with "
            'warm_start.inputs = "first", "default_obs", "foresight", a list of columns, or "file.py:name".'
        )
    if isinstance(given, str) and given in padded:
        if (columns := padded[given](was, now)) is None:
            name = "DefaultObs" if given == "default_obs" else given
            raise UserError(
                f'warm_start.inputs = "{given}", but {was} and {now} observations are not {name} with a '
                "rising zero_padding. List the columns."
            )
        return columns
    if isinstance(given, str) and given != "first":
        return given
    columns = np.array(given, np.int64) if isinstance(given, list) else np.arange(was)
    if len(columns) != was or len(set(columns.tolist())) != was or not 0 <= columns.min() <= columns.max() < now:
        raise UserError(
            f"warm_start.inputs must give a different column, from 0 to {now - 1}, for each of the bot's {was} "
            "observations. If some are gone, give a function that makes them."
        )
    return columns
