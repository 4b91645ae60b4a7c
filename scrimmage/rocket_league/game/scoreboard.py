"""The score and the clock of a match, by the rules of the real game."""

from typing import NamedTuple

from scrimmage.core.state import State
from scrimmage.rocket_league.arrays import AnyArray, write_where, zeros
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.endings import ball_on_ground

_KICKOFF_SECONDS = 5.0  # the clock waits for the kickoff's touch, but no longer than this
_LONGEST_LAST_FLIGHT = 30.0  # a limit after 0:00, since the ball might rest on a car for ever


class ClockResult(NamedTuple):
    """What the match clock has decided in one action. Each field is [arenas]."""

    stops_play: AnyArray  # the time is up
    ends_match: AnyArray


class Scoreboard:
    """Keeps `state.score`, `state.clock` and `state.is_overtime`."""

    def __init__(self, state: ArenaState) -> None:
        self._state = state
        self._kickoff_wait = zeros(len(state.ticks), "float64", state.device)
        self._overtime_played = zeros(len(state.ticks), "float64", state.device)
        self._seconds_at_zero = zeros(len(state.ticks), "float64", state.device)

    def begin_match(self, mask: AnyArray, scoreboard: AnyArray) -> None:
        write_where(self._state.scoreboard, mask, scoreboard)
        write_where(self._overtime_played, mask, 0)
        write_where(self._seconds_at_zero, mask, 0)
        write_where(self._kickoff_wait, mask, 0)

    def kick_off(self, mask: AnyArray) -> None:
        """Make the clock wait for a touch, unless the last kickoff ended before it ran. Or it might never run."""
        was_cut_short = self._kickoff_wait != 0
        write_where(self._kickoff_wait, mask, _KICKOFF_SECONDS)
        write_where(self._kickoff_wait, mask & was_cut_short, 0)

    def live_state(self) -> State:
        return {
            "kickoff_wait": self._kickoff_wait,
            "overtime_played": self._overtime_played,
            "seconds_at_zero": self._seconds_at_zero,
        }

    def advance(self, is_playing: AnyArray, max_overtime: float) -> ClockResult:
        """Update these arenas after an action. At 0:00 play continues until the ball lands, and a tie has overtime."""
        state = self._state
        seconds = state.action_seconds * is_playing
        goal = state.goal * is_playing
        state.score[:, 0] += goal > 0
        state.score[:, 1] += goal < 0

        waits = (self._kickoff_wait > 0) & (state.ball_position[:, 1] == 0)
        self._kickoff_wait -= seconds
        write_where(self._kickoff_wait, waits & (self._kickoff_wait == 0), -1)  # it is 0 only once the clock has run
        write_where(self._kickoff_wait, is_playing & ~waits, 0)
        in_overtime = (state.is_overtime > 0) & is_playing
        self._overtime_played += seconds * in_overtime
        state.clock -= seconds * ~(waits | in_overtime)
        is_at_zero = state.clock < 0
        write_where(state.clock, is_at_zero, 0)

        self._seconds_at_zero += seconds * is_at_zero
        time_is_up = is_at_zero & (ball_on_ground(state) | (goal != 0) | (self._seconds_at_zero > _LONGEST_LAST_FLIGHT))
        is_tied = state.score[:, 0] == state.score[:, 1]
        write_where(state.is_overtime, time_is_up & is_tied, 1)
        is_called_off = in_overtime & (self._overtime_played >= max_overtime)
        is_decided = (time_is_up | in_overtime) & ~is_tied
        return ClockResult(time_is_up | is_called_off, is_decided | is_called_off)
