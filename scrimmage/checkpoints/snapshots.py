"""A run's snapshots folder: immutable states that many checkpoints share, each in one file named by its content."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load, save

from scrimmage.checkpoints import durable
from scrimmage.checkpoints.locating import relative_path
from scrimmage.checkpoints.migrations import from_1
from scrimmage.checkpoints.named import convert_networks
from scrimmage.checkpoints.trees import arrays_sha256, join_tree, split_tree
from scrimmage.core.state import State

_FILE_NAME = re.compile(r"(\d{12,}-[0-9a-f]{16})\.safetensors")
_TREE = "tree"


def snapshot_name(state: State, steps: int) -> str:
    """The step count and a hash of the contents, so the name also serves as a checksum. A run may move and keep it."""
    state = convert_networks(state, lambda path: path.rpartition("/")[2])
    tree, _ = split_tree(state)
    digest = hashlib.sha256(tree + arrays_sha256(state).encode())
    return f"{steps:012d}-{digest.hexdigest()[:16]}"


def steps_of(name: str) -> int:
    """The step count with which the name of a snapshot or a checkpoint begins."""
    return int(name.partition("-")[0])


class SnapshotStore:
    """Reads and writes the league's past policies, which checkpoints refer to by name."""

    def __init__(self, run_dir: Path) -> None:
        self.folder = run_dir / "snapshots"
        self._damaged: set[str] = set()

    def add_missing(self, snapshots: Mapping[str, State]) -> None:
        """Write the snapshots that have no file yet, or whose file was found damaged."""
        for name, state in snapshots.items():
            if name not in self._damaged and self.path(name).exists():
                continue
            if name == snapshot_name(state, steps_of(name)):  # else other paths would not match its name
                state = convert_networks(state, partial(relative_path, self.folder.parent))
            tree, arrays = split_tree(state)
            self.folder.mkdir(parents=True, exist_ok=True)
            durable.write_atomically(self.path(name), save(arrays, {_TREE: tree.decode()}))
            self._damaged.discard(name)

    def read(self, name: str) -> State | None:
        """The snapshot's state, with paths as the run stores them, or None if its file is missing or damaged."""
        steps = steps_of(name)
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError, AttributeError, SafetensorError):
            state = _decode(self.path(name).read_bytes())
            if name == snapshot_name(state, steps) or from_1.is_snapshots_name(name, state):
                return state
        self._damaged.add(name)
        return None

    def names(self) -> set[str]:
        """The snapshots that are on the disk."""
        matches = [_FILE_NAME.fullmatch(path.name) for path in self.folder.glob("*")]
        return {match[1] for match in matches if match}

    def path(self, name: str) -> Path:
        """Where the snapshot's file is, or would be."""
        return self.folder / f"{name}.safetensors"


def _decode(data: bytes) -> State:
    # safetensors reads no metadata from bytes. Its format begins with the length of a JSON header, in 8 bytes.
    header_length = int.from_bytes(data[:8], "little")
    header = json.loads(data[8 : 8 + header_length])
    return join_tree(header["__metadata__"][_TREE], load(data))
