"""The answers to what training asks about views."""

from collections.abc import Callable

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.config.run import RunConfig
from scrimmage.core.spaces import GameSpec
from scrimmage.games.factory import GameRecipe
from scrimmage.league.players import SavedBot, read_player
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.parts.observations.default import columns_with_more_padding
from scrimmage.rocket_league.parts.observations.foresight import columns_with_more_cars
from scrimmage.rocket_league.players.company import Company
from scrimmage.rocket_league.players.guest_list import Contestant, GuestList
from scrimmage.rocket_league.players.run_company import RunCompany
from scrimmage.training.views import Contest, RunViews, Views


class RocketLeagueViews(Views):
    def __init__(self) -> None:
        self.padded_columns = {"default_obs": columns_with_more_padding, "foresight": columns_with_more_cars}

    def of_run(
        self, config: RunConfig, spec: GameSpec, checkpoint: Checkpoint | None, donor: SavedBot | None
    ) -> RunViews:
        return RunCompany(config, spec, checkpoint, donor)

    def contests(self, recipe: GameRecipe, spec: GameSpec, *, sample: bool) -> Callable[[str], Contest]:
        guest_list = GuestList(recipe, spec)

        def against(player: str) -> Contest:
            saved = read_player(player)
            away = Contestant(player, saved, guest_list.entrant(player, saved))
            return guest_list.contest(None, away, sample=sample)

        return against

    def ticks_per_action(self, recipe: GameRecipe, stage: int) -> float:
        tick_skip = RocketLeagueStages(recipe.stages.games).view(stage).tick_skip
        return Company.of(recipe).ticks_per_action(tick_skip)
