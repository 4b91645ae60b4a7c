"""Which checkpoints to keep. The store also keeps those that are pinned."""

import json
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from scrimmage.checkpoints.config import CheckpointConfig
from scrimmage.checkpoints.format import Manifest


def sequences_to_keep(manifests: Sequence[Manifest], config: CheckpointConfig) -> set[int]:
    """The sequence numbers of the checkpoints that some rule keeps. `manifests` run from the oldest to the newest."""
    kept = list(manifests[-config.keep_last :])
    if config.keep_every_steps:
        kept += _first_of_each_stretch(manifests, config.keep_every_steps)
    if config.keep_history and manifests:
        kept += _sparse_history(manifests)
    kept += _best(manifests, config)
    return {manifest.sequence for manifest in kept}


def spread_evenly(names: Sequence[str], most: int) -> list[str]:
    """At most `most` of a run's checkpoints or snapshots, from the first to the last."""
    indices = np.linspace(0, len(names) - 1, min(len(names), most)).round().astype(int)
    return [names[index] for index in np.unique(indices)]


def _best(manifests: Sequence[Manifest], config: CheckpointConfig) -> list[Manifest]:
    """The `keep_best` checkpoints with the best metric. Of equals, the earliest wins."""
    metric = config.best_metric.removeprefix("-")
    highest_wins = not config.best_metric.startswith("-")
    groups: dict[str, list[Manifest]] = {}
    for manifest in manifests:
        if manifest.metrics.get(metric) is not None:
            groups.setdefault(_yardstick(manifest, metric), []).append(manifest)
    best = []
    for group in groups.values():
        ranked = sorted(group, key=lambda manifest: manifest.metrics[metric] or 0, reverse=highest_wins)
        best += ranked[: config.keep_best]
    return best


def _yardstick(manifest: Manifest, metric: str) -> str:
    """What gives the metric its meaning. Only checkpoints with the same yardstick can be ranked together."""
    if metric.startswith("league/rating"):
        return json.dumps((manifest.config.get("league") or {}).get("anchor"))
    return json.dumps([manifest.config.get("game"), manifest.code, manifest.metrics.get("stage")], sort_keys=True)


def _sparse_history(manifests: Sequence[Manifest]) -> list[Manifest]:
    """About two checkpoints for each doubling of age.

    A checkpoint stays while it is the first in its cell of steps. Cells double in width with age and nest,
    so the one that a wider cell will need was also the first in its narrower cell, and is still there.
    """
    kept = list(manifests[:1])
    for before, manifest in pairwise(manifests):
        age = manifests[-1].steps - manifest.steps
        width = 2 ** max(age.bit_length() - 2, 0)  # a power of two, from a quarter to a half of the age
        if before.steps // width != manifest.steps // width:
            kept.append(manifest)
    return kept


def _first_of_each_stretch(manifests: Sequence[Manifest], stretch_steps: int) -> list[Manifest]:
    firsts: dict[int, Manifest] = {}
    for manifest in manifests:
        firsts.setdefault(manifest.steps // stretch_steps, manifest)
    return list(firsts.values())
