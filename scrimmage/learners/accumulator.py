"""The metrics of an update."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from scrimmage.buffers.batch import Batch
from scrimmage.metrics.log import Metrics
from scrimmage.policies.network import Network


class MetricsAccumulator:
    """Means over an update's batches. The numbers stay on their device until the end, so a GPU is not waited for."""

    def __init__(self) -> None:
        self.count = 0
        self._numbers: dict[str, list[Tensor]] = defaultdict(list)

    def add(self, numbers: Mapping[str, Tensor]) -> None:
        """Take one batch's numbers."""
        self.count += 1
        for name, number in numbers.items():
            self._numbers[name].append(number)

    def means(self) -> Metrics:
        means = [torch.stack(numbers).mean() for numbers in self._numbers.values()]
        return dict(zip(self._numbers, torch.stack(means).tolist(), strict=True))


def critic_metrics(steps: Batch, network: Network) -> Metrics:
    """How well the critic foresaw these steps' returns, and how old their policy is."""
    value, advantage, target, version = (
        steps[name].cpu().double().numpy() for name in ("value", "advantage", "value_target", "version")
    )
    metrics: Metrics = {
        "explained_variance": 1 - advantage.var() / target.var() if target.var() > 0 else None,
        "value_mean": value.mean() * network.value_scale,
        "policy_lag": network.version - version.mean(),
    }
    if network.value_bins is not None:
        low, high = network.config.critic_range
        metrics["value_out_of_range"] = ((target < low) | (target > high)).mean()
    return metrics
