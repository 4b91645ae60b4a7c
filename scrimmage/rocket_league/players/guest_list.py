"""Decides who can play through a game's own view, and who comes as a guest with a view of their own."""

import logging
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.core.notices import say_once, warn_once
from scrimmage.core.spaces import GameSpec, RoleSpec
from scrimmage.core.state import State
from scrimmage.games.factory import GameRecipe
from scrimmage.league.players import Players, SavedBot
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.players.company import Company
from scrimmage.rocket_league.players.likeness import look_and_act_alike
from scrimmage.rocket_league.players.saved_views import HOW_TO_NAME_A_VIEW, stock_env, view_in, view_of
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.players.yardsticks import default_view
from scrimmage.training.matches import SIDES
from scrimmage.training.views import Contest

log = logging.getLogger(__name__)


class Entrant(NamedTuple):
    """What is known of a player's eyes."""

    view: View | None  # None if it has to borrow the game's
    takes_any_padding: bool = False  # as attention over entities does
    takes_any_timing: bool = False  # as a script does

    def to_json(self) -> State:
        return self._asdict() | {"view": self.view and self.view.to_json()}

    @classmethod
    def from_json(cls, data: State) -> "Entrant":
        view = View.from_json(data["view"]) if data["view"] else None
        return cls(view, data["takes_any_padding"], data["takes_any_timing"])


class Contestant(NamedTuple):
    name: str
    saved: SavedBot | None  # what `read_player` gave
    entrant: Entrant


class GuestList:
    """For one game, whose spec without guests is `spec`. Any game but Rocket League has none."""

    def __init__(self, recipe: GameRecipe, spec: GameSpec, steps: int = 0) -> None:
        self._recipe = recipe
        self.spec = spec
        self._steps = steps
        self._role = next(iter(spec.roles.values()))

    @cached_property
    def own_views(self) -> list[View]:
        """The game's, at each of its stages. Empty unless it is Rocket League with one role."""
        if len(self.spec.roles) > 1 or not self.spec.knows_winner:
            return []
        views = [view_in(game, self._steps) for game in self._recipe.stages.games]
        room = {}
        if self._recipe.game.built_in:  # it has room for the teams of all stages
            first = RocketLeagueStages(self._recipe.stages.games).view(0)
            room = {"team_size": first.team_size, "zero_padding": first.zero_padding}
        return [replace(view, spaces=self._role.to_json(), **room) for view in views if view]  # type: ignore[arg-type]

    def entrant(self, player: str, saved: SavedBot | None) -> Entrant:
        """A bot whose view is unknown or out of reach borrows the game's, with a warning, if its spaces fit."""
        if player == "ball_chaser":
            return Entrant(default_view(), takes_any_padding=True, takes_any_timing=True)
        if saved is None or not self.own_views:
            return Entrant(None)
        try:
            view = view_of(saved)
            problem = f"records no view of Rocket League. {HOW_TO_NAME_A_VIEW}"
        except ScrimmageError as error:
            if not self.fits(saved):
                raise
            view = None
            problem = f"has a view that cannot be loaded. {error}"
        if view is None and not self.fits(saved) and len(saved.networks) == 1:
            (network,) = saved.networks.values()
            takes = RoleSpec.from_json(network["role"])
            raise UserError(f"{player} takes {takes}, but this game has {self._role}, and it {problem}")
        if view is None and self.fits(saved):
            warn_once(
                log, f"{player} plays through this game's view, which only its size shows to be right, as it {problem}"
            )
        return Entrant(view, takes_any_padding=any(each["config"].get("attention") for each in saved.networks.values()))

    def fits(self, saved: SavedBot) -> bool:
        """Whether it has a network with the game's own spaces."""
        return any(RoleSpec.from_json(network["role"]).fits(self._role) for network in saved.networks.values())

    def is_a_guest(self, entrant: Entrant) -> bool:
        return entrant.view is not None and not all(self._is_at_home(entrant, own) for own in self.own_views)

    def recipe_with(self, company: Company) -> GameRecipe:
        """The game, with room for them. A stock env has none, so its parts then play in the built-in arenas."""
        recipe = self._recipe
        if company == Company():
            return recipe
        if recipe.game.built_in is None:
            envs = [stock_env(game, self._steps) for game in recipe.stages.games]
            first, *later = (env.as_built_in() for env in envs if env)
            say_once(
                log, f"{recipe.game.factory} is played through the built-in game's bridge, so that views can differ."
            )
            recipe = recipe.model_copy(update={"game": first, "later_games": tuple(later), "role_patterns": {}})
        return company.added_to(recipe)

    def contest(self, home: Contestant | None, away: Contestant | None, *, sample: bool) -> Contest:
        """Seat two players, each through the view that it needs."""
        role = next(iter(self.spec.roles))
        by_actor = {f"{side}/{role}": contestant for side, contestant in zip(SIDES, (home, away), strict=True)}
        guests = {
            actor: each.entrant.view
            for actor, each in by_actor.items()
            if each and each.entrant.view and self.is_a_guest(each.entrant)
        }
        recipe = self.recipe_with(Company(guests))
        spec = recipe.probe() if guests else self.spec
        players = Players(spec, deterministic=not sample)
        sides = [each and players.for_actor(actor).seat(each.name, each.saved) for actor, each in by_actor.items()]
        return Contest(recipe, spec, sides[0], sides[1])

    def _is_at_home(self, entrant: Entrant, own: View) -> bool:
        view = entrant.view
        assert view is not None and view.spaces is not None
        if not entrant.takes_any_timing and _timing(view) != _timing(own):
            return False
        role = RoleSpec.from_json(view.spaces)
        fits = role.fits(self._role) and role.masked <= self._role.masked
        if _meaning(view) == _meaning(own) and (fits or entrant.takes_any_padding):
            return True
        if self._recipe.game.built_in is not None:
            return False  # a guest costs little there, and is sure to be right
        if entrant.takes_any_timing:
            view = default_view(own.zero_padding)
        return (fits or entrant.takes_any_timing) and look_and_act_alike(view, own)


def _timing(view: View) -> tuple[object, ...]:
    return view.tick_skip, view.action_delay, view.hitbox, view.mask_actions


def _meaning(view: View) -> tuple[object, ...]:
    """The same for two views whose parts are the same code with the same arguments, wherever its files are."""
    parts = [(spec.function.rpartition("/")[2], spec.kwargs, view.code.get(spec.function)) for spec in view.parts]
    return parts, view.mirror
