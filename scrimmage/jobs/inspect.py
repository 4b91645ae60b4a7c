"""Lists and verifies checkpoints, without loading torch."""

from pathlib import Path

from scrimmage.checkpoints.format import Checkpoint, DamagedCheckpointError
from scrimmage.checkpoints.snapshots import SnapshotStore
from scrimmage.checkpoints.store import CheckpointStore, find_checkpoint, is_checkpoint
from scrimmage.core.state import State


def inspect(path: Path) -> State:
    """Verify a run folder or one checkpoint, and summarize the checkpoint that a resume would take.

    Under "checkpoints", the result also lists every checkpoint, each with its "problem", or None if it is good.
    """
    checkpoint = find_checkpoint(path)
    checkpoint.verify()

    paths = [path] if is_checkpoint(path) else CheckpointStore(path).paths()
    summaries = [_verified_summary(each) for each in paths]

    run_folder = checkpoint.path.resolve().parents[1]
    snapshots = SnapshotStore(run_folder)
    damaged_snapshots = [name for name in checkpoint.manifest.snapshots if snapshots.read(name) is None]
    return _summary(checkpoint) | {
        "metrics": checkpoint.manifest.metrics,
        "damaged_snapshots": damaged_snapshots,
        "checkpoints": [summary for summary in summaries if summary is not None],
    }


def _verified_summary(path: Path) -> State | None:
    """A checkpoint's summary, or what is wrong with it, or None if it no longer exists."""
    try:
        checkpoint = Checkpoint.open(path)
        checkpoint.verify()
        return _summary(checkpoint) | {"problem": None}
    except (DamagedCheckpointError, FileNotFoundError) as error:
        if not path.exists():
            return None  # a running trainer has just pruned it
        problem = error.problem if isinstance(error, DamagedCheckpointError) else str(error)
        return {"name": path.name, "path": str(path), "problem": problem}


def _summary(checkpoint: Checkpoint) -> State:
    manifest = checkpoint.manifest
    return {
        "name": checkpoint.path.name,
        "path": str(checkpoint.path),
        "steps": manifest.steps,
        "iteration": manifest.iteration,
        "pending_steps": manifest.pending_steps,
        "weights_sha256": manifest.weights_sha256,
        "format": manifest.format,
        "sequence": manifest.sequence,
        "parent": manifest.parent,
        "created": manifest.created,
        "reason": manifest.reason,
        "episode_return": manifest.metrics.get("episode_return"),
        "rating": manifest.metrics.get("league/rating"),
        "bytes": sum(entry["bytes"] for entry in manifest.files.values()),
        "pinned": checkpoint.is_pinned,
    }
