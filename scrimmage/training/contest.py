"""Seats two players in one game, each through the view that it needs."""

from typing import NamedTuple

from scrimmage.core.spaces import GameSpec
from scrimmage.games.factory import GameRecipe
from scrimmage.league.players import Players, SavedBot, Side
from scrimmage.rocket_league.players.company import Company
from scrimmage.training.guest_list import Entrant, GuestList
from scrimmage.training.matches import SIDES


class Contestant(NamedTuple):
    name: str
    saved: SavedBot | None  # what `read_player` gave
    entrant: Entrant


class Contest(NamedTuple):
    """The game with room for both, and the actors of each side that has a contestant."""

    recipe: GameRecipe
    spec: GameSpec
    home: Side | None
    away: Side | None

    @classmethod
    def of(cls, guest_list: GuestList, home: Contestant | None, away: Contestant | None, *, sample: bool) -> "Contest":
        role = next(iter(guest_list.spec.roles))
        by_actor = {f"{side}/{role}": contestant for side, contestant in zip(SIDES, (home, away), strict=True)}
        guests = {
            actor: each.entrant.view
            for actor, each in by_actor.items()
            if each and each.entrant.view and guest_list.is_a_guest(each.entrant)
        }
        recipe = guest_list.recipe_with(Company(guests))
        spec = recipe.probe() if guests else guest_list.spec
        players = Players(spec, deterministic=not sample)
        sides = [each and players.for_actor(actor).seat(each.name, each.saved) for actor, each in by_actor.items()]
        return cls(recipe, spec, sides[0], sides[1])
