"""Makes a new run folder that goes on from a checkpoint of another run. That run is only read, and may be training."""

import shutil
from contextlib import suppress
from pathlib import Path

from scrimmage.checkpoints import durable
from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.locating import ORIGIN_FILE

_PATTERNS = ("config.toml", ORIGIN_FILE, "run_id", "metrics.jsonl", "changes.json", "code/[!.]*", "snapshots/[!.]*")


def branch(checkpoint: Checkpoint, target: Path, more_files: dict[str, bytes]) -> None:
    """Copy the run to `target`, whole or not at all. Put that beside the run, so that relative paths hold there."""
    run = checkpoint.run_dir
    unfinished = target.with_name(f".{target.name}.unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    try:
        for pattern in (*_PATTERNS, f"checkpoints/{checkpoint.path.name}/*"):
            for file in filter(Path.is_file, run.glob(pattern)):
                copy = unfinished / file.relative_to(run)
                copy.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):  # pruned meanwhile
                    shutil.copyfile(file, copy)
        checkpoint.verify()  # if it is still there, nothing that it needs has been pruned
        for name, data in more_files.items():
            (unfinished / name).write_bytes(data)
        durable.replace(unfinished, target)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
