"""The files of one run."""

import json
import logging
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from scrimmage.checkpoints import durable
from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.locating import ORIGIN_FILE, origin_of, recorded_origin
from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.checkpoints.trust import needing_trust, remember_names
from scrimmage.config.editing import updated_text
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.metrics.log import MetricsLog
from scrimmage.training.changes import Changes

log = logging.getLogger(__name__)


class RunFolder:
    """A run's config.toml, metrics.jsonl, changes.json and checkpoints."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = CheckpointStore(path)
        self.metrics = MetricsLog(path / "metrics.jsonl")
        self.config_file = path / "config.toml"
        self._changes_file = path / "changes.json"

    def begin(self, checkpoint: Checkpoint | None, config: RunConfig, changes: Changes | None = None) -> None:
        """Make the folder agree with the checkpoint that training goes on from, or with a new run if it is None.

        Later checkpoints and metrics are set aside, not deleted.
        """
        manifest = checkpoint.manifest if checkpoint else None
        self._write_config(config)  # first, since it may be refused
        self.store.set_aside_after(checkpoint)
        last_line = self._set_aside_metrics_after(manifest.iteration if manifest else 0)
        self.metrics.go_on_from(manifest.metrics_position if manifest else [], last_line)
        self.store.code.add_missing(config.code_files())
        self._record_changes(manifest.steps if manifest else 0, changes)

    def recorded_changes(self) -> list[State]:
        """What each resume has changed, and at which step. Empty if changes.json is missing or damaged."""
        return self._read_changes() or []

    def sync_metrics(self) -> None:
        """Put the metrics on the disk, so that no checkpoint is ahead of them after a power cut.

        A failure here is no reason to fail a save, so it is ignored.
        """
        with suppress(OSError):
            durable.sync_file(self.metrics.path)

    def _set_aside_metrics_after(self, iteration: int) -> bytes:
        """Move later lines out of metrics.jsonl, and return the last line that stays."""
        length, last_line = self.metrics.end_of(iteration)
        if self.metrics.path.exists() and self.metrics.path.stat().st_size > length:
            target = durable.unused_path(self.store.aside, self.metrics.path.name)
            with self.metrics.path.open("r+b") as file:
                file.seek(length)
                with target.open("wb") as later:
                    shutil.copyfileobj(file, later)
                durable.sync_file(target)
                file.truncate(length)
            log.info("Set aside the later lines of metrics as %s.", target)
        return last_line

    def _write_config(self, config: RunConfig) -> None:
        text = updated_text(self.config_file, config)
        remember_names(needing_trust(config.model_dump(mode="json")), self.path, origin_of(self.path))
        if not self.config_file.exists():
            self._write_origin()  # first, so that no kill leaves a new run that looks like a stranger's
        try:
            durable.rewrite(self.config_file, text.encode())
        except PermissionError:
            if not self.config_file.is_file():
                raise
            # The next resume would read the old settings from it.
            raise UserError(
                f"{self.config_file} is locked by another program or read-only, so it cannot take the new settings. "
                "Close it or make it writable, and resume again."
            ) from None
        self._write_origin()

    def _write_origin(self) -> None:
        origin = origin_of(self.path)
        if origin != recorded_origin(self.path):
            durable.write_atomically(self.path / ORIGIN_FILE, origin.encode())

    def _read_changes(self) -> list[State] | None:
        """The records in changes.json, or None if the file is damaged."""
        try:
            return [
                {
                    "steps": int(each["steps"]),
                    "time": each.get("time") and datetime.fromisoformat(each["time"]).isoformat(),
                    "changes": list(map(str, each["changes"])),
                    "code": {path: [str(old), str(new)] for path, (old, new) in each.get("code", {}).items()},
                }
                for each in json.loads(self._changes_file.read_bytes())
            ]
        except FileNotFoundError:
            return []
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None

    def _record_changes(self, steps: int, changes: Changes | None) -> None:
        """Add to changes.json. Records from this step on belong to training that was set aside, so they go."""
        before = self._read_changes()
        if before is None:
            target = durable.unused_path(self.store.aside, self._changes_file.name)
            durable.replace(self._changes_file, target)
            log.warning("%s is damaged, and is set aside as %s.", self._changes_file, target)
            before = []
        records = [record for record in before if record["steps"] < steps]
        if changes and changes.lines:
            now = datetime.now(UTC).isoformat(timespec="seconds")
            records.append({"steps": steps, "time": now, "changes": changes.lines, "code": changes.code})
        if records != before:
            try:
                durable.rewrite(self._changes_file, json.dumps(records, indent=1).encode())
            except PermissionError:
                log.warning(
                    "%s is locked by another program, so the report will not mark these changes.", self._changes_file
                )
