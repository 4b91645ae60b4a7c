"""Says who wins each kickoff of a recording, and from which place."""

from typing import NamedTuple

import numpy as np

from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.geometry import TICKS_PER_SECOND, length
from scrimmage.rocket_league.tools.recording import Recording

# As x and y for a car that attacks +y. Its left is +x.
PLACES = {
    "left_corner": (2048, -2560),
    "left_back": (256, -3840),
    "far_back": (0, -4608),
    "right_back": (-256, -3840),
    "right_corner": (-2048, -2560),
}
_VERDICT_TICKS = 2 * TICKS_PER_SECOND  # after the first touch
_MIDFIELD = 1000  # a ball that is then within this distance of the halfway line is nobody's


class Kickoff(NamedTuple):
    """From the first player's side."""

    place: str  # of its car that is nearest to the ball
    outcome: str  # "won", "even" or "lost"


def is_kickoff(state: ArenaState, frame: int) -> bool:
    """Whether the ball lies still on the centre spot."""
    return not state.ball_position[frame, :2].any() and not state.ball_velocity[frame, :2].any()


def kickoffs_of(recording: Recording) -> list[Kickoff]:
    """Those at which the ball was touched."""
    state = recording.state
    side = 1 - 2 * recording.home
    kickoffs = []
    for rally in recording.rallies:
        touches = np.flatnonzero(state.touches[rally].any(axis=1))
        if not is_kickoff(state, rally.start) or not len(touches):
            continue
        ticks = state.ticks[rally]
        verdict = min(int(np.searchsorted(ticks, ticks[touches[0]] + _VERDICT_TICKS)), len(rally) - 1)
        progress = state.ball_position[rally[verdict], 1] * side
        outcome = "even" if abs(progress) < _MIDFIELD else "won" if progress > 0 else "lost"

        is_ours = (state.team == recording.home) & (state.present[rally.start] > 0)
        cars = state.position[rally.start, is_ours, :2] * side
        nearest = cars[length(cars).argmin()]
        place = list(PLACES)[length(np.array(list(PLACES.values())) - nearest).argmin()]
        kickoffs.append(Kickoff(place, outcome))
    return kickoffs
