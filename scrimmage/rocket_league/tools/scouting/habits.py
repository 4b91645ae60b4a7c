"""Measures how each team drives in a recording, whether or not that leads to goals."""

import numpy as np

from scrimmage.core.state import Array
from scrimmage.league.standings import Z_95
from scrimmage.rocket_league.physics.geometry import TICKS_PER_SECOND, length
from scrimmage.rocket_league.tools.recording import Recording
from scrimmage.rocket_league.tools.scouting.goals import EMPTY_TANK

# Each is a total, which `rate` divides by the minutes that the cars have driven. So a share is of the time.
Totals = dict[str, Array]  # each [rallies]
MINUTES = "minutes"


def habits_of(recording: Recording, team: int) -> Totals:
    """A team's totals in each rally. A demolished car does not count."""
    state = recording.state
    is_start = state.ticks == 0
    minutes = np.diff(state.ticks, prepend=0)[:, None] / (60 * TICKS_PER_SECOND)
    has_a_pad = state.big_pads + state.small_pads > 0  # a respawn fills the tank too
    by_frame = {
        MINUTES: minutes,
        "boost_picked_up_a_minute": np.diff(state.boost, axis=0, prepend=0).clip(min=0) * has_a_pad,
        "big_pads_a_minute": state.big_pads,
        "time_with_no_boost": minutes * (state.boost < EMPTY_TANK),
        "time_behind_the_ball": minutes * ((state.ball_position[:, 1:2] - state.position[..., 1]) * state.side > 0),
        "time_in_own_half": minutes * (state.position[..., 1] * state.side < 0),
        "time_supersonic": minutes * state.is_supersonic,
        "mean_speed": minutes * length(state.velocity),
    }
    counts = (state.team == team) & (state.present > 0) & state.is_alive & ~is_start[:, None]
    starts = np.flatnonzero(is_start)
    return {name: np.add.reduceat((values * counts).sum(axis=1), starts) for name, values in by_frame.items()}


def joined(parts: list[Totals]) -> Totals:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def rate(totals: Totals, name: str, z: float = Z_95) -> tuple[float, list[float]]:
    """The total for each minute, and its interval: that of a ratio of two sums, with the rallies as the sample."""
    minutes = totals[MINUTES]
    all_minutes = float(minutes.sum()) or 1
    mean = float(totals[name].sum()) / all_minutes
    residuals = totals[name] - mean * minutes
    error = float(np.sqrt((residuals**2).sum() * len(minutes) / max(len(minutes) - 1, 1))) / all_minutes
    return mean, [max(mean - z * error, 0), mean + z * error]
