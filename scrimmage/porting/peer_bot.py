"""What is read from another trainer's checkpoint, and how its JSON files are read."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array, State
from scrimmage.porting.mlps import Mlp

log = logging.getLogger(__name__)


class ObsStatistics(NamedTuple):
    """The bot sees (obs - mean) / std, clipped to plus or minus `clip`."""

    mean: Array
    std: Array
    clip: float


@dataclass
class PeerBot:
    """Another trainer's bot. A field that its checkpoint lacks keeps its default."""

    source: Path
    actor: Mlp
    critic: Mlp | None = None
    trunk: Mlp | None = None  # in front of both
    trainer: str | None = None  # if it has its own game, and so the bot a usual view
    steps: int = 0
    return_std: float | None = None
    obs_statistics: ObsStatistics | None = None
    settings: State = field(default_factory=dict)  # by rlgym-ppo's names, if it logged to wandb

    @property
    def inputs(self) -> int:
        return (self.trunk or self.actor).widths[0]


def means_and_stds(statistics: State) -> tuple[Array, Array]:
    """Each feature's mean and std, from a peer's running statistics. An unknown or zero std becomes 1."""
    means = np.ravel(np.array(statistics.get("means", statistics.get("mean")), float))
    # By any of these names, it is the sum of the squared deviations.
    squares = np.ravel(np.array(statistics.get("m2", statistics.get("vars", statistics.get("var"))), float))
    if not len(means) or means.shape != squares.shape or not np.isfinite(means + squares).all() or squares.min() < 0:
        raise ValueError("they are missing, or not finite")
    count = statistics["count"]
    stds = np.sqrt(squares / (count - 1)) if count >= 2 else np.zeros_like(squares)
    return means, np.where(stds > 0, stds, 1)


@contextmanager
def reading_counters(folder: Path) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise UserError(f"The counters or statistics in {folder} cannot be read ({error!r}).") from None


def read_json(file: Path) -> State:
    if not file.is_file():
        log.warning("%s is missing, so the run has none of its counters or return statistics.", file)
        return {}
    try:
        return dict(json.loads(file.read_bytes()))
    except (TypeError, ValueError) as error:
        raise UserError(f"{file} is damaged: {error}.") from None
