"""Where the training thread's time goes."""

import time

PHASES = ("games", "acting", "learning", "evaluating", "saving", "paused")


class Stopwatch:
    """Every moment belongs to exactly one phase, so the phases add up to the wall time."""

    def __init__(self, steps: int) -> None:
        self._phase = "games"
        self.restart(steps)

    def restart(self, steps: int) -> None:
        self._seconds = dict.fromkeys(PHASES, 0.0)
        self._since, self._steps = time.perf_counter(), steps

    def enter(self, phase: str) -> None:
        now = time.perf_counter()
        self._seconds[self._phase] += now - self._since
        self._phase, self._since = phase, now

    @property
    def phase(self) -> str:
        return self._phase

    def lap(self, steps: int) -> dict[str, float]:
        self.enter(self._phase)
        metrics = {"steps_per_second": (steps - self._steps) / max(sum(self._seconds.values()), 1e-9)}
        metrics |= {f"seconds/{phase}": round(seconds, 6) for phase, seconds in self._seconds.items()}
        self._seconds, self._steps = dict.fromkeys(PHASES, 0.0), steps
        return metrics
