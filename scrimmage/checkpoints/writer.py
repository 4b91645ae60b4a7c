"""Writes checkpoints on a thread of its own, one at a time."""

import logging
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from scrimmage.checkpoints.config import CheckpointConfig
from scrimmage.checkpoints.format import Checkpoint, Manifest
from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.core.state import State
from scrimmage.usercode.sources import Files

log = logging.getLogger(__name__)


class CheckpointWriter:
    """Saves and prunes in the background. Call `wait` after each `start`, before the next.

    `parent` is the checkpoint that the run went on from, or None for a new run. `code` has the user's files.
    """

    def __init__(
        self, store: CheckpointStore, config: CheckpointConfig, parent: Checkpoint | None, code: Files
    ) -> None:
        self._code = code
        self._store = store
        self._config = config
        self.run_id = parent.manifest.run_id if parent else uuid.uuid4().hex
        self._sequence = store.next_sequence()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="checkpoint")
        self._writing: Future[None] | None = None
        self.newest: Path | None = parent.path if parent else None

    @property
    def is_writing(self) -> bool:
        """Whether a save has been started and not yet waited for."""
        return self._writing is not None

    @property
    def is_done(self) -> bool:
        """Whether that save has ended, so that `wait` would return at once."""
        return self._writing is not None and self._writing.done()

    def start(
        self, parts: dict[str, State], snapshots: dict[str, State], first: Callable[[], None], **summary: Any
    ) -> None:
        """Begin to save, and return at once.

        `first` runs on the writer's thread, to flush what must be on the disk before this checkpoint is.
        `summary` holds the other fields of the manifest.
        """
        assert self._writing is None, "wait for the save before"
        created = datetime.now(UTC).isoformat(timespec="seconds")
        parent = self.newest.name if self.newest else None
        manifest = Manifest(self.run_id, self._sequence, parent, created, **summary)
        manifest.snapshots = sorted(snapshots)
        self._sequence += 1
        self._writing = self._thread.submit(self._write, manifest, parts, snapshots, first)

    def wait(self) -> OSError | None:
        """Wait for the current save, and return its OSError if it failed."""
        writing = self._writing
        if writing is None:
            return None
        self._writing = None
        try:
            writing.result()
        except OSError as error:
            return error
        return None

    def close(self) -> None:
        """Let any save end, and stop the thread."""
        self._thread.shutdown()

    def _write(
        self, manifest: Manifest, parts: dict[str, State], snapshots: dict[str, State], first: Callable[[], None]
    ) -> None:
        first()
        self.newest = self._store.commit(manifest, parts, snapshots, self._code)
        try:
            self._store.prune(self._config)
        except OSError as error:
            log.warning("Pruning failed (%s). The next save tries again.", error)
