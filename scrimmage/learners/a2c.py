"""Advantage actor-critic. Its config has no epochs or batches, so each update is one step on all of its data."""

from torch import Tensor

from scrimmage.learners.gradient import PolicyGradient
from scrimmage.learners.hyperparameters import Hyperparameters


class A2C(PolicyGradient):
    def policy_loss(self, log_prob: Tensor, ratio: Tensor, advantage: Tensor, knobs: Hyperparameters) -> Tensor:
        return -log_prob * advantage
