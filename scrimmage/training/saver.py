"""Saves the controller when it is time, and again when that fails."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from scrimmage.checkpoints.config import CheckpointConfig
from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.named import code_in_config
from scrimmage.checkpoints.timing import SaveTimer
from scrimmage.checkpoints.writer import CheckpointWriter
from scrimmage.controller.base import Controller
from scrimmage.controller.saving import pending_steps, save_parts
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.state import State
from scrimmage.metrics.log import Metrics
from scrimmage.training.run_folder import RunFolder
from scrimmage.usercode.references import files_needed

log = logging.getLogger(__name__)


class Saver:
    """`is_saved` says that the controller, as it stands, is on the disk already or has nothing worth saving."""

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
        self._controller = controller
        self._folder = folder
        self._config = config
        self._run_config = run_config
        self._timer = SaveTimer(config, controller.steps)
        self._writer = CheckpointWriter(folder.store, config, parent, files_needed(code_in_config(run_config).values()))
        self._saved_at: tuple[int, int] | None = controller.position if is_saved else None
        self.run_id = self._writer.run_id
        self.is_closing = False  # the last save has begun
        self.more_parts: dict[str, Callable[[], State]] = {}  # beside the controller's
        self.before_saving: Callable[[], None] = lambda: None  # brings the controller's state up to date

    @property
    def newest(self) -> Path | None:
        return self._writer.newest

    def reason(self) -> str | None:
        """Why a save is due, or None if it is not."""
        if self._writer.is_done:
            self.settle()
        return self._timer.reason(self._controller.steps)

    def save(self, reason: str, metrics: Metrics) -> None:
        """Take a snapshot and hand it to the writer. It waits only if the save before is still being written."""
        self.settle()
        is_saved = self._saved_at == self._controller.position
        if not is_saved:
            self.before_saving()
        self._timer.started(self._controller.steps)
        if is_saved:
            return
        config = self._config
        controller = self._controller
        parts = save_parts(controller, with_buffer=config.save_buffer, with_pending=config.save_pending)
        parts |= {name: state_dict() for name, state_dict in self.more_parts.items()}
        self._writer.start(
            parts,
            dict(controller.league.snapshots) if controller.league else {},
            self._folder.sync_metrics,
            reason=reason,
            steps=sum(parts["training"]["role_steps"].values()),
            iteration=controller.iteration,
            pending_steps=sum(pending_steps(controller).values()) if config.save_pending else 0,
            metrics=dict(metrics),
            metrics_position=self._folder.metrics.position,
            config=self._run_config,
        )
        self._saved_at = self._controller.position

    def save_last(self, reason: str, metrics: Metrics) -> None:
        """Save, try once more if that fails, and wait until the checkpoint is on the disk."""
        self.is_closing = True
        with suppress(OSError):
            self._folder.metrics.flush()
        self.save(reason, metrics)
        if self._writer.is_writing and self.settle() is not None:
            self.save(reason, metrics)
        error = self._writer.wait()
        self._writer.close()
        if error is not None:
            earlier = f"The newest good checkpoint is {self.newest}." if self.newest else "There is no earlier one."
            raise ScrimmageError(f"The last checkpoint could not be saved: {error}. {earlier}")

    def settle(self) -> OSError | None:
        """Wait for the save that is being written, if any. Returns its error."""
        if not self._writer.is_writing:
            return None
        error = self._writer.wait()
        if error is None:
            self._timer.succeeded()
        else:
            self._saved_at = None
            delay = self._timer.failed()
            log.warning("A save failed (%s). Earlier checkpoints are intact. Trying again within %.0f s.", error, delay)
        return error
