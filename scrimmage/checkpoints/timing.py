"""When to save."""

import time

from scrimmage.checkpoints.config import CheckpointConfig

_FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 60.0


class SaveTimer:
    def __init__(self, config: CheckpointConfig, steps: int) -> None:
        self._config = config
        self._retry_delay = _FIRST_RETRY_SECONDS
        self.started(steps)

    def reason(self, steps: int) -> str | None:
        """Why a save is due now, if one is."""
        every_steps, every_seconds, now = self._config.every_steps, self._config.every_seconds, time.monotonic()
        if self._retry_at is not None:
            return "retry" if now >= self._retry_at else None
        if every_steps and steps // every_steps > self._steps // every_steps:
            return "steps"
        return "seconds" if every_seconds and now - self._time >= every_seconds else None

    def started(self, steps: int) -> None:
        self._steps, self._time = steps, time.monotonic()
        self._retry_at: float | None = None

    def succeeded(self) -> None:
        self._retry_delay = _FIRST_RETRY_SECONDS

    def failed(self) -> float:
        """Plan another try, and return the seconds until then."""
        delay, self._retry_delay = self._retry_delay, min(2 * self._retry_delay, _LONGEST_RETRY_SECONDS)
        self._retry_at = time.monotonic() + delay
        return delay
