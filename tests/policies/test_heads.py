"""Each head against torch.distributions, and against the frequencies of its own samples."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import distributions
from torch.nn.functional import softplus

from scrimmage.core.spaces import ActionSpace
from scrimmage.policies import heads

BOX = ActionSpace("continuous", (2,), (), (0.0, -3.0), (10.0, 1.0))
CENTRE, RADIUS = torch.tensor([5.0, -1.0]), torch.tensor([5.0, 2.0])
EDGES = [0.0, 2.0**-33, 2.0**-24, 0.5, 1 - 2.0**-24]  # a GPU's draws are finer near 0 than numpy's
CHOICES = ActionSpace("multi_discrete", (2,), (3, 4), (0, 0))
BUTTONS = ActionSpace("multi_binary", (2,))
UNBOUNDED = ActionSpace("continuous", (2,), (), (10.0, -np.inf), (np.inf, np.inf))


def no_mask(rows):
    return torch.zeros(rows, 0, dtype=torch.bool)


def draws(head, rows, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).random((rows, head.draws), np.float32))


def multi_categorical(outputs, actions):
    parts = [distributions.Categorical(logits=logits) for logits in outputs.split([3, 2, 4], 1)]
    return sum(part.log_prob(actions[:, i]) for i, part in enumerate(parts)), sum(part.entropy() for part in parts)


def summed(distribution, values, stretch=0.0):
    return (distribution.log_prob(values) - stretch).sum(1), (distribution.entropy() + stretch).sum(1)


ORACLES = {
    heads.Categorical(5): lambda out, act: summed(distributions.Categorical(logits=out[:, None]), act),
    heads.MultiCategorical((3, 2, 4)): multi_categorical,
    heads.Bernoulli(3): lambda out, act: summed(distributions.Bernoulli(logits=out), act.float()),
    heads.Gaussian(BOX): lambda out, act: summed(
        distributions.Normal(out[:, :2], out[:, 2:].exp()), (act - CENTRE) / RADIUS
    ),
    heads.Beta(BOX): lambda out, act: summed(
        distributions.Beta(*(softplus(out) + 1).chunk(2, 1)), ((act - CENTRE) / RADIUS + 1) / 2, math.log(2)
    ),
}
each_head = pytest.mark.parametrize("head", ORACLES, ids=lambda head: type(head).__name__)


@each_head
def test_log_probability_and_entropy(head):
    outputs = torch.randn(50, head.outputs, generator=torch.Generator().manual_seed(0))
    actions, sampled_log_prob = head.sample(outputs, no_mask(50), draws(head, 50))
    expected = ORACLES[head](outputs, actions)
    torch.testing.assert_close(head.evaluate(outputs, no_mask(50), actions), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(sampled_log_prob, expected[0], atol=1e-4, rtol=1e-4)


@each_head
def test_samples_follow_the_distribution_and_none_beats_the_most_likely(head):
    outputs = torch.linspace(-1, 1.5, head.outputs).expand(40_000, -1)
    mask = no_mask(len(outputs))
    actions, log_prob = head.sample(outputs, mask, draws(head, len(outputs)))
    assert -log_prob.mean().item() == pytest.approx(head.evaluate(outputs, mask, actions)[1][0].item(), abs=0.03)
    assert log_prob.max() <= head.evaluate(outputs, mask, head.most_likely(outputs, mask))[0][0] + 1e-4


@given(st.integers(0, 2**32), st.sampled_from([1, 1000]))
def test_masked_actions_are_never_chosen_and_the_loss_is_finite(seed, scale):
    rng, head = np.random.default_rng(seed), heads.Categorical(6)
    logits = torch.tensor(rng.choice([-scale, scale], (200, 6)), dtype=torch.float32, requires_grad=True)
    mask = torch.tensor(rng.random((200, 6)) < 0.2) | torch.eye(6, dtype=torch.bool)[rng.integers(6, size=200)]
    actions, _ = head.sample(logits.detach(), mask, draws(head, 200, seed))
    log_prob, entropy = head.evaluate(logits, mask, actions)
    (log_prob + entropy).sum().backward()
    assert mask.gather(1, actions).all() and mask.gather(1, head.most_likely(logits, mask)).all()
    assert log_prob.isfinite().all() and logits.grad.isfinite().all()
    assert (log_prob[mask.sum(1) == 1] == 0).all()
