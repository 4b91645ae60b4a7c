"""Logs the slowest parts of the built-in game once, if the game times its parts."""

import logging

from scrimmage.metrics.log import Metrics

log = logging.getLogger(__name__)

_PREFIX = "game/microseconds/"
_MOST_LISTED = 8


class PartCosts:
    """A listener that is called with each iteration's metrics."""

    def __init__(self) -> None:
        self._has_spoken = False

    def __call__(self, line: Metrics) -> None:
        if self._has_spoken:
            return
        costs = {name.removeprefix(_PREFIX): value or 0 for name, value in line.items() if name.startswith(_PREFIX)}
        if costs:
            self._has_spoken = True
            slowest = sorted(costs, key=costs.__getitem__, reverse=True)[:_MOST_LISTED]
            listed = ", ".join(f"{name} {costs[name]:.1f}" for name in slowest)
            log.info("The game's slowest parts, in microseconds for a step of one car: %s.", listed)
