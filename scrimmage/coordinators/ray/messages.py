"""What passes between the trainer and a collector, about twice a second."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.buffers.recording import Collected
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.lineups import EpisodeResult, Lineup
from scrimmage.core.state import Array


class CollectRequest(NamedTuple):
    """Play for a while."""

    actors: dict[str, Any]  # by name: a description in Ray's store if it is new or has changed, or None if it is gone
    lineups: list[Lineup]
    shared: dict[str, float]
    quota: dict[str, int]  # stop when any role has this many steps
    seconds: float  # or after this long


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
