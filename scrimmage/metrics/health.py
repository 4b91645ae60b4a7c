"""Warns of training that has gone wrong but raises no error."""

import logging
from collections import Counter

from scrimmage.core.errors import ScrimmageError
from scrimmage.metrics.log import Metrics

log = logging.getLogger(__name__)

RUNAWAY_KL = 0.5
COLLAPSED_ENTROPY = 0.01  # below 0 only for a narrow continuous density, which is no fault
_ITERATIONS_IN_A_ROW = 2
_MOST_DISCARDS = 10
_ITERATIONS_BETWEEN_WARNINGS = 100


class HealthWatch:
    def __init__(self, discrete_prefixes: list[str]) -> None:
        """`discrete_prefixes` begin the metric names of the roles whose actions are not continuous."""
        self._entropy_names = {f"{prefix}entropy" for prefix in discrete_prefixes}
        self._streaks: Counter[str] = Counter()
        self._calls = self._discards = 0
        self._quiet_until: dict[str, int] = {}

    def check(self, metrics: Metrics) -> None:
        self._calls += 1
        self._discards = self._discards + 1 if any(name.endswith("update_discarded") for name in metrics) else 0
        if self._discards >= _MOST_DISCARDS:
            raise ScrimmageError(
                f"{self._discards} updates in a row were not finite. Lower lr, or scale the rewards down."
            )
        for name, value in metrics.items():
            if value is not None and name.rpartition("/")[2] == "kl":
                self._note(name, value, value > RUNAWAY_KL, "has run away. Lower lr or epochs, or set kl_limit")
            elif (
                value is not None
                and name.endswith("fitness_std")
                and name.replace("fitness_std", "novelty") not in metrics
            ):
                self._note(
                    name, value, value == 0, "leaves nothing to learn from. If the policy is not yet good, raise sigma"
                )
            elif value is not None and name in self._entropy_names:
                advice = "has collapsed, so the policy no longer explores. If it is not yet good, raise entropy_coef"
                self._note(name, value, value < COLLAPSED_ENTROPY, advice)

    def _note(self, name: str, value: float, is_bad: bool, advice: str) -> None:
        self._streaks[name] = self._streaks[name] + 1 if is_bad else 0
        if self._streaks[name] >= _ITERATIONS_IN_A_ROW and self._calls >= self._quiet_until.get(name, 0):
            log.warning("%s = %.3g %s.", name, value, advice)
            self._quiet_until[name] = self._calls + _ITERATIONS_BETWEEN_WARNINGS
