"""The metrics of an update."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from scrimmage.buffers.batch import IS_REAL, Batch
from scrimmage.metrics.log import Metrics
from scrimmage.policies.network import Network

_BATCHES_IN_A_SUM = 64  # on a CPU, where an operation on a small batch costs more than its arithmetic

Names = tuple[str, ...]


class MetricsAccumulator:
    """Means over an update's batches. The sums stay on their device, and are written in place, as a graph needs."""

    def __init__(self, device: torch.device) -> None:
        self._batches_in_a_sum = _BATCHES_IN_A_SUM if device.type == "cpu" else 1
        self._waiting: dict[Names, list[Mapping[str, Tensor]]] = defaultdict(list)
        self._sums: dict[Names, Tensor] = {}  # one for each name, and then the number of rows

    def clear(self) -> None:
        self._waiting.clear()
        for sums in self._sums.values():
            sums.zero_()

    def add(self, values: Mapping[str, Tensor]) -> None:
        """Take one batch's values: under every name a number for each row, or under every name a single one."""
        names = tuple(values)
        waiting = self._waiting[names]
        waiting.append(values)
        if len(waiting) == self._batches_in_a_sum:
            self._add_up(names)

    def means(self) -> Metrics:
        for names in list(self._waiting):
            self._add_up(names)
        numbers = iter(torch.cat(list(self._sums.values())).tolist())
        totals: dict[str, float] = defaultdict(float)
        sizes: dict[str, float] = defaultdict(float)
        for names in self._sums:
            sums = {name: next(numbers) for name in names}
            if rows := next(numbers):
                for name, total in sums.items():
                    totals[name] += total
                    sizes[name] += rows
        return {name: total / sizes[name] for name, total in totals.items() if name != IS_REAL}

    def _add_up(self, names: Names) -> None:
        waiting = self._waiting.pop(names)
        joined = waiting[0]
        if len(waiting) > 1:
            joined = {name: torch.hstack([values[name] for values in waiting]) for name in names}
        table = torch.hstack([joined[name] for name in names]).float().view(len(names), -1)
        is_real = table[names.index(IS_REAL)] if IS_REAL in names else torch.ones_like(table[0])
        if names not in self._sums:
            self._sums[names] = table.new_zeros(len(names) + 1)
        self._sums[names] += torch.vstack([table * is_real, is_real]).sum(1)


def critic_metrics(steps: Batch, network: Network) -> Metrics:
    """The critic's explained variance and mean value for these steps, and their policy lag."""
    target = steps["value_target"]
    columns = {
        "value": steps["value"],
        "advantage": steps["advantage"],
        "target": target,
        "lag": (network.version - steps["version"]).float(),
    }
    if network.value_bins is not None:
        low, high = network.config.critic_range
        columns["is_out_of_range"] = ((target < low) | (target > high)).float()
    moments = torch.stack(torch.var_mean(torch.stack(list(columns.values())), dim=1, correction=0))
    variance, mean = (dict(zip(columns, row, strict=True)) for row in moments.tolist())
    metrics: Metrics = {
        "explained_variance": 1 - variance["advantage"] / variance["target"] if variance["target"] > 0 else None,
        "value_mean": mean["value"] * network.value_scale,
        "policy_lag": mean["lag"],
    }
    if network.value_bins is not None:
        metrics["value_out_of_range"] = mean["is_out_of_range"]
    return metrics
