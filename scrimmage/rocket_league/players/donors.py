"""Decides whether the weights of a warm start's bot would mean the same in the new game."""

from dataclasses import replace

import numpy as np
import tomlkit

from scrimmage.config.run import WarmStartConfig
from scrimmage.core.errors import UserError
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import Array
from scrimmage.games.built_in import TABLE
from scrimmage.league.players import SavedBot
from scrimmage.rocket_league.parts.factory import PartSpec
from scrimmage.rocket_league.parts.observations.default import columns_with_more_padding
from scrimmage.rocket_league.parts.observations.foresight import columns_with_more_cars
from scrimmage.rocket_league.players.comparing import act_alike, compare, definition, part_definition, spaces_of
from scrimmage.rocket_league.players.resolver import ViewResolver
from scrimmage.rocket_league.players.saved_views import has_attention, view_of, with_one_network
from scrimmage.rocket_league.players.view import View
from scrimmage.training.warm_start import old_inputs

PADDED_COLUMNS = {"default_obs": columns_with_more_padding, "foresight": columns_with_more_cars}

# With more cars, the old columns show the same car only part of the time, if the slots are shuffled or not padded.
_SHARE_WITH_MORE_CARS = 0.1


def teachers_view(resolver: ViewResolver, donor: SavedBot, config: WarmStartConfig) -> View | None:
    """The bot's view if it must teach through that, or None if it can read the game's own observations."""
    if donor.checkpoint is None:
        resolver.require_a_named_game(config.bot, donor)
        if config.inputs is not None:
            raise UserError(f"{config.bot} teaches through its own view. Leave warm_start.inputs out.")
        return view_of(donor) if resolver.own_views else None
    if not resolver.own_views:
        if config.inputs is None and config.method != "widen":
            resolver.require_a_named_game(config.bot, donor)
        return None

    own = resolver.own_views[0]
    bot = with_one_network(donor)
    view = view_of(bot)
    if view is None:  # the new game is the user's word on what the bot sees
        (network,) = bot.networks.values()
        if config.inputs == "first":
            _refuse_if_only_padded(RoleSpec.from_json(network["role"]).obs.size, own.role.obs.size)
        return None
    if config.inputs is None:
        fits = view.role.fits(own.role)
        if definition(view) == definition(own) and (fits or has_attention(donor)):
            return None
        if fits and _may_mean_the_same(view, own, np.arange(own.role.obs.size)):
            return None
        if len(donor.networks) == 1:
            return view
        problem = "it has several roles, and another view"
    elif not act_alike(view, own):
        problem = "its actions or its mirror are not this game's"
    elif _may_mean_the_same(view, own, old_inputs(config.inputs, view.role.obs.size, own.role.obs.size)):
        return None
    else:
        problem = "its observations are not where warm_start.inputs says"
    distil = ' Or, to learn from it through its own view, leave warm_start.inputs out, with method = "distill".'
    raise UserError(
        f"The weights of {config.bot} would mean something else here, as {problem}. To begin with them, "
        f"{how_to_keep_the_weights(view, own)}.{distil if len(donor.networks) == 1 else ''}"
    )


