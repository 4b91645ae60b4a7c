"""The built-in game at each of a run's stages."""

from dataclasses import replace

from scrimmage.games.config import GameConfig
from scrimmage.games.stages import GameStages
from scrimmage.rocket_league.game.config import RocketLeagueConfig, largest_team_of
from scrimmage.rocket_league.players.view import View


def table_of(game: GameConfig) -> RocketLeagueConfig | None:
    """The game's [game.rocket_league], or None for any other game."""
    return game.built_in if isinstance(game.built_in, RocketLeagueConfig) else None


class RocketLeagueStages(GameStages):
    @property
    def rocket_leagues(self) -> list[RocketLeagueConfig]:
        """Each stage's table."""
        return [table for game in self.games if (table := table_of(game))]

    def view(self, stage: int) -> View:
        """This stage's view. It has room for the largest team of any stage."""
        view = self.rocket_leagues[stage].view(largest_team_of(self.rocket_leagues))
        return replace(view, masks=self.games[stage].masks)
