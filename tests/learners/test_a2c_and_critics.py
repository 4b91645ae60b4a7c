import numpy as np
import pytest
import torch
from scipy.stats import norm

import scrimmage
from scrimmage.learners.hyperparameters import Hyperparameters
from scrimmage.policies.value_bins import ValueBins
from tests.learners.support import make, movement, play, tensors
from tests.support import train


def test_a2c_takes_one_step_along_the_plain_policy_gradient():
    learner = make(kind="a2c", optimizer="sgd", lr=1, max_grad_norm=0, scale_returns=False)
    network, data = learner.network, play(learner)
    obs, action, reward = tensors(data, "obs", "action", "reward")
    advantage = reward - network.critic(obs)[:, 0].detach()
    log_prob = torch.distributions.Categorical(logits=network.actor(obs)).log_prob(action[:, 0])
    (expected,) = torch.autograd.grad((log_prob * advantage).mean(), network.actor[0].weight)
    np.testing.assert_allclose(movement(learner, data)["actor.0.weight"], expected, atol=1e-6)


def test_the_histogram_target_is_a_gaussian_cut_into_bins():
    edges, logits = np.linspace(-2, 2, 5), torch.tensor([[0.1, 0.2, 0.3, 0.4]]).log()
    masses = np.diff(norm.cdf(edges, -0.6, 0.75))
    loss = ValueBins(4, -2, 2).loss(logits, torch.tensor([-0.6]))
    assert loss.item() == pytest.approx(-(masses / masses.sum()) @ np.log([0.1, 0.2, 0.3, 0.4]), abs=1e-6)
    assert ValueBins(4, -2, 2).loss(logits, torch.tensor([1e9])).isfinite()


@pytest.mark.parametrize("settings", [{"policy.critic_bins": 101}, {"learner.critic_ema": 0.8}])
def test_both_critics_learn_a_negative_value(run, settings):
    train(run, "Bleak", settings | {"learner.epochs": 8, "total_steps": 4000})
    assert scrimmage.load_policy(run).value(np.ones(3)) == pytest.approx(-2, abs=0.15)


def test_values_come_from_the_averaged_critic():
    learner = make(critic_ema=0.75, lr=0.1, scale_returns=False)
    data, before = play(learner), learner.network.snapshot()
    learner.learn(data, 0)
    after, expected = learner.network.snapshot()["weights"], make(scale_returns=False)
    expected.network.restore(
        before | {"weights": {k: 0.75 * v + 0.25 * after[k] for k, v in before["weights"].items()}}
    )
    values = [
        each.estimate_advantages(data, Hyperparameters.at(each.config, 0))["value"] for each in (learner, expected)
    ]
    assert torch.allclose(*values, atol=1e-5)
