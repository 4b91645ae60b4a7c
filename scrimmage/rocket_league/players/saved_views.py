"""A saved bot's view, from the config and the code that its checkpoint was saved with."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from scrimmage.checkpoints import trust
from scrimmage.checkpoints.kept_code import kept_files
from scrimmage.checkpoints.named import code_in_config
from scrimmage.config.layers import combine
from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ObsSpace, RoleSpec
from scrimmage.core.state import State
from scrimmage.games.built_in import TABLE
from scrimmage.games.config import GameConfig
from scrimmage.games.factory import GameRecipe, blamed_on_the_game
from scrimmage.league.players import SavedBot
from scrimmage.policies.snapshots import with_slots_of
from scrimmage.rocket_league.game.stages import table_of
from scrimmage.rocket_league.players.comparing import spaces_of
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.stock_envs import new_env, view_of_env
from scrimmage.training.saved_config import SavedConfig, without_stages
from scrimmage.usercode.code import using_code
from scrimmage.usercode.references import files_needed, resolve, text_of

_OF_THE_BUILT_IN_GAME = (
    *("observation", "actions", "shared_info", "mirror", "mask_actions", "zero_padding"),
    *("tick_skip", "action_delay", "hitboxes"),
)
_VIEW_KEYS = ("game.factory", "game.kwargs", "game.gymnasium", *(f"{TABLE}.{key}" for key in _OF_THE_BUILT_IN_GAME))

HOW_TO_NAME_A_VIEW = (
    "If it is a bot of that game, name its view with --set game.factory=my_env.py:build, or with "
    "--set game.rocket_league.observation=... and the like; on `scrimmage import` or `resume`, or in an import's "
    "config.toml, that holds for good."
)
WHAT_HAS_A_VIEW = (
    "An env has a view if its obs_builder and action_parser are attributes, no wrapper changes what they give and "
    "take, its masks are in shared_info or the observation, and all actions last equally long."
)
FOR_OTHER_GAMES = (
    "For another game, `scrimmage eval A --vs B` has each player's statistics, `scrimmage watch --render` drives the "
    "game's own renderer, and `scrimmage report` has the charts."
)


class MisfitError(UserError):
    """The view that the user has named has other spaces than the bot."""


def keys_of_a_view(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the user's --set keys that say what a player sees or does."""
    return {key: value for key, value in overrides.items() if any(_overlap(key, each) for each in _VIEW_KEYS)}


def records_no_game(bot: SavedBot) -> bool:
    """True for an import whose view has not been named."""
    return bot.checkpoint is not None and not combine([SavedConfig.for_playing(bot.checkpoint).layer]).game.has_source


def has_attention(bot: SavedBot) -> bool:
    return any(network["config"].get("attention") for network in bot.networks.values())


def with_one_network(bot: SavedBot) -> SavedBot:
    """The bot with only its first role, since `view_of` finds no view for a bot with several."""
    role = next(iter(bot.networks))
    return bot._replace(networks={role: bot.networks[role]})


def saved_game(saved: SavedConfig, overrides: Mapping[str, Any] | None = None) -> GameConfig:
    """The game at the stage that its run had reached, with the user's keys on top. None of its code is admitted."""
    return without_stages(combine([saved.layer], overrides), saved.checkpoint, overrides or {}).game


def view_of(bot: SavedBot, overrides: Mapping[str, Any] | None = None) -> View | None:
    """The bot's view, changed by those `overrides` that are keys of a view. None if its game is unknown or has none."""
    if bot.view:
        return View.from_json(bot.view)
    if bot.checkpoint is None or len(bot.networks) > 1:
        return None
    checkpoint = bot.checkpoint
    saved = SavedConfig.for_playing(checkpoint)
    overrides = keys_of_a_view(overrides or {})
    game = saved_game(saved, overrides)
    as_saved = saved_game(saved) if overrides else game

    its_own = dict(_references(as_saved).items() & _references(game).items())
    saved.require_trust(its_own)
    users_code = {name: text_of(name) for name in _references(game).values() if name not in its_own.values()}
    uses_kept_code = bool(its_own) and trust.is_trusted(checkpoint)
    with using_code(kept_files(checkpoint) if uses_kept_code else {}):
        if uses_kept_code:
            files_needed(code_in_config(checkpoint.config).values())  # a part may import from another file's folder
        view = view_in(game, checkpoint.manifest.steps)
    if view is None:
        return None
    view = replace(view, code=view.code | {name: text for name, text in users_code.items() if text})
    (network,) = bot.networks.values()
    has_trained_with_it = game == as_saved and checkpoint.manifest.reason != "import"
    return replace(view, spaces=network["role"] if has_trained_with_it else _spaces_for(network, view, game))


