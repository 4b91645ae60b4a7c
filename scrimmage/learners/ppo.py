"""Proximal Policy Optimization."""

from torch import Tensor

from scrimmage.learners import losses
from scrimmage.learners.gradient import PolicyGradient
from scrimmage.learners.hyperparameters import Hyperparameters


class PPO(PolicyGradient):
    def policy_loss(self, log_prob: Tensor, ratio: Tensor, advantage: Tensor, knobs: Hyperparameters) -> Tensor:
        return losses.clipped_surrogate_loss(ratio, advantage, knobs.clip)
