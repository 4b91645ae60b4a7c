"""One checkpoint: a manifest, and a JSON file and a safetensors file for each part. See docs/checkpoints.md."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load, save_file

from scrimmage.checkpoints import home
from scrimmage.checkpoints.durable import sync_file, sync_folder
from scrimmage.checkpoints.locating import Locator
from scrimmage.checkpoints.migrations import FORMAT, migrate, migrate_config
from scrimmage.checkpoints.migrations.context import Context, Shapes
from scrimmage.checkpoints.named import convert_config, convert_part
from scrimmage.checkpoints.refusal import code_in_state
from scrimmage.checkpoints.trees import arrays_sha256, join_tree, split_tree
from scrimmage.checkpoints.trust import is_trusted, require_trust
from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.core.state import State

MANIFEST = "manifest.json"
STAGES = "stages"  # the part that says which stages the run had entered
_FILE_MANAGERS_FILES = ("thumbs.db", "desktop.ini")


class DamagedCheckpointError(ScrimmageError):
    """A file is not as it was written. A run then goes back to an older checkpoint."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"The checkpoint {path} is damaged: {problem}.")
        self.problem = problem


class PrunedError(ScrimmageError):
    """A running trainer has deleted the checkpoint that was being read. `store.read_whole` then begins again."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"The checkpoint {path} was pruned while it was being read. Pin it, or give the run folder.")


@dataclass
class Manifest:
    """A checkpoint's metadata. The fields' names are the keys of manifest.json."""

    run_id: str
    sequence: int
    parent: str | None
    created: str
    reason: str
    steps: int
    iteration: int
    pending_steps: int
    metrics: dict[str, float | None]  # the newest value of each
    config: State  # with paths as the run stores them
    metrics_position: list[str] = field(default_factory=list)  # the last lines of metrics.jsonl
    snapshots: list[str] = field(default_factory=list)  # those in the run's snapshots folder that it needs
    weights_sha256: str = ""
    files: dict[str, State] = field(default_factory=dict)
    format: int = FORMAT
    code: dict[str, str] = field(default_factory=dict)  # the version of each of the user's files, by its path
    origin: str | None = None  # stands for where the run folder was; see locating.py
    signature: str | None = None  # see trust.py


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint on the disk. It is only ever read, and each file is checked against the manifest as it is."""

    path: Path
    manifest: Manifest
    manifest_hash: str  # of the file
    content_hash: str  # of what its signature vouches for

    @classmethod
    def open(cls, path: Path) -> "Checkpoint":
        """Read and check the manifest alone."""
        text = _read(path, MANIFEST)
        try:
            data = json.loads(text)
            version = int(data["format"])
            checksum = data.pop("checksum", None)
        except (ValueError, LookupError, TypeError):
            raise DamagedCheckpointError(path, f"{MANIFEST} is unreadable") from None
        if version > FORMAT:  # before the checksum, which a newer format may make in another way
            raise UserError(
                f"The checkpoint {path} has format {version}, which is newer than this program's {FORMAT}. "
                "Upgrade Scrimmage to open it."
            )
        if checksum != _json_checksum(data):
            raise DamagedCheckpointError(path, f"{MANIFEST} does not match its checksum")
        try:
            manifest = Manifest(**{entry.name: data[entry.name] for entry in fields(Manifest) if entry.name in data})
        except TypeError:
            raise DamagedCheckpointError(path, f"{MANIFEST} lacks some of its keys") from None
        return cls(path, manifest, hashlib.sha256(text).hexdigest(), _json_checksum(data | {"signature": None}))

    @cached_property
    def run_dir(self) -> Path:
        """The run folder that it is in. For one that was taken out of its run, the place where that would be."""
        for path in (Path(os.path.abspath(self.path)), self.path.resolve()):  # noqa: PTH100  (either may be a link)
            if path.parent.name in ("checkpoints", "set_aside"):
                return path.parents[1]
        return path / "runs" / "run"  # inside it, so that its paths lead to nothing that happens to lie around

    @cached_property
    def locator(self) -> Locator:
        """Finds what the paths in this checkpoint lead to today."""
        return Locator(self.run_dir, self.manifest.origin)

    @cached_property
    def relative_config(self) -> State:
        """The config that it was saved with, in today's format and with paths as the run stores them."""
        return migrate_config(self.manifest.config, self.manifest.format)

    @cached_property
    def config(self) -> State:
        """`relative_config` with full paths."""
        return convert_config(self.relative_config, self.locator)

    @cached_property
    def entered_stages(self) -> list[State]:
        """The `name`, the `steps` and the `reason` of each stage that the run had entered."""
        return self.read(STAGES)["entered"] if STAGES in self.parts else []

    @property
    def has_its_files(self) -> bool:
        """Whether each file exists at its full size. This is much faster than `verify`."""
        try:
            return all((self.path / name).stat().st_size == each["bytes"] for name, each in self.manifest.files.items())
        except OSError:
            return False

    @property
    def parts(self) -> list[str]:
        return [name.removesuffix(".json") for name in self.manifest.files if name.endswith(".json")]

    @property
    def is_pinned(self) -> bool:
        """Whether the user has put a file into the folder. Pruning then keeps the checkpoint."""
        try:
            names = {entry.name for entry in self.path.iterdir()} - {MANIFEST, *self.manifest.files}
        except FileNotFoundError:
            raise PrunedError(self.path) from None
        return any(not name.startswith(".") and name.lower() not in _FILE_MANAGERS_FILES for name in names)

    def verify(self, part: str | None = None) -> None:
        """Raise DamagedCheckpointError unless the part's files, or all files, are whole."""
        for name in self.manifest.files:
            if part is None or Path(name).stem == part:
                self._checked_bytes(name)

    def read(self, part: str, trainable: Mapping[str, Shapes] | None = None) -> State:
        """One part, in today's format and with full paths. To train on, give each role's `trainable` parameters."""
        state = self._read_as_saved(part)
        context = Context(self.manifest.config, self._read_as_saved, trainable or {})
        with self.explaining_migration_errors():
            migrate(part, state, self.manifest.format, context)
            return self.if_trusted(convert_part(part, state, self.locator), part)

    def if_trusted(self, state: State, name: str) -> State:
        """Return a saved state as it is. If it names code, it is refused unless the run is trusted."""
        if not is_trusted(self):
            require_trust(code_in_state(state, name), self.run_dir, self, in_checkpoint={})
        return state

    @contextmanager
    def explaining_migration_errors(self) -> Iterator[None]:
        """Turn an error in migrating an older checkpoint into a UserError.

        Its files are whole, so this is no damage: going back to an older checkpoint would lose steps in silence.
        """
        try:
            yield
        except (LookupError, ValueError, TypeError, AttributeError) as error:
            if self.manifest.format == FORMAT:
                raise
            raise UserError(
                f"The checkpoint {self.path} has format {self.manifest.format}, and its migration to format {FORMAT} "
                f"failed ({type(error).__name__}: {error}). Its files are untouched. Resume from an earlier "
                "checkpoint, or open this one with the release that wrote it, and please report this."
            ) from error

    def _read_as_saved(self, part: str) -> State:
        arrays = load(self._checked_bytes(f"{part}.safetensors"))  # from bytes: a mapping would lock the file
        return join_tree(self._checked_bytes(f"{part}.json"), arrays)

    def _checked_bytes(self, name: str) -> bytes:
        data = _read(self.path, name)
        if hashlib.sha256(data).hexdigest() != self.manifest.files[name]["sha256"]:
            raise DamagedCheckpointError(self.path, f"{name} does not match its checksum")
        return data


