"""State is a tree of dicts and lists whose leaves are arrays and JSON values.

A `state_dict` is a snapshot: its owner never writes to those arrays again, so it can be saved in the background.
"""

import zlib
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
State = dict[str, Any]


class PendingArray(ABC):
    """A placeholder for an array that is still on a GPU. The checkpoint writer's thread calls `fetch`."""

    @abstractmethod
    def fetch(self) -> Array: ...


def take_rows(state: Any, rows: Array) -> Any:
    """These rows of every array and list in nested dicts."""
    if isinstance(state, dict):
        return {key: take_rows(child, rows) for key, child in state.items()}
    return [state[row] for row in rows] if isinstance(state, list) else state[rows]


def make_generator(seed: int, purpose: str) -> np.random.Generator:
    """An independent stream for each purpose, so that one part's draws never shift another's."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def generator_state(generator: np.random.Generator) -> State:
    """What `restore_generator` needs to go on with the same draws."""
    return {"seed": _seed_of(generator), "position": generator.bit_generator.state}


def restore_generator(generator: np.random.Generator, state: State) -> None:
    """Go on from the saved position, unless the user has chosen another seed since."""
    if state["seed"] == _seed_of(generator):
        generator.bit_generator.state = state["position"]


def _seed_of(generator: np.random.Generator) -> Any:
    return generator.bit_generator.seed_seq.entropy  # type: ignore[attr-defined]
