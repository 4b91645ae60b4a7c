"""Runs a model over a batch, from the states that its rows had when they acted."""

from scrimmage.buffers.batch import Batch
from scrimmage.buffers.rollout import STATE_PREFIX
from scrimmage.policies.network import Network, Only, Tensors


def unroll(network: Network, batch: Batch, only: Only = None) -> Tensors:
    """The network's outputs for each row of the batch.

    Each loose row has its recorded state. In a batch of sequences only the first steps do, and the later states follow
    from those, so that the gradient flows back through time.
    """
    first_steps = batch
    step_sizes = None
    if batch.sequences is not None:
        step_sizes = batch.sequences.step_sizes
        first_steps = batch.take(slice(step_sizes[0]))
    state = {name: first_steps[STATE_PREFIX + name] for name in network.state_columns}
    outputs: Tensors = network(batch, state, only, step_sizes)[0]
    return outputs