def view_in(game: GameConfig, steps: int) -> View | None:
    """A game's own view, with the live code's text. None unless the game is Rocket League, and has one."""
    view = None
    if table := table_of(game):
        shared = {name: value for name, value in game.shared_values(steps).items() if name in ("steps", *game.shared)}
        view = replace(table.view(table.largest_team), columns={}, shared=shared)
    elif game.factory is not None:
        with blamed_on_the_game(), new_env(game, resolve(game.factory, "game.factory")) as (env, _):
            view = view_of_env(env, game, steps)
    if view is None:
        return None
    code = {part.function: text_of(part.function) for part in view.parts.values()}
    return replace(view, code={reference: text for reference, text in code.items() if text})


def required_view(name: str, bot: SavedBot, overrides: Mapping[str, Any] | None = None) -> View:
    """As `view_of`, but a bot whose view is not known is refused."""
    view = view_of(bot, overrides)
    if view is None:
        has_an_env = bot.checkpoint is not None and bot.checkpoint.config["game"].get("factory")
        raise UserError(
            f"{Path(name)} records no view of Rocket League, so what it sees is unknown. {HOW_TO_NAME_A_VIEW}"
            + (f" {WHAT_HAS_A_VIEW}" if has_an_env else "")
            + ("" if records_no_game(bot) else f" {FOR_OTHER_GAMES}")
        )
    return view


def _spaces_for(network: State, view: View, game: GameConfig) -> State:
    """The network's spaces, with the masks of a view that the user has named."""
    if game.factory is None:
        given = spaces_of(view)
    else:  # its parts may work only inside it
        env = game.model_copy(update={"team": None, "winner": None})
        given = next(iter(GameRecipe(game=env, role_patterns={}).probe().roles.values()))
    takes = RoleSpec.from_json(with_slots_of(given, network)["role"])
    if (takes.obs.size, takes.action) != (given.obs.size, given.action):
        raise MisfitError(f"The bot takes {takes}, but the view that is named for it has {given}. Name its own.")
    return replace(takes, masked=given.masked).to_json()


def with_room_for(team_size: int, view: View, bot: SavedBot) -> tuple[View, SavedBot]:
    """The view and the bot with slots for such teams, if it attends to the ready `entities`. Else both as they are."""
    if view.observation.function != "entities" or view.zero_padding >= team_size:
        return view, bot
    ((name, network),) = bot.networks.items()
    if not network["config"].get("attention") or network["config"].get("symmetric"):
        return view, bot
    role = RoleSpec.from_json(network["role"])
    own, cars = role.obs.parts
    larger = replace(role, obs=ObsSpace((own, replace(cars, shape=(2 * team_size - 1, cars.shape[1])))))
    network = with_slots_of(larger, network)
    if network["role"] != larger.to_json():
        return view, bot
    view = replace(view, team_size=team_size, zero_padding=team_size, spaces=network["role"])
    return view, bot._replace(networks={name: network})


def _references(game: GameConfig) -> dict[str, str]:
    """The code that the game's view names, by config key."""
    table = table_of(game)
    if table is None:
        return {"game.factory": game.factory} if game.factory else {}
    return {f"{TABLE}.{key}": spec.function for key, spec in table.view(1).parts.items() if not spec.is_ready}


def _overlap(key: str, other: str) -> bool:
    return f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.")
