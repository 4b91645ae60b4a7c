import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from scrimmage.buffers.batch import Batch
from scrimmage.buffers.rollout import OPEN, Rollout
from scrimmage.buffers.samplers import next_steps, sequences_in, shuffled_sequences
from scrimmage.learners.batch_graphs import padded_size


def sequences_of(batch):
    """The rollout's rows in each of a batch's sequences."""
    sizes = batch.sequences.step_sizes
    assert batch.sequences.has_row.sum(1).tolist()[: len(sizes)] == sizes
    times = [rows.tolist() for rows in batch["row"].split(sizes)]
    return [[rows[number] for rows in times if number < len(rows)] for number in range(sizes[0])]


@given(st.integers(0, 2**32), st.integers(1, 12), st.integers(1, 5), st.integers(3, 40))
def test_batches_and_their_slices_have_the_sequences_of_a_plain_loop(seed, length, count, slice_size):
    rng, seats, rows = np.random.default_rng(seed), 3, np.arange(60)
    successor = np.where((rng.random(60) < 0.9) & (rows < 60 - seats), rows + seats, OPEN)
    version = (rows >= rng.integers(60)).astype(np.int32)
    expected = []
    for seat in range(seats):
        for row in rows[seat::seats][successor[seat::seats] != OPEN]:
            last = expected[-1] if expected else []
            if 0 < len(last) < length and successor[last[-1]] == row and version[last[-1]] == version[row]:
                last.append(row)
            else:
                expected.append([row])

    rollout = Rollout.from_arrays({"successor": successor, "version": version, "row": rows})
    steps = Batch.of(rollout.columns).take(rollout.step_rows).with_columns(next_step=next_steps(rollout))
    batches = list(shuffled_sequences(steps, sequences_in(steps, length), count, rng))
    for parts in (batches, [part for batch in batches for part in batch.split(slice_size)]):
        assert sorted(sequence for part in parts for sequence in sequences_of(part)) == sorted(expected)


def test_steps_of_one_rollout_are_joined_with_each_ones_own_columns():
    rows = Batch.of({"obs": torch.arange(5), "variant": torch.ones(5)})
    joined = Batch.join(rows.take(slice(3)), rows.take(slice(1, 3)).with_columns(variant=torch.zeros(2)))
    assert (joined["obs"].tolist(), joined["variant"].tolist()) == ([0, 1, 2, 1, 2], [1, 1, 1, 0, 0])


@given(st.integers(1, 10**7))
def test_padding_adds_little(size):
    assert size <= padded_size(size, 64) <= max(1.15 * size, size + 66)
    assert padded_size(size, 64) <= padded_size(size + 1, 64)


def test_the_batches_of_an_even_split_share_one_padded_size():
    assert {padded_size(size, 64) for size in range(32_768 - 512, 32_768 + 513)} == {33_280}
