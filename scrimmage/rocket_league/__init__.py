"""The public names for a user's own Rocket League rewards, observations and starts."""

from scrimmage.games.rocket_league.observations import default_obs
from scrimmage.games.rocket_league.starts import Start
from scrimmage.games.rocket_league.state import ArenaState

__all__ = ["ArenaState", "Start", "default_obs"]
