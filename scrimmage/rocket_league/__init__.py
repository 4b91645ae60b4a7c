"""The public names for a user's own Rocket League rewards, observations and starts, and for playing bots."""

from typing import TYPE_CHECKING, Any

from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.calling import any_array
from scrimmage.rocket_league.parts.observations.car_frame import car_frame
from scrimmage.rocket_league.parts.observations.default import advanced_obs, default_obs
from scrimmage.rocket_league.parts.observations.foresight import foresight
from scrimmage.rocket_league.parts.starts.basic import Start

if TYPE_CHECKING:
    from scrimmage.rocket_league.players.bots import load_bot as load_bot

# `load_bot` is left out, so that `import *` in a game's file loads no torch.
__all__ = ["ArenaState", "Start", "advanced_obs", "any_array", "car_frame", "default_obs", "foresight"]


def __getattr__(name: str) -> Any:
    if name != "load_bot":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from scrimmage.rocket_league.players.bots import load_bot

    return load_bot
