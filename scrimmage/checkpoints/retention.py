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
    return {manifest.sequence for manifest in kept + _best(manifests, config)}


def _best(manifests: Sequence[Manifest], config: CheckpointConfig) -> list[Manifest]:
    """Of equals, the earliest. Ratings under different anchors cannot be compared, so each has its own best."""
    key, sign = config.best_metric.removeprefix("-"), 1 if config.best_metric.startswith("-") else -1
    by_scale: dict[str | None, list[Manifest]] = {}
    for manifest in manifests:
        if manifest.metrics.get(key) is not None:
            anchor = (manifest.config.get("league") or {}).get("anchor") if key.startswith("league/rating") else None
            by_scale.setdefault(anchor, []).append(manifest)
    ranked = (sorted(group, key=lambda each: sign * (each.metrics[key] or 0)) for group in by_scale.values())
    return [manifest for group in ranked for manifest in group[: config.keep_best]]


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
