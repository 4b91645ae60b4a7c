"""Samplers: each turns an update's steps into one epoch of batches, which has every step once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.advantages import discounted_sums
from scrimmage.buffers.batch import PADDING, Batch
from scrimmage.buffers.rollout import Rollout
from scrimmage.core.state import Array
from scrimmage.devices.transfers import upload

_MOST_SHUFFLED_ON_THE_HOST = 1 << 17  # for a GPU, which would stand idle for some 15 ms at each million
_SCRAMBLERS = (0x2545F4914F6CDD1D, 0x369DEA0F31A53F85, 0x5851F42D4C957F2D)  # odd, so that multiplying loses no bit


class SequenceTable(NamedTuple):
    """An update's steps, as sequences."""

    steps: Tensor  # their numbers, [time, sequences], and PADDING after a sequence has ended
    lengths: Array  # [sequences]


def shuffled_rows(steps: Batch, count: int, rng: np.random.Generator) -> Iterator[Batch]:
    """`count` batches of equal size, for a model with no state."""
    if count == 1:
        yield steps
        return
    shuffled = steps.take(permutation(steps.size, rng, steps.device))
    size, larger = divmod(steps.size, count)
    start = 0
    for number in range(count):
        stop = start + size + (number < larger)
        yield shuffled.take(slice(start, stop))
        start = stop


def permutation(size: int, rng: np.random.Generator, device: torch.device) -> Tensor:
    """A random order. A GPU makes a long one itself, by sorting hashes, so that `rng` stays the only state."""
    if device.type == "cpu" or size <= _MOST_SHUFFLED_ON_THE_HOST:
        return upload(rng.permutation(size), device)
    hashes = torch.arange(size, device=device) + int(rng.integers(1 << 62))
    for scrambler in _SCRAMBLERS:
        hashes = (hashes ^ (hashes >> 32)) * scrambler
    return hashes.argsort(stable=True)


def shuffled_sequences(steps: Batch, table: SequenceTable, count: int, rng: np.random.Generator) -> Iterator[Batch]:
    """Up to `count` batches of whole sequences, for a model with state."""
    lengths = table.lengths
    shares = np.array_split(rng.permutation(len(lengths)), min(count, len(lengths)))
    longest_first = [share[np.argsort(-lengths[share], kind="stable")] for share in shares]
    in_order = table.steps.index_select(1, upload(np.concatenate(longest_first), steps.device))
    start = 0
    for share in shares:
        step_sizes = len(share) - np.bincount(lengths[share]).cumsum()[:-1]
        yield steps.take_sequences(in_order[:, start : start + len(share)], step_sizes.tolist())
        start += len(share)


def next_steps(rollout: Rollout) -> Tensor:
    """For each step, how many steps further on its sequence continues, or 0 where that ends.

    Unlike `successor`, this stays true when steps are joined to others, or the oldest are dropped. A sequence also ends
    where the policy changed, since the state after that point came from other weights.
    """
    following = rollout.following
    version = rollout["version"]
    goes_on = rollout.is_step.index_select(0, following) & (version.index_select(0, following) == version)
    step_numbers = rollout.is_step.cumsum(0)
    distance = step_numbers.index_select(0, following) - step_numbers
    return (distance * goes_on).index_select(0, rollout.step_rows)


def sequences_in(steps: Batch, length: int) -> SequenceTable:
    """From the column `next_step`. A trajectory of more than `length` steps makes several sequences."""
    next_step = steps["next_step"]
    end = steps.size  # the number of one more step, which follows every trajectory and itself
    numbers = torch.arange(end + 1, device=steps.device)
    following = torch.cat([(numbers[:end] + next_step).where(next_step > 0, end), numbers[end:]])
    previous = numbers.scatter(0, following, numbers)[:end]  # a trajectory's first step keeps its own number
    place = discounted_sums((previous != numbers[:end]).long(), previous, 1)

    firsts = (place % length == 0).nonzero().squeeze(1)
    firsts = firsts.index_select(0, place.index_select(0, firsts).argsort(stable=True))
    times = [firsts]
    for _ in range(min(int(place.max()), length - 1)):
        times.append(following.index_select(0, times[-1]))
    table = torch.stack(times)
    is_step = table != end
    return SequenceTable(table.where(is_step, PADDING), is_step.sum(0).cpu().numpy())
