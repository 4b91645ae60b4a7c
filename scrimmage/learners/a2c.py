"""Advantage actor-critic: PPO's update with the plain policy gradient as its policy term."""

from torch import Tensor

from scrimmage.buffers.batch import Batch
from scrimmage.learners.hyperparameters import Hyperparameters
from scrimmage.learners.ppo import PPO
from scrimmage.learners.terms import Term


class A2C(PPO):
    """Its config has no epochs or batches, so each update is one optimiser step on all of its data."""

    is_capturable = True

    def policy_terms(self, log_prob: Tensor, batch: Batch, hp: Hyperparameters) -> dict[str, Term]:
        return {"policy_loss": Term(-log_prob * batch["advantage"], weight=1)}
