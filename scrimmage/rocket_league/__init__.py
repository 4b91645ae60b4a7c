"""The public names for a user's own Rocket League rewards, observations and starts."""

from scrimmage.games.rocket_league.car_frame import car_frame
from scrimmage.games.rocket_league.observations import advanced_obs, default_obs
from scrimmage.games.rocket_league.starts import Start
from scrimmage.games.rocket_league.state import ArenaState

__all__ = ["ArenaState", "Start", "advanced_obs", "car_frame", "default_obs"]
