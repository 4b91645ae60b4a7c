"""The simulators by the names that configs use."""

from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

from scrimmage.core.state import Array
from scrimmage.rocket_league.physics import rocketsim_simulator
from scrimmage.rocket_league.physics.simulator import Simulator

SimulatorName = Literal["warp", "rocketsim"]


class Backend(NamedTuple):
    simulator: Callable[..., Simulator]  # from the number of arenas and a team's size. Warp's also takes a device
    predict_ball: Callable[[Array, Array, Array], Array]


@cache
def load_backend(name: SimulatorName) -> Backend:
    """Warp is imported only here, so that matches and exported bots do without it."""
    if name == "rocketsim":
        return Backend(rocketsim_simulator.RocketSimSimulator, rocketsim_simulator.predict_ball)
    from scrimmage.rocket_league.physics import warp_simulator

    return Backend(warp_simulator.WarpSimulator, warp_simulator.predict_ball)
