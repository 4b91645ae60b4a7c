"""Returns and advantages over linked rows, as pure functions. Every array has shape [rows]."""

import numpy as np

from scrimmage.buffers.trajectories import OPEN, TERMINAL
from scrimmage.core.state import Array


def discounted_sums(terms: Array, successor: Array, discount: float) -> Array:
    """sum[t] = term[t] + discount * sum[successor[t]], and 0 for rows that are no step.

    Each round doubles the stretch of trajectory that every row has summed, so a
    trajectory of length T takes log2(T) array operations, however ragged the rest are.
    """
    end = len(terms)  # an extra row, worth 0, that every trajectory leads to
    sums = np.append(np.where(successor == OPEN, 0.0, terms), 0.0)
    ahead = np.append(np.where(successor < 0, end, successor), end).astype(np.intp)
    while discount > 0 and ahead.min() < end:
        sums += discount * sums[ahead]
        ahead = ahead[ahead]
        discount *= discount
    return sums[:end]


def generalized_advantages(rewards: Array, values: Array, successor: Array, gamma: float, lam: float) -> Array:
    """A[t] = delta[t] + gamma * lam * A[t+1], where delta[t] = r[t] + gamma * V[t+1] - V[t].

    V[t+1] is 0 after a termination. A truncation, an abort and a cut all link to a row
    that is no step, so they take its value and no advantage.
    """
    next_values = np.where(successor >= 0, values[np.maximum(successor, 0)], 0.0)
    return discounted_sums(rewards + gamma * next_values - values, successor, gamma * lam)


def advantages_within(
    rows: slice, rewards: Array, values: Array, advantages: Array, successor: Array, gamma: float, lam: float
) -> Array:
    """`generalized_advantages(...)[rows]`, from the values of these and later rows, and later rows' advantages."""
    ahead = successor[rows]
    is_later = ahead >= rows.stop
    errors = rewards[rows] + gamma * np.where(ahead >= 0, values[np.maximum(ahead, 0)], 0.0) - values[rows]
    errors[is_later] += gamma * lam * advantages[ahead[is_later]]
    within = np.where(is_later, TERMINAL, np.where(ahead < 0, ahead, ahead - rows.start))
    return discounted_sums(errors, within, gamma * lam)
