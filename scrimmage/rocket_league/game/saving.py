"""Copies a batch's state out of its live arrays, and back into some of their rows.

Each class that has state names it once, in `live_state`: a nested dict whose leaves have a row for each arena. A leaf
is an array, a tensor, or an object with `state_dict()` and `load_state_dict(state, rows)`.
Checkpoints store the dicts' keys, so renaming one needs a migration.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from scrimmage.core.state import Array, State
from scrimmage.rocket_league.arrays import copy, device_of, to_device

_WORD = 2**64


def snapshot(live: Any) -> Any:
    """The same dicts, with copies for leaves."""
    if isinstance(live, dict):
        return {name: snapshot(child) for name, child in live.items()}
    return live.state_dict() if hasattr(live, "state_dict") else copy(live)


def restore(live: Any, saved: Any, rows: Array) -> None:
    """Write a numpy snapshot into these rows of the live state. The snapshot has one row for each of them.

    A leaf that the snapshot lacks is set to zero, and an extra one is ignored.
    """
    if isinstance(live, dict):
        for name, child in live.items():
            restore(child, (saved or {}).get(name), rows)
    elif hasattr(live, "load_state_dict"):
        live.load_state_dict(saved or {}, rows)
    else:
        device = device_of(live)
        live[to_device(rows, device)] = 0 if saved is None else to_device(saved, device)


def map_arrays(change: Callable[[Array], Array], state: State) -> State:
    """Apply `change` to each array of a snapshot."""
    return {name: map_arrays(change, node) if isinstance(node, dict) else change(node) for name, node in state.items()}


class Generators(list[np.random.Generator]):
    """A random generator for each arena, as a leaf of a live state."""

    def state_dict(self) -> State:
        rows = []
        for generator in self:
            bits = generator.bit_generator.state
            counter, increment = bits["state"]["state"], bits["state"]["inc"]  # of 128 bits each
            rows.append([*divmod(counter, _WORD), *divmod(increment, _WORD), bits["has_uint32"], bits["uinteger"]])
        return {"pcg64": np.array(rows, np.uint64)}

    def load_state_dict(self, state: State, arenas: Array) -> None:
        for arena, words in zip(arenas.tolist(), state["pcg64"].tolist(), strict=True):
            self[arena] = np.random.default_rng(0)
            self[arena].bit_generator.state = {
                "bit_generator": "PCG64",
                "state": {"state": words[0] * _WORD + words[1], "inc": words[2] * _WORD + words[3]},
                "has_uint32": words[4],
                "uinteger": words[5],
            }
