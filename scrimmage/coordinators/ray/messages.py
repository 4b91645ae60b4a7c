"""What a collector tells the trainer: its version, and about twice a second what it has played."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from scrimmage.buffers.recording import Collected
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.lineups import EpisodeResult
from scrimmage.core.state import Array


class CollectResult(NamedTuple):
    """What came of a request. With an `error`, the rest is what was played before it."""

    rollouts: dict[str, tuple[Collected, Array]]  # by role, as `Collector.take_rollout` gives them
    episodes: list[EpisodeResult]
    warnings: list[str]
    error: ScrimmageError | None


def program_version() -> str:
    """With a hash of the source, since two checkouts can bear one number."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"), key=Path.as_posix)
    digest = hashlib.sha256(b"".join(path.read_bytes().replace(b"\r", b"") for path in sources))
    return f"{version('scrimmage')}+{digest.hexdigest()[:8]}"
