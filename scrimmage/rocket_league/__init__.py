"""The public names of Rocket League: for a user's own parts, for playing bots, and the game as a vector env."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.calling import any_array
from scrimmage.rocket_league.parts.observations.car_frame import car_frame
from scrimmage.rocket_league.parts.observations.default import advanced_obs, default_obs
from scrimmage.rocket_league.parts.observations.foresight import foresight
from scrimmage.rocket_league.parts.observations.gigalearn import gigalearn_advanced, gigalearn_default
from scrimmage.rocket_league.parts.starts.basic import Start

if TYPE_CHECKING:
    from scrimmage.rocket_league.players.bots import load_bot as load_bot
    from scrimmage.rocket_league.vector.making import make_vec as make_vec

# These load torch, which a worker does not need. So they are imported on first use, and left out of `__all__`.
_NEED_TORCH = {"load_bot": "players.bots", "make_vec": "vector.making"}
__all__ = [
    "ArenaState",
    "Start",
    "advanced_obs",
    "any_array",
    "car_frame",
    "default_obs",
    "foresight",
    "gigalearn_advanced",
    "gigalearn_default",
]


def __getattr__(name: str) -> Any:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_NEED_TORCH[name]}:{name}")
