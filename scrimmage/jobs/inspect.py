"""Lists and verifies checkpoints, without loading torch."""

from pathlib import Path

from scrimmage.checkpoints.format import Checkpoint, DamagedCheckpointError
from scrimmage.checkpoints.snapshots import SnapshotStore
from scrimmage.checkpoints.store import CheckpointStore, find_checkpoint, is_checkpoint
from scrimmage.core.state import State


def inspect(path: Path) -> State:
    """The summary of the checkpoint that a resume would take, and under "checkpoints" that of each."""
    checkpoint = find_checkpoint(path)
    checkpoint.verify()
    paths = [path] if is_checkpoint(path) else CheckpointStore(path).paths()
    listed = [entry for entry in map(_verified_summary, paths) if entry is not None]
    store = SnapshotStore(checkpoint.path.resolve().parents[1])
    damaged = [name for name in checkpoint.manifest.snapshots if store.read(name) is None]
    return _summary(checkpoint) | {
        "metrics": checkpoint.manifest.metrics,
        "damaged_snapshots": damaged,
        "checkpoints": listed,
    }


def _verified_summary(path: Path) -> State | None:
    try:
        checkpoint = Checkpoint.open(path)
        checkpoint.verify()
        return _summary(checkpoint) | {"problem": None}
    except (DamagedCheckpointError, FileNotFoundError) as error:
        if not path.exists():
            return None  # a running trainer has just pruned it
        return {"name": path.name, "path": str(path), "problem": getattr(error, "problem", str(error))}


def _summary(checkpoint: Checkpoint) -> State:
    manifest = checkpoint.manifest
    keys = (
        "steps",
        "iteration",
        "pending_steps",
        "weights_sha256",
        "format",
        "sequence",
        "parent",
        "created",
        "reason",
    )
    return {
        "name": checkpoint.path.name,
        "path": str(checkpoint.path),
        **{key: getattr(manifest, key) for key in keys},
        "episode_return": manifest.metrics.get("episode_return"),
        "rating": manifest.metrics.get("league/rating"),
        "bytes": sum(entry["bytes"] for entry in manifest.files.values()),
        "pinned": checkpoint.is_pinned,
    }
