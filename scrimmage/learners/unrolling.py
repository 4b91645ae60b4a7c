"""Runs a model over a batch, from the states that its rows had when they acted."""

from typing import Literal

import torch

from scrimmage.buffers.batch import PADDING, Batch
from scrimmage.buffers.rollout import STATE_PREFIX
from scrimmage.policies.network import Network, Tensors


def unroll(network: Network, batch: Batch, only: Literal["actor", "critic"] | None = None) -> Tensors:
    """The network's outputs for each row of the batch.

    Loose rows take one call. In a batch of sequences, only each one's first state is the recorded one, and the rest
    follow from it, so that the gradient flows back through time.
    """
    state = {name: batch[STATE_PREFIX + name] for name in network.state_columns}
    if batch.sequences is None:
        outputs: Tensors = network(batch, state, only)[0]
        return outputs

    by_time = []
    start = 0
    for size in (batch.sequences != PADDING).sum(axis=0).tolist():
        if size == 0:
            break
        state = {name: tensor[:size] for name, tensor in state.items()}  # the sequences that have ended come last
        outputs, state = network(batch.take(slice(start, start + size)), state, only)
        by_time.append(outputs)
        start += size
    return {name: torch.cat([outputs[name] for outputs in by_time]) for name in by_time[0]}
