"""Decides for each player whether it can use the game's own view, or must be a guest with its own."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from scrimmage.core.errors import UserError
from scrimmage.core.notices import say_once
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State
from scrimmage.games.factory import GameRecipe
from scrimmage.league.players import Players, SavedBot, read_player
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.players.comparing import are_equivalent, definition
from scrimmage.rocket_league.players.guests import ExtraViews
from scrimmage.rocket_league.players.hosting import CannotHostError, as_built_in
from scrimmage.rocket_league.players.saved_views import (
    WHAT_HAS_A_VIEW,
    MisfitError,
    has_attention,
    records_no_game,
    required_view,
    view_in,
    view_of,
    with_one_network,
)
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.players.yardsticks import default_view
from scrimmage.training.matches import SIDES
from scrimmage.training.views import MatchSetup

log = logging.getLogger(__name__)


class ResolvedPlayer(NamedTuple):
    """A player, with its observation and action settings."""

    name: str
    saved: SavedBot | None  # from `read_player`
    view: View | None = None  # None: it uses the game's own
    takes_any_padding: bool = False  # true for a policy with attention over entities
    takes_any_timing: bool = False  # true for a script

    def to_json(self) -> State:
        """The settings alone. The league saves the name and the weights."""
        view = self.view and self.view.to_json()
        return {"view": view, "takes_any_padding": self.takes_any_padding, "takes_any_timing": self.takes_any_timing}

    @classmethod
    def from_json(cls, name: str, data: State) -> "ResolvedPlayer":
        view = View.from_json(data["view"]) if data["view"] else None
        return cls(name, None, view, data["takes_any_padding"], data["takes_any_timing"])


class ViewResolver:
    """Finds the views that players need in one game. `spec` is the game's, without guests."""

    def __init__(self, recipe: GameRecipe, spec: GameSpec, steps: int = 0) -> None:
        self._recipe = recipe
        self._spec = spec
        self._steps = steps
        self._role = next(iter(spec.roles.values()))

    @property
    def is_rocket_league(self) -> bool:
        """Whether it is the built-in game or an env of it, which alone know their winner and have lone teams."""
        return self._recipe.game.built_in is not None or (self._spec.knows_winner and self._spec.has_lone_teams)

    @cached_property
    def own_views(self) -> list[View]:
        """The game's view in each of its stages. Empty unless the config names Rocket League, with one view."""
        has_one_view = all(role.fits(self._role) for role in self._spec.roles.values())
        if not has_one_view or not self._spec.knows_winner or self._recipe.pickled_factory:
            return []
        views = [view_in(game, self._steps) for game in self._recipe.stages.games]
        sizes = {}
        if self._recipe.game.built_in:  # it has slots for the largest teams of any stage
            first = RocketLeagueStages(self._recipe.stages.games).view(0)
            sizes = {"team_size": first.team_size, "zero_padding": first.zero_padding}
        known = [replace(view, spaces=self._role.to_json(), **sizes) for view in views if view]  # type: ignore[arg-type]
        return known if len(known) == len(views) else []

    def resolve(self, name: str, saved: SavedBot | None, overrides: Mapping[str, Any] | None = None) -> ResolvedPlayer:
        """Find a player's view, which the user's `overrides` change. One that would play on a guess is refused."""
        if name == "ball_chaser":
            if self.is_rocket_league and not (self.own_views or self._recipe.pickled_factory):
                raise self._unknown_game_error(name)
            return ResolvedPlayer(name, saved, default_view(), takes_any_padding=True, takes_any_timing=True)
        self.require_a_named_game(name, saved)
        if saved is None or not (self.own_views or self.is_rocket_league):
            return ResolvedPlayer(name, saved)
        bot = with_one_network(saved)
        if not self.own_views:
            if not self._recipe.pickled_factory and view_of(bot, overrides) is not None:
                raise self._unknown_game_error(name)
            if not overrides and bot.checkpoint and bot.checkpoint.manifest.reason == "import" and records_no_game(bot):
                required_view(name, bot)
            return ResolvedPlayer(name, saved)  # neither has a view, so the spaces decide, as in any other game

        try:
            view = required_view(name, bot, overrides)
        except MisfitError:
            if not overrides or records_no_game(bot):
                raise
            say_once(log, f"{name} keeps its own view, as the one from --set has other spaces.")
            view = required_view(name, bot)
        player = ResolvedPlayer(name, saved, view, takes_any_padding=has_attention(saved))
        if len(saved.networks) > 1 and self.guest_view(player):
            raise UserError(f"{name} has several roles, so it can play only in a game with its own view. Leave it out.")
        return player

    def require_a_named_game(self, name: str, saved: SavedBot | None) -> None:
        """Refuse a player with a view if the game is a script's `partial`, which no config can name."""
        if self._recipe.pickled_factory and saved is not None and view_of(saved) is not None:
            raise UserError(
                f"{name} has its own observations and actions. To meet it, build_env must be a function "
                "with no arguments at the top level of a file, and not a partial."
            )

    def guest_view(self, player: ResolvedPlayer) -> View | None:
        """The player's view if it must be a guest, or None if it can use the game's in every stage."""
        if player.view is None or all(self._can_use(player, own) for own in self.own_views):
            return None
        return player.view

    def recipe_with(self, views: ExtraViews, who: str, way_out: str) -> GameRecipe:
        """The game with these views added. If an env cannot run them, the error names `who` has them, and the fix."""
        recipe = self._recipe
        if views == ExtraViews():
            return recipe
        if recipe.game.built_in is None:
            try:
                recipe = as_built_in(recipe, self._spec, self.own_views)
            except CannotHostError as error:
                raise UserError(
                    f"{self._recipe.game.factory} has another view than {who}. They could meet only in the built-in "
                    f"game, which would not play this env as it is: {error}. {way_out}"
                ) from None
            name = self._recipe.game.factory
            say_once(log, f"{name} is played through the built-in game's bridge, so that views can differ.")
        return views.added_to(recipe)

    def match(self, home: ResolvedPlayer | None, away: ResolvedPlayer | None, *, sample: bool) -> MatchSetup:
        """The game and the actors for a match in which each player has the view that it needs."""
        role = next(iter(self._spec.roles))
        by_actor = {f"{side}/{role}": player for side, player in zip(SIDES, (home, away), strict=True)}
        guests = {actor: view for actor, player in by_actor.items() if player and (view := self.guest_view(player))}
        who = " and ".join(player.name for actor, player in by_actor.items() if player and actor in guests)
        way_out = "Choose a player with this env's view, or let them play the standard game with `eval --matches`."
        recipe = self.recipe_with(ExtraViews(guests), who, way_out)
        spec = recipe.probe() if guests else self._spec
        players = Players(spec, deterministic=not sample)
        sides = [each and players.for_actor(actor).seat(each.name, each.saved) for actor, each in by_actor.items()]
        return MatchSetup(recipe, spec, sides[0], sides[1])

    def against(self, opponent: str, *, sample: bool) -> MatchSetup:
        """A match of the live policy, which uses the game's own view, against this player."""
        return self.match(None, self.resolve(opponent, read_player(opponent)), sample=sample)

    def _unknown_game_error(self, name: str) -> UserError:
        return UserError(
            f"{name} needs its own view, and {self._recipe.game.factory} has none to compare it with. "
            f"{WHAT_HAS_A_VIEW} Make the env so, or choose a player that has trained in it."
        )

    def _can_use(self, player: ResolvedPlayer, own: View) -> bool:
        view = player.view
        assert view is not None
        if not player.takes_any_timing and _timing(view) != _timing(own):
            return False
        fits = view.role.fits(self._role) and view.role.masked <= self._role.masked
        if definition(view) == definition(own) and (fits or player.takes_any_padding):
            return True
        if self._recipe.game.built_in is not None:
            return False  # a guest costs little there, and is always correct
        if player.takes_any_timing:
            view = default_view(own.zero_padding)
        return (fits or player.takes_any_timing) and are_equivalent(view, own)


def _timing(view: View) -> tuple[object, ...]:
    return view.tick_skip, view.action_delay, view.hitbox, view.mask_actions, view.scripted_kickoff
