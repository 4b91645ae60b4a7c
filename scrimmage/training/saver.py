"""Saves the controller when it is time, on a thread of its own, and again when that fails."""

import logging
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from scrimmage.checkpoints.config import CheckpointConfig
from scrimmage.checkpoints.format import Checkpoint, Manifest
from scrimmage.checkpoints.named import code_in_config
from scrimmage.controller.base import Controller
from scrimmage.controller.saving import pending_steps, save_parts
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.state import State
from scrimmage.metrics.log import Metrics
from scrimmage.training.run_folder import RunFolder
from scrimmage.usercode.references import files_needed

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 60.0


class Saver:
    """Writes one checkpoint at a time, in the background, and then prunes the old ones.

    `parent` is the checkpoint that the run went on from, or None for a new run. `is_saved` says that the controller,
    as it stands, is on the disk already or has nothing worth saving.
    """

    def __init__(
        self,
        controller: Controller[Any],
        folder: RunFolder,
        config: CheckpointConfig,
        run_config: State,
        parent: Checkpoint | None,
        *,
        is_saved: bool = True,
    ) -> None:
        self.run_id = parent.manifest.run_id if parent else uuid.uuid4().hex
        self.newest = parent.path if parent else None
        self.is_closing = False  # the last save has begun
        self.more_parts: dict[str, Callable[[], State]] = {}  # beside the controller's
        self.carried_snapshots: dict[str, State] = {}  # of a league that is turned off
        self.before_saving: Callable[[], None] = lambda: None  # brings the controller's state up to date
        self._controller = controller
        self._folder = folder
        self._config = config
        self._run_config = run_config
        self._code = files_needed(code_in_config(run_config).values())
        self._sequence = folder.store.next_sequence()
        self._saved_at: tuple[int, int] | None = controller.position if is_saved else None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="checkpoint")
        self._writing: Future[None] | None = None
        self._retry_delay = _FIRST_RETRY_SECONDS
        self._restart_timer()

    def reason(self) -> str | None:
        """Why a save is due, or None if it is not."""
        if self._writing is not None and self._writing.done():
            self.settle()
        now = time.monotonic()
        if self._retry_at is not None:
            return "retry" if now >= self._retry_at else None
        every_steps = self._config.every_steps
        if every_steps and self._controller.steps // every_steps > self._last_steps // every_steps:
            return "steps"
        every_seconds = self._config.every_seconds
        return "seconds" if every_seconds and now - self._last_time >= every_seconds else None

    def save(self, reason: str, metrics: Metrics) -> None:
        """Take a snapshot and begin to write it. This waits only if the save before is still being written."""
        self.settle()
        controller = self._controller
        is_saved = self._saved_at == controller.position
        if not is_saved:
            self.before_saving()
        self._restart_timer()
        if is_saved:
            return
        config = self._config
        parts = save_parts(controller, with_buffer=config.save_buffer, with_pending=config.save_pending)
        parts |= {name: state_dict() for name, state_dict in self.more_parts.items()}
        snapshots = dict(controller.league.snapshots) if controller.league else self.carried_snapshots
        manifest = Manifest(
            run_id=self.run_id,
            sequence=self._sequence,
            parent=self.newest.name if self.newest else None,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            reason=reason,
            steps=sum(parts["training"]["role_steps"].values()),
            iteration=controller.iteration,
            pending_steps=sum(pending_steps(controller).values()) if config.save_pending else 0,
            metrics=dict(metrics),
            config=self._run_config,
            metrics_position=self._folder.metrics.position,
            snapshots=sorted(snapshots),
        )
        self._sequence += 1
        self._writing = self._thread.submit(self._write, manifest, parts, snapshots)
        self._saved_at = controller.position

    def save_last(self, reason: str, metrics: Metrics) -> None:
        """Save, try once more if that fails, and wait until the checkpoint is on the disk."""
        self.is_closing = True
        with suppress(OSError):
            self._folder.metrics.flush()
        self.save(reason, metrics)
        if self.settle() is not None:
            self.save(reason, metrics)
        error = self._wait()
        self._thread.shutdown()
        if error is not None:
            earlier = f"The newest good checkpoint is {self.newest}." if self.newest else "There is no earlier one."
            raise ScrimmageError(f"The last checkpoint could not be saved: {error}. {earlier}")

    def settle(self) -> OSError | None:
        """Wait for the save that is being written, if any. If it failed, plan another try and return its error."""
        error = self._wait()
        if error is not None:
            delay = self._retry_delay
            self._retry_delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
            self._retry_at: float | None = time.monotonic() + delay
            self._saved_at = None
            log.warning("A save failed (%s). Earlier checkpoints are intact. Trying again within %.0f s.", error, delay)
        return error

    def _wait(self) -> OSError | None:
        writing, self._writing = self._writing, None
        if writing is not None:
            try:
                writing.result()
            except OSError as error:
                return error
            self._retry_delay = _FIRST_RETRY_SECONDS
        return None

    def _restart_timer(self) -> None:
        self._last_steps = self._controller.steps
        self._last_time = time.monotonic()
        self._retry_at = None

    def _write(self, manifest: Manifest, parts: dict[str, State], snapshots: dict[str, State]) -> None:
        """Write the checkpoint and prune. This runs on the saver's own thread."""
        self._folder.sync_metrics()  # its lines must be on the disk before the checkpoint is
        self.newest = self._folder.store.commit(manifest, parts, snapshots, self._code)
        try:
            self._folder.store.prune(self._config)
        except OSError as error:
            log.warning("Pruning failed (%s). The next save tries again.", error)
