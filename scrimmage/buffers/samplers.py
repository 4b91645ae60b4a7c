"""Samplers: each turns an update's steps into one epoch of batches, which has every step once."""

from collections.abc import Iterator

import numpy as np

from scrimmage.buffers.batch import PADDING, Batch
from scrimmage.buffers.recorder import HostRollout
from scrimmage.buffers.rollout import OPEN
from scrimmage.core.state import Array


def shuffled_rows(steps: Batch, count: int, rng: np.random.Generator) -> Iterator[Batch]:
    """`count` batches of equal size, for a model with no state."""
    if count == 1:
        yield steps
        return
    shuffled = steps.take(rng.permutation(steps.size))
    size, larger = divmod(steps.size, count)
    start = 0
    for number in range(count):
        stop = start + size + (number < larger)
        yield shuffled.take(slice(start, stop))
        start = stop


def shuffled_sequences(steps: Batch, table: Array, count: int, rng: np.random.Generator) -> Iterator[Batch]:
    """Up to `count` batches of whole sequences, for a model with state. `table` is from `sequences_in`."""
    lengths = (table != PADDING).sum(axis=1)
    tables = []
    for chosen in np.array_split(rng.permutation(len(table)), min(count, len(table))):
        longest_first = chosen[np.argsort(-lengths[chosen], kind="stable")]
        tables.append(table[longest_first, : lengths[longest_first[0]]])
    yield from steps.take_sequences(tables)


def next_steps(rollout: HostRollout) -> Array:
    """For each step, how many steps further on its sequence continues, or 0 where that ends.

    Unlike `successor`, this stays true when steps are joined to others, or the oldest are dropped. A sequence also ends
    where the policy changed, since the state after that point came from other weights.
    """
    steps = rollout.step_rows
    successor = rollout["successor"][steps]
    is_step = rollout["successor"][successor] != OPEN
    has_same_policy = rollout["version"][successor] == rollout["version"][steps]
    distance = np.searchsorted(steps, successor) - np.arange(len(steps))
    return np.where(is_step & has_same_policy, distance, 0)


def sequences_in(steps: Batch, length: int) -> Array:
    """A table of step numbers, [sequences, length], from the column `next_step`. A longer trajectory makes several."""
    next_step = steps["next_step"].cpu().numpy()
    numbers = np.arange(len(next_step))
    following = np.where(next_step > 0, numbers + next_step, PADDING)
    following = np.append(following, PADDING)  # so that padding is followed by padding
    tables = []
    current = np.setdiff1d(numbers, following)
    while len(current):
        times = []
        for _ in range(length):
            times.append(current)
            current = following[current]
        tables.append(np.stack(times, axis=1))
        current = current[current != PADDING]
    return np.concatenate(tables)