def how_to_keep_the_weights(old: View, new: View) -> str:
    """Advice, as part of a sentence: the settings with which the bot's weights would mean the same in the new game."""
    if new.observation == new.actions and not new.actions.is_ready:  # an env, whose parts have no keys
        if act_alike(old, new) and (inputs := _inputs_that_work(old, new)) is not None:
            return _in_words([], inputs)
        return "give the env the bot's observation and actions, with no warm_start.inputs"

    changed = new
    keys = []
    if old.mirror != new.mirror:
        changed = replace(changed, mirror=old.mirror)
        keys.append(f"mirror = {str(old.mirror).lower()}")
    if (old.mask_actions == "gigalearn") != (new.mask_actions == "gigalearn"):  # that mask fits only one table
        changed = replace(changed, mask_actions=old.mask_actions)
        keys.append(f"mask_actions = {tomlkit.item(old.mask_actions).as_string()}")
    if not act_alike(old, changed):
        changed = changed.with_part_of(old, "actions")
        keys.append(f"actions = {_as_toml(old.actions)}")
        if not old.actions.is_ready and old.tick_skip != new.tick_skip:  # a parser may give each tick's controls
            changed = replace(changed, tick_skip=old.tick_skip)
            keys.append(f"tick_skip = {old.tick_skip}")
    if _inputs_that_work(old, changed) is None:
        for name, spec in old.parts.items():
            if name != "actions" and part_definition(old, name) != part_definition(new, name):
                changed = changed.with_part_of(old, name)
                keys.append(f"{name} = {_as_toml(spec)}")
    inputs = _inputs_that_work(old, changed)
    if inputs is None:
        keys += [f"team_slots = {old.team_size}", f"zero_padding = {old.zero_padding}"]
        keys += [f'teams = "{old.team_size}v{old.team_size}"'] if new.usual_team_size > old.team_size else []
    advice = _in_words([f"{TABLE}.{key}" for key in keys], inputs or "")
    has_code = any(".py:" in key for key in keys)
    return f"{advice}. Its files must be as they were: the run has them in code/" if has_code else advice


def _in_words(settings: list[str], inputs: str) -> str:
    if inputs:
        return "set " + " and ".join([*settings, f'warm_start.inputs = "{inputs}"'])
    return f"set {' and '.join(settings)}, with no warm_start.inputs" if settings else "leave warm_start.inputs out"


def _inputs_that_work(old: View, new: View) -> str | None:
    """The first choice of warm_start.inputs that works in play; "" if none is needed, and None if none works."""
    try:
        new = replace(new, spaces=spaces_of(new).to_json())
    except UserError:
        return None
    was, now = old.role.obs.size, new.role.obs.size
    choices = {name: find_columns(was, now) for name, find_columns in PADDED_COLUMNS.items()} if was < now else {}
    if was <= now:
        choices["first" if was < now else ""] = np.arange(was)
    return next((name for name, each in choices.items() if each is not None and _means_the_same(old, new, each)), None)


def _may_mean_the_same(old: View, new: View, inputs: Array | str) -> bool:
    """As `_means_the_same`, but true for a view that adds noise of its own, since a comparison then proves nothing."""
    return _means_the_same(old, new, inputs) or (any(map(_sees_at_random, (old, new))) and act_alike(old, new))


def _sees_at_random(view: View) -> bool:
    found = None if view.observation.is_ready else compare(view, view)
    return found is not None and found.share_seen_alike() < 1


def _means_the_same(old: View, new: View, inputs: Array | str) -> bool:
    """Whether both act alike, and the new view shows the old one's observations in the columns `inputs`.

    If `inputs` names a user's function, that is taken on trust, since it may give a rough copy on purpose.
    """
    if isinstance(inputs, str):
        return True
    found = compare(old, new)
    if found is None:
        return False
    least = _SHARE_WITH_MORE_CARS if new.team_size > old.team_size and not new.observation.is_ready else 1
    return found.act_alike and found.share_seen_alike(inputs) >= least


def _refuse_if_only_padded(was: int, now: int) -> None:
    """Refuse `inputs = "first"` if the sizes say that a ready observation has gained cars. Those do not come last."""
    for name, find_columns in PADDED_COLUMNS.items():
        if was < now and find_columns(was, now) is not None:
            raise UserError(
                f'The bot records no view, and {was} and {now} observations are those of "{name}" with more cars, '
                f'which do not come last. Set warm_start.inputs = "{name}". If they do come last, list the columns.'
            )


def _as_toml(spec: PartSpec) -> str:
    if not spec.kwargs:
        return f'"{spec.function}"'
    table = tomlkit.inline_table()
    table.update(spec._asdict())
    return table.as_string()
