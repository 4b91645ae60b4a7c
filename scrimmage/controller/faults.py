"""Reports failing games, and stops the run if one fails too often in a row."""

import logging
from collections import Counter

from scrimmage.core.errors import GameError
from scrimmage.core.timesteps import Ending

log = logging.getLogger(__name__)

_ALWAYS_REPORTED = 10
TICKS_THAT_PROVE_HEALTH = 1000  # for games whose episodes never end


class FaultCounter:
    """Counts each game's aborted episodes in a row. After the first few, it logs only when the total has doubled."""

    def __init__(self, max_failures: int, first_game: int = 0) -> None:
        self._first_game = first_game
        self._max_failures = max_failures
        self._streaks: Counter[int] = Counter()
        self._total = 0
        self._last_shown = ""
        self._hopeless: Ending | None = None

    def note(self, ending: Ending, ticks: int) -> None:
        """Count an episode's end. An empty `fault` is an abort that the game did not cause."""
        if ending.fault is None or ticks >= TICKS_THAT_PROVE_HEALTH:
            self._streaks.pop(ending.game, None)
        if ending.fault:
            self._streaks[ending.game] += 1
            self.report(ending, self._streaks[ending.game])

    def report(self, ending: Ending, streak: int, count: int = 1) -> None:
        """Count `count` aborted episodes. `ending` is one of them, and its game has failed `streak` in a row."""
        assert ending.fault
        has_doubled = (self._total + count).bit_length() > self._total.bit_length()
        self._total += count
        if streak >= self._max_failures:
            self._hopeless = ending
        elif self._total <= _ALWAYS_REPORTED or has_doubled:
            cause = "before." if ending.fault == self._last_shown else ending.fault
            game = self._first_game + ending.game
            log.warning("Aborted an episode in game %d (%d so far), as %s", game, self._total, cause)
            self._last_shown = ending.fault

    def raise_if_hopeless(self) -> None:
        if (ending := self._hopeless) is not None:
            raise GameError(
                f"Game {self._first_game + ending.game} failed {self._max_failures} episodes in a row "
                f"(coordinator.max_failures). The last time, {ending.fault}"
            )
