"""Samples as functions of uniform draws, which are float32 numbers in [0, 1).

Each takes a fixed number of draws and tensor operations, so that it runs on any device and in a CUDA graph.
Whoever supplies the draws owns the generator.
"""

import math

import torch
from torch import Tensor

_GAMMA_TRIES = 3  # a try is rejected less than once in 20 times
GAMMA_DRAWS = 2 * _GAMMA_TRIES - 1  # a normal for each try, and a test for each but the last

_ABOVE_MINUS_ONE = torch.tensor(2.0**-24 - 1, dtype=torch.float32)  # with no axes, it suits any device


def categorical(probabilities: Tensor, draws: Tensor) -> Tensor:
    """An index for each row, [rows, 1], from [rows, choices] and [rows, 1]. Never one whose probability is 0."""
    if not probabilities.is_cpu:
        # A GPU sums in a tree, whose rounding could give a sliver to a choice of probability 0. Adding 1 rounds to
        # multiples of 2^-23, and their sums are exact.
        probabilities = (probabilities + 1).sub_(1)
    cumulative = probabilities.cumsum(1)
    total = cumulative.narrow(1, -1, 1)
    threshold = torch.addcmul(total, draws, total, value=-1)  # in (0, total]
    first_to_reach = torch.searchsorted(cumulative, threshold)
    return first_to_reach.clamp_max_(probabilities.shape[1] - 1)  # in a row of NaN, none does


def normal(draws: Tensor) -> Tensor:
    """Standard normal numbers, by the inverse of the CDF. They lie within 5.5 of 0."""
    inside = torch.add(_ABOVE_MINUS_ONE, draws, alpha=2)  # in (-1, 1), where erfinv is finite
    return inside.erfinv_().mul_(math.sqrt(2))


def gamma(shape: Tensor, draws: Tensor) -> Tensor:
    """Gamma(shape, 1) for shapes of 1 or more, [rows, n], from [rows, GAMMA_DRAWS * n] (Marsaglia and Tsang, 2000).

    The last try is taken untested. It is nearly right as it is, so about 1 sample in 10,000 is misplaced at worst.
    """
    by_use = draws.unflatten(1, (GAMMA_DRAWS, -1)).transpose(0, 1).contiguous()
    x = normal(by_use[:_GAMMA_TRIES])
    d = shape - 1 / 3
    v = (1 + x * (9 * d).rsqrt()).clamp_min_(1e-6).pow_(3)
    log_chance = 0.5 * x.square() + d * (1 - v + v.log())
    is_accepted = by_use[_GAMMA_TRIES:].log() < log_chance[:-1]
    taken = v[-1]
    for attempt in reversed(range(_GAMMA_TRIES - 1)):
        taken = torch.where(is_accepted[attempt], v[attempt], taken)
    return d * taken
