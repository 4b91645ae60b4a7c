"""When to save."""

import time

from scrimmage.checkpoints.config import CheckpointConfig

_FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 60.0


class SaveTimer:
    """Says when a save is due: by steps, by seconds, or to retry a failed one, with longer waits each time."""

    def __init__(self, config: CheckpointConfig, steps: int) -> None:
        self._config = config
        self._retry_delay = _FIRST_RETRY_SECONDS
        self.started(steps)

    def reason(self, steps: int) -> str | None:
        """Why a save is due now, if one is."""
        now = time.monotonic()
        if self._retry_at is not None:
            return "retry" if now >= self._retry_at else None
        every_steps = self._config.every_steps
        if every_steps and steps // every_steps > self._last_steps // every_steps:
            return "steps"
        every_seconds = self._config.every_seconds
        if every_seconds and now - self._last_time >= every_seconds:
            return "seconds"
        return None

    def started(self, steps: int) -> None:
        """Count the steps and seconds to the next save from now."""
        self._last_steps = steps
        self._last_time = time.monotonic()
        self._retry_at: float | None = None

    def succeeded(self) -> None:
        """Reset the retry delay after a successful save."""
        self._retry_delay = _FIRST_RETRY_SECONDS

    def failed(self) -> float:
        """Plan another try, and return the seconds until then."""
        delay = self._retry_delay
        self._retry_delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
        self._retry_at = time.monotonic() + delay
        return delay
