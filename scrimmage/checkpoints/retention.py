"""Which checkpoints to keep. Pins are the store's business."""

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise

from scrimmage.checkpoints.config import CheckpointConfig
from scrimmage.checkpoints.format import Manifest


def sequences_to_keep(manifests: Sequence[Manifest], config: CheckpointConfig) -> set[int]:
    """`manifests` run from the oldest to the newest."""
    kept = list(manifests[-config.keep_last :])
    if every := config.keep_every_steps:
        kept += _first_of_each(manifests, lambda steps: steps // every)
    if config.keep_history and manifests:
        kept += _sparse_history(manifests)
    key, sign = config.best_metric.removeprefix("-"), -1 if config.best_metric.startswith("-") else 1
    scored = [(-sign * value, each.sequence) for each in manifests if (value := each.metrics.get(key)) is not None]
    best = sorted(scored)[: config.keep_best]  # of equals the earliest, since later ones may only have inherited it
    return {manifest.sequence for manifest in kept} | {sequence for _, sequence in best}


def _sparse_history(manifests: Sequence[Manifest]) -> list[Manifest]:
    """About two checkpoints for each doubling of age.

    A checkpoint stays while it is the first in its cell of steps. Cells double in width with age and nest,
    so the one that a wider cell will need was also the first in its narrower cell, and is still there.
    """
    kept = list(manifests[:1])
    for before, manifest in pairwise(manifests):
        width = 1 << max((manifests[-1].steps - manifest.steps).bit_length() - 2, 0)
        if before.steps // width != manifest.steps // width:
            kept.append(manifest)
    return kept


def _first_of_each(manifests: Sequence[Manifest], group: Callable[[int], Hashable]) -> list[Manifest]:
    return list({group(manifest.steps): manifest for manifest in reversed(manifests)}.values())
