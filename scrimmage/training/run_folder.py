"""The files of one run."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from scrimmage.checkpoints import durable
from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.core.state import State
from scrimmage.metrics.log import MetricsLog

log = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = CheckpointStore(path)
        self.metrics = MetricsLog(path / "metrics.jsonl")

    def begin(self, checkpoint: Checkpoint | None, config_toml: str, changes: Sequence[str] = ()) -> None:
        """Make the folder agree with the checkpoint that training goes on from. Nothing is deleted."""
        self.store.set_aside_after(checkpoint)
        kept, later = self.metrics.split_after(checkpoint.manifest.iteration if checkpoint else 0)
        if later:
            target = durable.unused_path(self.store.aside, self.metrics.path.name)
            durable.write_atomically(target, later)
            with self.metrics.path.open("r+b") as file:
                file.truncate(len(kept))
            log.info("Set aside %d later line(s) of metrics as %s.", len(later.splitlines()), target)
        durable.write_atomically(self.path / "config.toml", config_toml.encode())
        self.metrics.go_on_from(checkpoint.manifest.metrics_position if checkpoint else [], kept)
        steps, earlier = checkpoint.manifest.steps if checkpoint else 0, self.config_changes()
        marks = [mark for mark in earlier if mark["steps"] < steps] + [{"steps": steps, "changes": changes}] * bool(
            changes
        )
        if marks != earlier:
            durable.write_atomically(self.path / "changes.json", json.dumps(marks, indent=1).encode())

    def config_changes(self) -> list[State]:
        """What each resume has changed, and at which step."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            marks = json.loads((self.path / "changes.json").read_bytes())
            return [{"steps": int(mark["steps"]), "changes": list(map(str, mark["changes"]))} for mark in marks]
        return []

    def sync_metrics(self) -> None:
        """So that a checkpoint is not ahead of the metrics after a power cut. It is no reason to fail a save."""
        with suppress(OSError):
            durable.sync_file(self.metrics.path)
