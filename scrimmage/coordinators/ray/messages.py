"""What passes between the trainer and a collector, about twice a second."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.buffers.recording import Collected, Recording
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.lineups import EpisodeResult, Lineup
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array


class Job(NamedTuple):
    """Sent once."""

    recipe_json: str
    spec: GameSpec
    recordings: dict[str, Recording]
    files: dict[str, bytes]  # the user's own
    stand_ins: dict[str, str]  # what each reference to one of them is called there
    max_failures: int
    games: int = 1
    seed: int = 0


class CollectRequest(NamedTuple):
    actors: dict[str, Any]  # by name: a description in Ray's store if it is new or has changed, or None if it is gone
    lineups: list[Lineup]
    shared: dict[str, float]
    quota: dict[str, int]  # stop when any role has this many steps
    seconds: float  # or after this long


class CollectResult(NamedTuple):
    collected: dict[str, Collected]
    in_flight: dict[str, Array]  # the rows that the next delivery begins with
    results: list[EpisodeResult]
    warnings: list[str]
    error: ScrimmageError | None


def program_version() -> str:
    """With a hash of the source, since two checkouts can bear one number."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"), key=Path.as_posix)
    digest = hashlib.sha256(b"".join(path.read_bytes().replace(b"\r", b"") for path in sources))
    return f"{version('scrimmage')}+{digest.hexdigest()[:8]}"
