"""The files of one run."""

import logging
from contextlib import suppress
from pathlib import Path

from scrimmage.checkpoints import durable
from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.metrics.log import MetricsLog

log = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = CheckpointStore(path)
        self.metrics = MetricsLog(path / "metrics.jsonl")

    def begin(self, checkpoint: Checkpoint | None, config_toml: str) -> None:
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

    def sync_metrics(self) -> None:
        """So that a checkpoint is not ahead of the metrics after a power cut. It is no reason to fail a save."""
        with suppress(OSError):
            durable.sync_file(self.metrics.path)
