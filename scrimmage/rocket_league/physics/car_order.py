"""Adds cars so that RocketSim always updates them in the same order.

That order decides who gets a pad that two cars reach in one tick, and how a wheel grips on another car. RocketSim keeps
its cars in a set that is hashed by their addresses. Cars stay in the order they were added until two hashes collide,
and then the same seed plays another game. RocketSim does not show the order, but a contested pad goes to the later car.
"""

import logging
import sys
from functools import cache
from typing import Any

from scrimmage.core.notices import warn_once
from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim

log = logging.getLogger(__name__)

_NEWEST_IS_LAST = sys.platform == "win32"  # Microsoft's set grows at its end, and the others at their front
_MOST_TRIES = 200  # the worst case is an eighth car on Windows, which finds 1 of the set's 8 buckets free

# Places around the pad. All are in the air, because wheels keep their last grip from tick to tick.
_BESIDE = 120
_WITHIN_REACH = 150
_OUT_OF_REACH = 500
_APART = 150


def add_cars(simulation: Any, teams: list[int], bodies: list[Any]) -> list[Any]:
    """Add them to an arena that has none.

    This plays a few ticks. Afterwards, set the cars, the ball and the pads, and forget what the callbacks were told.
    """
    sim = load_rocketsim()
    simulation.ball.set_state(sim.BallState())  # asleep, and far from the pad
    pad = next(pad for pad in simulation.get_boost_pads() if pad.is_big)
    cars = [simulation.add_car(teams[0], bodies[0])]
    for team, body in zip(teams[1:], bodies[1:], strict=True):
        previous = cars[-1]
        car = _add_after(previous, simulation, pad, team, body)
        _hover(previous, pad, 0, _OUT_OF_REACH + _APART * len(cars))  # out of the next contest
        cars.append(car)
    for car in _spare_arena().get_cars():
        _spare_arena().remove_car(car)
    return cars


def _add_after(previous: Any, simulation: Any, pad: Any, team: int, body: Any) -> Any:
    car = simulation.add_car(team, body)
    for _ in range(_MOST_TRIES):
        if _takes_the_pad(car, previous, simulation, pad) == _NEWEST_IS_LAST:
            return car
        simulation.remove_car(car)
        _spare_arena().add_car(team, body)  # takes the freed address, or the next try would get it again
        car = simulation.add_car(team, body)
    warn_once(log, "This RocketSim orders its cars in an unknown way, so runs may not repeat. Version 2.2.1 is tested.")
    return car


def _takes_the_pad(car: Any, rival: Any, simulation: Any, pad: Any) -> bool:
    pad.set_state(load_rocketsim().BoostPadState())
    _hover(car, pad, _BESIDE, _WITHIN_REACH)
    _hover(rival, pad, -_BESIDE, _WITHIN_REACH)
    simulation.step(1)
    return bool(car.get_state().boost > 0)


def _hover(car: Any, pad: Any, sideways: float, height: float) -> None:
    """Put the car over the pad, with no boost."""
    sim = load_rocketsim()
    centre = pad.get_pos()
    car.set_state(sim.CarState(pos=sim.Vec(centre.x, centre.y + sideways, height), boost=0))


@cache
def _spare_arena() -> Any:
    sim = load_rocketsim()
    return sim.Arena(sim.GameMode.THE_VOID, sim.MemoryWeightMode.LIGHT)
