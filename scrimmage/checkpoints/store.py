"""A run's checkpoints folder: finding, committing, setting aside and pruning."""

import logging
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import TypeVar

from scrimmage.checkpoints import durable, included
from scrimmage.checkpoints.config import CheckpointConfig
from scrimmage.checkpoints.format import (
    MANIFEST,
    Checkpoint,
    DamagedCheckpointError,
    Manifest,
    PrunedError,
    write_checkpoint,
)
from scrimmage.checkpoints.kept_code import KeptCode, version_of
from scrimmage.checkpoints.locating import origin_of, relative_path
from scrimmage.checkpoints.migrations import migrate_references
from scrimmage.checkpoints.named import convert_config, convert_networks, convert_part
from scrimmage.checkpoints.retention import sequences_to_keep
from scrimmage.checkpoints.snapshots import SnapshotStore, steps_of
from scrimmage.core.errors import ScrimmageError, UserError, suggestion
from scrimmage.core.notices import warn_once
from scrimmage.core.state import State
from scrimmage.usercode.sources import Files

log = logging.getLogger(__name__)

_NAME = re.compile(r"(\d{12,})-(\d{6,})")  # steps, sequence
_INCOMPLETE = ".incomplete-"
_DELETING = ".deleting-"
_MOST_READS = 200

Result = TypeVar("Result")


class CheckpointStore:
    """The checkpoints of one run. It touches only folders that are named as it names them."""

    def __init__(self, run_dir: Path) -> None:
        self.run_dir = run_dir
        self.folder = run_dir / "checkpoints"
        self.aside = run_dir / "set_aside"
        self.snapshots = SnapshotStore(run_dir)
        self.code = KeptCode(run_dir)
        self._id_file = run_dir / "run_id"
        self._opened: dict[Path, Checkpoint] = {}

    def paths(self) -> list[Path]:
        """This run's checkpoints, from the oldest to the newest. One too damaged to name its run is included."""
        paths = sorted(self._entries(self.folder), key=_sequence_of)
        run_ids = {each.path: each.manifest.run_id for each in map(self._open, reversed(paths)) if each}
        own_id = self._own_id_among(run_ids.values())
        return [path for path in paths if run_ids.get(path, own_id) == own_id]

    def recorded_run_id(self) -> str | None:
        """The id of the run that this folder belongs to. None until its first checkpoint is committed."""
        if not self._id_file.is_file():
            return None
        return self._id_file.read_text("utf-8-sig", "replace").strip()

    def newest_good(self, part: str | None = None) -> Checkpoint | None:
        """The newest checkpoint that is whole, or whose one `part` is. None if there are no checkpoints at all."""
        problems = []
        for path in reversed(self.paths()):
            try:
                checkpoint = Checkpoint.open(path)
                checkpoint.verify(part)
            except DamagedCheckpointError as error:
                problems.append(str(error))
                continue
            for problem in problems:
                log.warning("%s Passing over it for %s.", problem, path.name)
            return checkpoint
        if problems:
            headline = f"No checkpoint in {self.folder} is good."
            fix = "Restore one from a backup, or start again in another run folder."
            raise ScrimmageError("\n".join([headline, *problems, fix]))
        return None

    def next_sequence(self) -> int:
        """A number for the next checkpoint that no earlier one has, even one that was set aside."""
        paths = self._entries(self.folder) + self._entries(self.aside)
        return max(map(_sequence_of, paths), default=0) + 1

    def set_aside_after(self, checkpoint: Checkpoint | None) -> None:
        """Make `checkpoint` the newest, and clear what an interrupted save or pruning left."""
        last = checkpoint.manifest.sequence if checkpoint else 0
        later = [path for path in self.paths() if _sequence_of(path) > last]
        # The newest goes last: a kill on the way then leaves the run as it was, not at some point in between.
        for path in later:
            self._set_aside(path, "a later checkpoint")
        for path in self._entries(self.folder, _INCOMPLETE):
            self._set_aside(path, "an incomplete save")
        self._finish_deleting()
        if checkpoint:
            self._record_run_id(checkpoint.manifest.run_id)

    def commit(
        self,
        manifest: Manifest,
        parts: dict[str, State],
        snapshots: dict[str, State] | None = None,
        code: Files | None = None,
    ) -> Path:
        """Write a checkpoint and return its path. It appears whole, by one rename, or not at all.

        `code` has the user's files. All paths are given in full, and stored relative to the run folder.
        """
        code = code or {}
        relative = partial(relative_path, self.run_dir)
        manifest.config = convert_config(manifest.config, relative)
        manifest.code = {relative(path.as_posix()): version_of(text) for path, text in code.items()}
        manifest.origin = origin_of(self.run_dir)
        parts = {part: convert_part(part, state, relative) for part, state in parts.items()}
        path = self.folder / f"{manifest.steps:012d}-{manifest.sequence:06d}"
        incomplete = path.with_name(_INCOMPLETE + path.name)
        try:
            self.snapshots.add_missing(snapshots or {})
            self.code.add_missing(code)
            write_checkpoint(incomplete, manifest, parts)
            durable.replace(incomplete, path)
        except Exception:
            shutil.rmtree(incomplete, ignore_errors=True)
            raise
        durable.sync_folder(self.folder)
        self._record_run_id(manifest.run_id)
        return path

    def prune(self, config: CheckpointConfig) -> None:
        """Delete the checkpoints that no rule or pin keeps, and the snapshots that only they used."""
        # A damaged checkpoint is never pruned, and never counts as kept.
        whole = [each for each in map(self._open, self.paths()) if each and each.has_its_files]
        manifests = [each.manifest for each in whole]
        kept = sequences_to_keep(manifests, config)
        to_delete = [each.path for each in whole if each.manifest.sequence not in kept and not each.is_pinned]
        if to_delete and config.keep_best and not _check_best_metric(manifests, config):
            return
        for path in to_delete:
            try:
                durable.replace(path, path.with_name(_DELETING + path.name))  # so that no half of it is ever found
                del self._opened[path]
            except OSError as error:
                log.warning("An old checkpoint could not be removed (%s). The next save tries again.", error)
        self._finish_deleting()
        self._prune_snapshots()

    def read_snapshots(self, checkpoint: Checkpoint) -> dict[str, State]:
        """The checkpoint's snapshots. A damaged one is left out: that costs the league only one opponent."""
        snapshots = {}
        for name in checkpoint.manifest.snapshots:
            state = self.snapshots.read(name)
            if state is None:
                path = self.snapshots.path(name)
                log.warning("The snapshot %s is damaged or missing. The league goes on without it.", path)
            else:
                snapshots[name] = convert_networks(migrate_references(state), checkpoint.locator)
        return checkpoint.if_trusted(snapshots, "snapshots")

    def _record_run_id(self, run_id: str) -> None:
        if self.recorded_run_id() != run_id:
            durable.write_atomically(self._id_file, run_id.encode())

    def _own_id_among(self, run_ids: Iterable[str]) -> str | None:
        """The recorded id, or if that is missing or damaged, the commonest of the checkpoints' ids."""
        recorded = self.recorded_run_id()
        counts = Counter(run_ids)
        if recorded in counts or not counts:
            return recorded
        commonest, _ = counts.most_common(1)[0]
        if recorded is None:
            return commonest
        is_well_formed = re.fullmatch(r"[0-9a-f]{32}", recorded) is not None
        is_alike = SequenceMatcher(None, recorded, commonest).ratio() > 0.6  # two random ids share about a quarter
        if is_well_formed and not is_alike:
            return recorded  # it is whole, and these checkpoints are another run's
        warn_once(log, f"{self._id_file} is damaged. The checkpoints' own id is used, and a resume repairs the file.")
        return commonest

    def _set_aside(self, path: Path, description: str) -> None:
        target = durable.unused_path(self.aside, path.name.lstrip("."))
        durable.replace(path, target)
        log.info("Set aside %s as %s.", description, target)

    def _prune_snapshots(self) -> None:
        """Delete the snapshots that no checkpoint uses. Those set aside, renamed or copied keep theirs too."""
        unused = self.snapshots.names()
        if not unused:
            return
        for folder in (self.folder, self.aside):
            for path in filter(is_checkpoint, folder.glob("*")):
                if checkpoint := self._open(path):
                    unused -= set(checkpoint.manifest.snapshots)
                elif steps := _NAME.search(path.name):  # a damaged checkpoint may need any earlier snapshot
                    unused = {name for name in unused if steps_of(name) > int(steps[1])}
        for name in unused:
            self.snapshots.path(name).unlink()

    def _open(self, path: Path) -> Checkpoint | None:
        """The checkpoint, whose manifest is read only once. None if that cannot be read."""
        if path not in self._opened:
            with suppress(ScrimmageError):
                self._opened[path] = Checkpoint.open(path)
        return self._opened.get(path)

    def _finish_deleting(self) -> None:
        for path in self._entries(self.folder, _DELETING):
            shutil.rmtree(path, ignore_errors=True)

    @staticmethod
    def _entries(folder: Path, prefix: str = "") -> list[Path]:
        """The subfolders whose names are `prefix` and then a checkpoint's name."""
        # scandir gives names and types together. With two reads, a trainer could prune the folder in between.
        try:
            names = [entry.name for entry in os.scandir(folder) if entry.name.startswith(prefix) and entry.is_dir()]
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [folder / name for name in names if _NAME.fullmatch(name.removeprefix(prefix))]


