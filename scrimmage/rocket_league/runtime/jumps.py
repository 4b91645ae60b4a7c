"""Makes sure that the game sees each press and release of the jump button.

A flip releases the button for one tick. If a packet is skipped or an input comes late, the game misses that tick, and
the flip is a plain jump.
"""

from collections import deque

from scrimmage.core.state import Array
from scrimmage.rocket_league.physics.columns import CONTROLS

_JUMP = CONTROLS.index("jump")
_STICK_AND_JUMP = slice(CONTROLS.index("pitch"), _JUMP + 1)
# The game never shows a change if bot.py has overruled it. A press that is held too long makes a jump higher.
_MOST_TICKS_FOR_A_PRESS = 4
_MOST_TICKS_FOR_A_RELEASE = 30
_MOST_WAITING = 3  # a flip's release and press, and the release after it


class JumpButton:
    """Holds each change of the button until a packet shows it. The changes that are planned meanwhile wait."""

    def __init__(self) -> None:
        self._is_planned_down = False
        self._waiting: deque[Array] = deque()  # the controls at each change that has not been sent
        self._held: Array | None = None  # those at the change that no packet has shown yet
        self._held_until = 0

    def plan(self, rows: Array) -> None:
        """Call it with the controls of every tick, [ticks, 8], those of skipped packets included."""
        for row in rows:
            if bool(row[_JUMP]) != self._is_planned_down:
                self._is_planned_down = not self._is_planned_down
                self._waiting.append(row)
        while len(self._waiting) > _MOST_WAITING:  # the bot taps faster than the game answers, so a tap is dropped
            self._waiting.popleft()
            self._waiting.popleft()

    def forget(self) -> None:
        """Follow the plan from here on."""
        self._waiting.clear()
        self._held = None

    def controls(self, planned: Array, frame: int, *, is_shown_down: bool) -> Array:
        """What to send in place of this tick's `planned` controls. `is_shown_down` is from the packet's last input."""
        if self._held is not None and (bool(self._held[_JUMP]) == is_shown_down or frame >= self._held_until):
            self._held = None
        if self._held is None and self._waiting:
            self._held = self._waiting.popleft()
            self._held_until = frame + (_MOST_TICKS_FOR_A_PRESS if self._held[_JUMP] else _MOST_TICKS_FOR_A_RELEASE)
        controls = planned.copy()
        if self._held is not None:
            columns = _STICK_AND_JUMP if self._held[_JUMP] else _JUMP  # the stick at a press is a flip's direction
            controls[columns] = self._held[columns]
        return controls
