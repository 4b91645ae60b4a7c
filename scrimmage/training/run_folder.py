"""The files of one run."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from scrimmage.checkpoints import durable
from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.config.editing import updated_text
from scrimmage.core.state import State
from scrimmage.metrics.log import MetricsLog

log = logging.getLogger(__name__)


class RunFolder:
    """A run's config.toml, metrics.jsonl, changes.json and checkpoints."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = CheckpointStore(path)
        self.metrics = MetricsLog(path / "metrics.jsonl")

    def begin(self, checkpoint: Checkpoint | None, config_toml: str, changes: Sequence[str] = ()) -> None:
        """Make the folder agree with the checkpoint that training goes on from, or with a new run if it is None.

        Later checkpoints and metrics are set aside, not deleted. `changes` describes how the config has changed.
        """
        if checkpoint is None:
            iteration = 0
            steps = 0
            metrics_position = []
        else:
            iteration = checkpoint.manifest.iteration
            steps = checkpoint.manifest.steps
            metrics_position = checkpoint.manifest.metrics_position
        self.store.set_aside_after(checkpoint)
        kept_metrics = self._set_aside_metrics_after(iteration)
        self._write_config(config_toml)
        self.metrics.go_on_from(metrics_position, kept_metrics)
        self._record_changes(steps, changes)

    def config_changes(self) -> list[State]:
        """What each resume has changed, and at which step. Empty if changes.json is missing or damaged."""
        try:
            records = json.loads((self.path / "changes.json").read_bytes())
            return [{"steps": int(each["steps"]), "changes": list(map(str, each["changes"]))} for each in records]
        except (OSError, ValueError, LookupError, TypeError):
            return []

    def sync_metrics(self) -> None:
        """Put the metrics on the disk, so that no checkpoint is ahead of them after a power cut.

        A failure here is no reason to fail a save, so it is ignored.
        """
        with suppress(OSError):
            durable.sync_file(self.metrics.path)

    def _set_aside_metrics_after(self, iteration: int) -> bytes:
        """Move later lines out of metrics.jsonl, and return what stays."""
        kept, later = self.metrics.split_after(iteration)
        if later:
            target = durable.unused_path(self.store.aside, self.metrics.path.name)
            durable.write_atomically(target, later)
            with self.metrics.path.open("r+b") as file:
                file.truncate(len(kept))
            log.info("Set aside %d later line(s) of metrics as %s.", len(later.splitlines()), target)
        return kept

    def _write_config(self, config_toml: str) -> None:
        path = self.path / "config.toml"
        durable.write_atomically(path, updated_text(path, config_toml).encode())

    def _record_changes(self, steps: int, changes: Sequence[str]) -> None:
        """Add to changes.json. Records from this step on belong to training that was set aside, so they go."""
        before = self.config_changes()
        records = [record for record in before if record["steps"] < steps]
        if changes:
            records.append({"steps": steps, "changes": changes})
        if records != before:
            durable.write_atomically(self.path / "changes.json", json.dumps(records, indent=1).encode())
