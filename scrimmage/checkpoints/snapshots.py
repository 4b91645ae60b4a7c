"""A run's snapshots folder: immutable states that many checkpoints share, each in one file named by its content."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load, save

from scrimmage.checkpoints import durable
from scrimmage.checkpoints.trees import arrays_sha256, join_tree, split_tree
from scrimmage.core.state import State

_FILE_NAME = re.compile(r"(\d{12,}-[0-9a-f]{16})\.safetensors")
_TREE = "tree"


def snapshot_name(state: State, steps: int) -> str:
    digest = hashlib.sha256(split_tree(state)[0] + arrays_sha256(state).encode())
    return f"{steps:012d}-{digest.hexdigest()[:16]}"


class SnapshotStore:
    def __init__(self, run_dir: Path) -> None:
        self.folder = run_dir / "snapshots"
        self._damaged: set[str] = set()

    def add_missing(self, snapshots: Mapping[str, State]) -> None:
        for name, state in snapshots.items():
            if name in self._damaged or not self.path(name).exists():
                tree, arrays = split_tree(state)
                self.folder.mkdir(exist_ok=True)
                durable.write_atomically(self.path(name), save(arrays, {_TREE: tree.decode()}))
                self._damaged.discard(name)

    def read(self, name: str) -> State | None:
        """None if the file is missing or damaged."""
        try:
            data = self.path(name).read_bytes()
            header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
            state = join_tree(header["__metadata__"][_TREE], load(data))
        except (FileNotFoundError, ValueError, LookupError, TypeError, SafetensorError):
            state = {}
        if snapshot_name(state, int(name.partition("-")[0])) == name:
            return state
        self._damaged.add(name)
        return None

    def names(self) -> set[str]:
        return {match[1] for path in self.folder.glob("*") if (match := _FILE_NAME.fullmatch(path.name))}

    def remove(self, names: Collection[str]) -> None:
        for name in names:
            self.path(name).unlink()

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"
