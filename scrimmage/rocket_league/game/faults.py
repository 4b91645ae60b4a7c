"""Why episodes were aborted. A step records only numbers, and `explain` makes a message of them when asked."""

from collections.abc import Iterable
from enum import IntEnum

from scrimmage.rocket_league.arrays import AnyArray, Device, may_be_any, write_where, zeros
from scrimmage.rocket_league.game.fingerprints import fingerprint
from scrimmage.rocket_league.physics.geometry import TICKS_PER_SECOND


class Cause(IntEnum):
    CONTROLS = 1
    BALL = 2
    CAR = 3
    ACTION = 4


_WHAT_HAPPENED = {
    Cause.CONTROLS: "a car's controls stopped being finite",
    Cause.BALL: "the ball's state stopped being finite",
    Cause.CAR: "a car's state stopped being finite",
    Cause.ACTION: "a car was given an action that the action space does not have",
}


class Faults:
    """Each arena's latest fault. A reset does not clear it."""

    def __init__(self, arenas: int, start_names: Iterable[str], device: Device) -> None:
        self._start_names = {fingerprint(name): name for name in start_names}
        self._noted = zeros((arenas, 3), "int64", device)  # the cause, the physics tick, and the start's fingerprint

    def note_cause(self, mask: AnyArray, cause: Cause) -> None:
        write_where(self._noted[:, 0], mask, int(cause))

    def note_moment(self, mask: AnyArray, ticks: AnyArray, starts: AnyArray) -> None:
        if may_be_any(mask):
            write_where(self._noted[:, 1], mask, ticks)
            write_where(self._noted[:, 2], mask, starts)

    def explain(self, arena: int) -> str:
        """The end of a sentence that begins with "The episode was aborted, as"."""
        cause, ticks, start = self._noted[arena].tolist()
        if not cause:
            return "the game could not continue it."  # a checkpoint does not keep the cause
        since = (
            f"the start {self._start_names[start]!r}" if start in self._start_names else "a start that has been removed"
        )
        return f"{_WHAT_HAPPENED[cause]}, {ticks / TICKS_PER_SECOND:.1f} s after {since}."
