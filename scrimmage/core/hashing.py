"""A quick hash of observations, by which a resume knows that a replayed episode came out as it had."""

from functools import cache

import numpy as np

from scrimmage.core.state import Array


def hash_rows(obs: Array) -> Array:
    """[rows, size] -> uint64 [rows]. It is fixed for good, since checkpoints hold sums of these."""
    bits = obs.astype(np.float32, copy=False).view(np.uint32)
    hashes: Array = np.einsum("ij,j->i", bits, _factors(obs.shape[1]))
    return hashes


@cache
def _factors(size: int) -> Array:
    return np.cumprod(np.full(size, 0x9E3779B97F4A7C15, np.uint64))
