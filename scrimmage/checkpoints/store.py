"""A run's checkpoints folder: finding, committing, setting aside and pruning."""

import logging
import re
import shutil
from contextlib import suppress
from pathlib import Path

from scrimmage.checkpoints import durable
from scrimmage.checkpoints.config import CheckpointConfig
from scrimmage.checkpoints.format import MANIFEST, Checkpoint, DamagedCheckpointError, Manifest, write_checkpoint
from scrimmage.checkpoints.retention import sequences_to_keep
from scrimmage.checkpoints.snapshots import SnapshotStore
from scrimmage.core.errors import ScrimmageError, UserError, suggestion
from scrimmage.core.state import State

log = logging.getLogger(__name__)

_NAME = re.compile(r"(\d{12,})-(\d{6,})")  # steps, sequence
_INCOMPLETE = ".incomplete-"
_DELETING = ".deleting-"


class CheckpointStore:
    """Looks only at folders with names of its own making."""

    def __init__(self, run_dir: Path) -> None:
        self.run_dir = run_dir
        self.folder = run_dir / "checkpoints"
        self.aside = run_dir / "set_aside"
        self.snapshots = SnapshotStore(run_dir)
        self._id_file = run_dir / "run_id"
        self._manifests: dict[Path, Manifest] = {}

    def paths(self) -> list[Path]:
        """This run's checkpoints, from the oldest to the newest. Those too damaged to say whose they are count."""
        run_id = self.recorded_run_id()
        paths = sorted(self._entries(self.folder), key=sequence_of)
        return [path for path in paths if not run_id or not (own := self._manifest(path)) or own.run_id == run_id]

    def recorded_run_id(self) -> str | None:
        """There from the first commit on."""
        return self._id_file.read_text().strip() if self._id_file.is_file() else None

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
            raise ScrimmageError(
                "\n".join([f"No checkpoint in {self.folder} is good.", *problems])
                + "\nRestore one from a backup, or start again in another run folder."
            )
        return None

    def next_sequence(self) -> int:
        return max(map(sequence_of, self._entries(self.folder) + self._entries(self.aside)), default=0) + 1

    def set_aside_after(self, checkpoint: Checkpoint | None) -> None:
        """Make `checkpoint` the newest, and clear what an interrupted save or pruning left."""
        last = checkpoint.manifest.sequence if checkpoint else 0
        later = [path for path in self.paths() if sequence_of(path) > last]
        # The newest goes last: a kill on the way then leaves the run as it was, not at some point in between.
        for path in later + self._entries(self.folder, _INCOMPLETE):
            target = durable.unused_path(self.aside, path.name.lstrip("."))
            durable.replace(path, target)
            log.info("Set aside %s as %s.", "a later checkpoint" if path in later else "an incomplete save", target)
        self._finish_deleting()

    def commit(self, manifest: Manifest, parts: dict[str, State], snapshots: dict[str, State] | None = None) -> Path:
        """The checkpoint appears whole, by one rename, or not at all."""
        path = self.folder / checkpoint_name(manifest)
        incomplete = path.with_name(_INCOMPLETE + path.name)
        try:
            self.snapshots.add_missing(snapshots or {})
            write_checkpoint(incomplete, manifest, parts)
            durable.replace(incomplete, path)
        except Exception:
            shutil.rmtree(incomplete, ignore_errors=True)
            raise
        durable.sync_folder(self.folder)
        if self.recorded_run_id() != manifest.run_id:
            durable.write_atomically(self._id_file, manifest.run_id.encode())
        return path

    def prune(self, config: CheckpointConfig) -> None:
        own = {path: manifest for path in self.paths() if (manifest := self._manifest(path))}
        kept = sequences_to_keep(list(own.values()), config)
        doomed = [
            path for path, each in own.items() if each.sequence not in kept and not Checkpoint(path, each).is_pinned
        ]
        known = {name for manifest in own.values() for name in manifest.metrics}
        if doomed and config.keep_best and (metric := config.best_metric.removeprefix("-")) not in known:
            if known:
                log.warning(
                    "Nothing is pruned until there is a metric %r. %s", metric, suggestion(metric, sorted(known))
                )
            return
        for path in doomed:
            try:
                durable.replace(path, path.with_name(_DELETING + path.name))  # so that no half of it is ever found
                del self._manifests[path]
            except OSError as error:
                log.warning("An old checkpoint could not be removed (%s). The next save tries again.", error)
        self._finish_deleting()
        self._prune_snapshots()

    def read_snapshots(self, checkpoint: Checkpoint) -> dict[str, State]:
        """A damaged snapshot costs the league one opponent, which is no reason to give up a checkpoint."""
        snapshots = {name: self.snapshots.read(name) for name in checkpoint.manifest.snapshots}
        for name in [name for name, state in snapshots.items() if state is None]:
            log.warning(
                "The snapshot %s is damaged or missing. The league goes on without it.", self.snapshots.path(name)
            )
        return {name: state for name, state in snapshots.items() if state is not None}

    def _prune_snapshots(self) -> None:
        """Checkpoints that were set aside, renamed or copied keep theirs too."""
        unused = self.snapshots.names()
        for file in [*self.folder.glob(f"*/{MANIFEST}"), *self.aside.glob(f"*/{MANIFEST}")] if unused else []:
            if manifest := self._manifest(file.parent):
                unused -= set(manifest.snapshots)
        self.snapshots.remove(unused)

    def _manifest(self, path: Path) -> Manifest | None:
        if path not in self._manifests:
            with suppress(ScrimmageError):
                self._manifests[path] = Checkpoint.open(path).manifest
        return self._manifests.get(path)

    def _finish_deleting(self) -> None:
        for path in self._entries(self.folder, _DELETING):
            shutil.rmtree(path, ignore_errors=True)

    @staticmethod
    def _entries(folder: Path, prefix: str = "") -> list[Path]:
        entries = folder.glob(f"{prefix}*")
        return [path for path in entries if _NAME.fullmatch(path.name.removeprefix(prefix)) and path.is_dir()]


def checkpoint_name(manifest: Manifest) -> str:
    return f"{manifest.steps:012d}-{manifest.sequence:06d}"


def sequence_of(path: Path) -> int:
    return int(path.name.rpartition("-")[2])


def is_checkpoint(path: Path) -> bool:
    return (path / MANIFEST).is_file() or (path.is_dir() and _NAME.fullmatch(path.name) is not None)


def find_checkpoint(path: Path, part: str | None = None) -> Checkpoint:
    """`path` is a checkpoint, or a run whose newest good checkpoint is meant."""
    checkpoint = Checkpoint.open(path) if is_checkpoint(path) else CheckpointStore(path).newest_good(part)
    if checkpoint is None:
        problem = "holds no checkpoint" if path.exists() else "does not exist"
        raise UserError(f"{path} {problem}. Give a run folder, or one of the folders in its checkpoints/.")
    return checkpoint
