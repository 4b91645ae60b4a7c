"""Where the training thread's time goes."""

import time
from collections.abc import Sequence

from scrimmage.metrics.log import Metrics

PHASES = ("games", "acting", "learning", "evaluating", "saving", "paused")


class Stopwatch:
    """Times the phases of training. Every moment belongs to exactly one, so they add up to the wall time."""

    def __init__(self, steps: int) -> None:
        self.phase = "games"  # the one that is being timed now
        self.restart(steps)

    def restart(self, steps: int) -> None:
        """Forget the time so far, and begin a lap at this step count."""
        self._seconds = dict.fromkeys(PHASES, 0.0)
        self._since = time.perf_counter()
        self._steps = steps

    def enter(self, phase: str) -> None:
        """End the current phase and begin this one."""
        now = time.perf_counter()
        self._seconds[self.phase] += now - self._since
        self.phase = phase
        self._since = now

    def lap(self, steps: int) -> dict[str, float]:
        """The speed and each phase's seconds since the last lap. A new lap begins."""
        self.enter(self.phase)  # counts the time up to now
        total_seconds = max(sum(self._seconds.values()), 1e-9)
        collected = max(steps - self._steps, 0)  # an update that waited through a resume is older than the lap
        metrics = {"steps_per_second": collected / total_seconds}
        for phase, seconds in self._seconds.items():
            metrics[f"seconds/{phase}"] = round(seconds, 6)
        self._seconds = dict.fromkeys(PHASES, 0.0)
        self._steps += collected
        return metrics


def seconds_of(lap: Metrics) -> float:
    """The wall time of one `Stopwatch.lap`."""
    return sum(lap[f"seconds/{phase}"] or 0 for phase in PHASES)


def add_up(laps: Sequence[Metrics]) -> tuple[float, dict[str, float]]:
    """The steps that these laps collected, and their seconds by phase."""
    steps = sum((lap["steps_per_second"] or 0) * seconds_of(lap) for lap in laps)
    seconds = {phase: sum(lap[f"seconds/{phase}"] or 0 for lap in laps) for phase in PHASES}
    return steps, seconds
