"""Returns and advantages over a rollout's linked rows. Every tensor is [rows], on the rollout's device."""

import torch
from torch import Tensor

from scrimmage.buffers.rollout import Rollout
from scrimmage.devices.precision import widest_float

_NO_DISCOUNT_LEFT = 1e-20


def discounted_sums(terms: Tensor, following: Tensor, discount: float) -> Tensor:
    """sum[t] = term[t] + discount * sum[following[t]]. A trajectory's last row follows itself, and its term must be 0.

    Each round doubles the stretch of trajectory that every row has summed, so log2(rows) rounds are enough, however
    ragged the trajectories are.
    """
    sums = terms
    ahead = following
    for _ in range(len(terms).bit_length()):
        if discount < _NO_DISCOUNT_LEFT:
            break
        sums = sums.add(sums.index_select(0, ahead), alpha=discount)
        ahead = ahead.index_select(0, ahead)
        discount *= discount
    return sums


def generalized_advantages(rollout: Rollout, reward: Tensor, value: Tensor, gamma: float, gae_lambda: float) -> Tensor:
    """GAE: A[t] = delta[t] + gamma * lambda * A[t+1], where delta[t] = r[t] + gamma * V[t+1] - V[t].

    V[t+1] is 0 after a termination. After a time limit, an abort or the rollout's end, it is the value of a row that
    is no step, and so has no advantage of its own.
    """
    next_value = value.index_select(0, rollout.following).masked_fill_(rollout["terminated"], 0)
    delta = reward.add(next_value, alpha=gamma) - value
    return discounted_sums(delta.where(rollout.is_step, 0), rollout.following, gamma * gae_lambda)


def return_moments(rollout: Rollout, gamma: float) -> tuple[float, float]:
    """The mean and the variance of the steps' discounted returns, as if no trajectory had been cut.

    A step's return is G = S + D * G', where S sums the rewards that the rollout has, D is the discount that is left at
    the cut (0 after a termination), and G' is the return from there on. Taking G' to be distributed as G is gives

        E[G] = E[S] / (1 - E[D])        E[G^2] = (E[S^2] + 2 E[S D] E[G]) / (1 - E[D^2])
    """
    is_step = rollout.is_step
    ends_at_a_cut = ~(is_step.index_select(0, rollout.following) | rollout["terminated"])
    reward = rollout["reward"].to(widest_float(is_step.device))
    seen = discounted_sums(reward.where(is_step, 0), rollout.following, gamma)
    left = discounted_sums((ends_at_a_cut & is_step).to(reward.dtype) * gamma, rollout.following, gamma)
    totals = torch.stack([seen.sum(), left.sum(), seen.dot(seen), seen.dot(left), left.dot(left)])
    s, d, ss, sd, dd = (total / rollout.steps for total in totals.tolist())
    if max(d, dd) >= 1:  # nothing is discounted and nothing ends, so only the sums so far are finite
        return s, max(ss - s * s, 0.0)
    mean = s / (1 - d)
    mean_square = (ss + 2 * sd * mean) / (1 - dd)
    return mean, max(mean_square - mean * mean, 0.0)
