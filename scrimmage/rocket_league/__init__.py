"""The public names for a user's own Rocket League rewards, observations and starts, and for playing bots."""

from typing import TYPE_CHECKING, Any

from scrimmage.games.rocket_league.car_frame import car_frame
from scrimmage.games.rocket_league.foresight import foresight
from scrimmage.games.rocket_league.observations import advanced_obs, default_obs
from scrimmage.games.rocket_league.starts import Start
from scrimmage.games.rocket_league.state import ArenaState

if TYPE_CHECKING:
    from scrimmage.rocket_league.bots import load_bot as load_bot

# `load_bot` is left out, so that `import *` in a game's file loads no torch.
__all__ = ["ArenaState", "Start", "advanced_obs", "car_frame", "default_obs", "foresight"]


def __getattr__(name: str) -> Any:
    if name != "load_bot":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from scrimmage.rocket_league.bots import load_bot

    return load_bot