def _check_best_metric(manifests: Iterable[Manifest], config: CheckpointConfig) -> bool:
    """Whether any checkpoint has `best_metric`. If it is misspelt, pruning would delete the best ones."""
    metric = config.best_metric.removeprefix("-")
    known = {name for manifest in manifests for name in manifest.metrics}
    if known and metric not in known:
        log.warning("Nothing is pruned until there is a metric %r. %s", metric, suggestion(metric, sorted(known)))
    return metric in known


def _sequence_of(path: Path) -> int:
    """The sequence number in a checkpoint's name. It counts saves, and rises even when the steps go back."""
    return int(path.name.rpartition("-")[2])


def is_checkpoint(path: Path) -> bool:
    """Whether the folder is a checkpoint, perhaps a renamed one or one that has lost its manifest."""
    if (path / MANIFEST).is_file():
        return True
    return path.is_dir() and _NAME.fullmatch(path.name) is not None


def find_checkpoint(path: Path, part: str | None = None) -> Checkpoint:
    """Open `path` if it is a checkpoint or an included bot. If it is a run, open its newest good checkpoint."""
    path = included.folder_of(path)
    if is_checkpoint(path):
        return Checkpoint.open(path)
    checkpoint = CheckpointStore(path).newest_good(part)
    if checkpoint is None:
        problem = "holds no checkpoint" if path.exists() else "does not exist"
        hint = " For another trainer's bot, use `scrimmage import` first." if path.exists() else ""
        raise UserError(f"{path} {problem}. Give a run folder, or one of the folders in its checkpoints/." + hint)
    return checkpoint


def read_whole(read: Callable[[], Result]) -> Result:
    """Call a function that finds a checkpoint and reads from it, and again if a trainer prunes that one meanwhile."""
    for _ in range(_MOST_READS):
        with suppress(PrunedError):
            return read()
    return read()
