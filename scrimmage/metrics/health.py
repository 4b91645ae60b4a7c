"""Warns of training that has gone wrong but raises no error."""

import logging
from collections import Counter

from scrimmage.core.errors import ScrimmageError
from scrimmage.core.spaces import GameSpec
from scrimmage.metrics.episodes import role_prefixes
from scrimmage.metrics.log import Metrics

log = logging.getLogger(__name__)

RUNAWAY_KL = 0.5
COLLAPSED_ENTROPY = 0.01
_ITERATIONS_IN_A_ROW = 2
_MOST_DISCARDS = 10
_ITERATIONS_BETWEEN_WARNINGS = 100


class HealthMonitor:
    """Reads each update's metrics. Every role has its own counts."""

    def __init__(self, spec: GameSpec) -> None:
        self._spec = spec
        self._prefixes = role_prefixes(spec.roles)
        self._discards: Counter[str] = Counter()  # in a row, by role
        self._streaks: Counter[str] = Counter()  # of bad values, by metric
        self._quiet_until: dict[str, int] = {}
        self._updates = 0

    def check(self, role: str, metrics: Metrics) -> None:
        """Warn of a bad value that lasts. Raise if the role's updates are discarded time after time."""
        self._updates += 1
        prefix = self._prefixes[role]
        self._count_discards(role, was_discarded=prefix + "update_discarded" in metrics)

        kl = metrics.get(prefix + "kl")
        if kl is not None:
            self._note(prefix + "kl", kl, kl > RUNAWAY_KL, "has run away. Lower lr or epochs, or set kl_limit")

        spread = metrics.get(prefix + "fitness_std")
        if spread is not None and prefix + "novelty" not in metrics:
            advice = "leaves nothing to learn from. If the policy is not yet good, raise sigma"
            self._note(prefix + "fitness_std", spread, spread == 0, advice)

        # A narrow continuous density has an entropy below 0, which is no fault.
        entropy = metrics.get(prefix + "entropy")
        if entropy is not None and self._spec.roles[role].action.kind != "continuous":
            advice = "has collapsed, so the policy no longer explores. If it is not yet good, raise entropy_coef"
            self._note(prefix + "entropy", entropy, entropy < COLLAPSED_ENTROPY, advice)

    def _count_discards(self, role: str, *, was_discarded: bool) -> None:
        self._discards[role] = self._discards[role] + 1 if was_discarded else 0
        if self._discards[role] >= _MOST_DISCARDS:
            whose = f" for the role {role}" if len(self._prefixes) > 1 else ""
            raise ScrimmageError(
                f"{self._discards[role]} updates in a row were not finite{whose}. Lower lr, or scale the rewards down."
            )

    def _note(self, name: str, value: float, is_bad: bool, advice: str) -> None:
        self._streaks[name] = self._streaks[name] + 1 if is_bad else 0
        if self._streaks[name] >= _ITERATIONS_IN_A_ROW and self._updates >= self._quiet_until.get(name, 0):
            log.warning("%s = %.3g %s.", name, value, advice)
            self._quiet_until[name] = self._updates + _ITERATIONS_BETWEEN_WARNINGS