def write_checkpoint(folder: Path, manifest: Manifest, parts: dict[str, State]) -> None:
    """Fill a new folder and flush it to the disk. The manifest gains its checksums."""
    folder.mkdir(parents=True)
    for part, state in parts.items():
        tree, arrays = split_tree(state)
        (folder / f"{part}.json").write_bytes(tree)
        try:
            save_file(arrays, folder / f"{part}.safetensors")
        except SafetensorError as error:
            raise OSError(str(error)) from error
        with suppress(OSError):  # safetensors makes its files private
            shutil.copymode(folder / f"{part}.json", folder / f"{part}.safetensors")
    manifest.weights_sha256 = arrays_sha256(parts["policy"])
    for path in sorted(folder.iterdir()):
        sync_file(path)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        manifest.files[path.name] = {"bytes": path.stat().st_size, "sha256": digest}
    manifest.signature = home.sign(_json_checksum(asdict(manifest) | {"signature": None}))
    data = asdict(manifest)
    (folder / MANIFEST).write_bytes(json.dumps(data | {"checksum": _json_checksum(data)}, indent=1).encode())
    sync_file(folder / MANIFEST)
    sync_folder(folder)


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except PermissionError:
        raise  # a locked file is not damaged, and must not send a run back to an older checkpoint
    except OSError as error:
        if not folder.exists():
            raise PrunedError(folder) from None
        problem = "is missing" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
        raise DamagedCheckpointError(folder, f"{name} {problem}") from None


def _json_checksum(data: State) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
