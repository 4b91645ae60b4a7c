"""Returns and advantages over a rollout's linked rows. Every array has shape [rows]."""

import numpy as np

from scrimmage.buffers.recorder import HostRollout
from scrimmage.buffers.rollout import OPEN
from scrimmage.core.state import Array


def discounted_sums(terms: Array, successor: Array, discount: float) -> Array:
    """sum[t] = term[t] + discount * sum[successor[t]], and 0 for rows that are no step.

    Each round doubles the stretch of trajectory that every row has summed, so a
    trajectory of length T takes log2(T) array operations, however ragged the rest are.
    """
    end = len(terms)  # an extra row, worth 0, that every trajectory leads to
    is_step = successor != OPEN
    sums = np.append(np.where(is_step, terms, 0.0), 0.0)
    ahead = np.append(np.where(is_step, successor, end), end).astype(np.intp)
    while discount > 0 and ahead.min() < end:
        sums += discount * sums[ahead]
        ahead = ahead[ahead]
        discount *= discount
    return sums[:end]


def generalized_advantages(rollout: HostRollout, reward: Array, value: Array, gamma: float, gae_lambda: float) -> Array:
    """GAE: A[t] = delta[t] + gamma * lambda * A[t+1], where delta[t] = r[t] + gamma * V[t+1] - V[t].

    V[t+1] is 0 after a termination. After a time limit, an abort or the rollout's end, it is the value of a row that
    is no step, and so has no advantage of its own.
    """
    successor = rollout["successor"]
    next_value = np.where(rollout["terminated"], 0.0, value[successor])
    delta = reward + gamma * next_value - value
    return discounted_sums(delta, successor, gamma * gae_lambda)


def return_moments(rollout: HostRollout, gamma: float) -> tuple[float, float]:
    """The mean and the variance of the steps' discounted returns, as if no trajectory had been cut.

    A step's return is G = S + D * G', where S sums the rewards that the rollout has, D is the discount that is left at
    the cut (0 after a termination), and G' is the return from there on. Taking G' to be distributed as G is gives

        E[G] = E[S] / (1 - E[D])        E[G^2] = (E[S^2] + 2 E[S D] E[G]) / (1 - E[D^2])
    """
    successor = rollout["successor"]
    steps = rollout.step_rows
    ends_at_a_cut = (successor[successor] == OPEN) & ~rollout["terminated"]
    seen = discounted_sums(rollout["reward"], successor, gamma)[steps]
    left = discounted_sums(gamma * ends_at_a_cut, successor, gamma)[steps]
    if left.mean() == 1:  # nothing is discounted and nothing ends, so only the sums so far are finite
        return float(seen.mean()), float(seen.var())
    mean = seen.mean() / (1 - left.mean())
    mean_square = (np.mean(seen**2) + 2 * np.mean(seen * left) * mean) / (1 - np.mean(left**2))
    return float(mean), float(max(mean_square - mean**2, 0.0))
