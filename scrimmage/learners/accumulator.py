"""The metrics of an update."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from scrimmage.buffers.batch import Batch
from scrimmage.devices.transfers import download_together
from scrimmage.metrics.log import Metrics
from scrimmage.policies.network import Network

_BATCHES_IN_A_SUM = 64  # on a small batch, an operation costs more than its arithmetic


class MetricsAccumulator:
    """Means over an update's batches. The numbers stay on their device until the end, so a GPU is not waited for."""

    def __init__(self) -> None:
        self.count = 0  # of batches
        self._waiting: dict[str, list[Tensor]] = defaultdict(list)
        self._sums: dict[str, Tensor] = {}
        self._sizes: Counter[str] = Counter()

    def add(self, values: Mapping[str, Tensor]) -> None:
        """Take one batch's values: under each name a number for each row, or a single one."""
        self.count += 1
        for name, own in values.items():
            self._waiting[name].append(own)
        if self.count % _BATCHES_IN_A_SUM == 0:
            self._add_up()

    def means(self) -> Metrics:
        self._add_up()
        sums = torch.stack(list(self._sums.values())).tolist()
        return {name: total / self._sizes[name] for name, total in zip(self._sums, sums, strict=True)}

    def _add_up(self) -> None:
        for name, waiting in self._waiting.items():
            numbers = torch.hstack(waiting).float()
            self._sums[name] = numbers.sum() + self._sums.get(name, 0)
            self._sizes[name] += len(numbers)
        self._waiting.clear()


def critic_metrics(steps: Batch, network: Network) -> Metrics:
    """How well the critic foresaw these steps' returns, and how old their policy is."""
    columns = download_together([steps[name] for name in ("value", "advantage", "value_target", "version")])
    value, advantage, target, version = (column.double().numpy() for column in columns)
    metrics: Metrics = {
        "explained_variance": 1 - advantage.var() / target.var() if target.var() > 0 else None,
        "value_mean": value.mean() * network.value_scale,
        "policy_lag": network.version - version.mean(),
    }
    if network.value_bins is not None:
        low, high = network.config.critic_range
        metrics["value_out_of_range"] = ((target < low) | (target > high)).mean()
    return metrics
