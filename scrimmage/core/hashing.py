"""A fast hash of observations. A resume uses it to check that a replayed episode matches the original."""

from functools import cache

import numpy as np

from scrimmage.core.state import Array


def hash_rows(obs: Array) -> Array:
    """[rows, size] -> uint64 [rows]. It must never change, since checkpoints store sums of these hashes."""
    bits = obs.astype(np.float32, copy=False).view(np.uint32)
    hashes: Array = np.einsum("ij,j->i", bits, _factors(obs.shape[1]))
    return hashes


@cache
def _factors(size: int) -> Array:
    return np.cumprod(np.full(size, 0x9E3779B97F4A7C15, np.uint64))
