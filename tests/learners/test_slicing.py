"""Slices and threads must change nothing but the time."""

import copy

import numpy as np
import pytest
import torch

from scrimmage.checkpoints.trees import arrays_sha256
from scrimmage.learners import slicing
from tests.learners.support import linked, make, movement, play

PLAIN_STEP = {"optimizer": "sgd", "lr": 0.5, "max_grad_norm": 0, "scale_returns": False, "slice_size": 7}


@pytest.fixture(autouse=True)
def _threads_for_tiny_networks(monkeypatch):
    monkeypatch.setattr(slicing, "_PRODUCTS_WORTH_A_THREAD", 1)


@pytest.mark.parametrize("threads", [1, 3])
def test_the_critic_follows_the_gradient_of_the_textbook_loss(threads):
    learner = make(threads=threads, gamma=0.9, gae_lambda=0.8, value_coef=0.7, **PLAIN_STEP)
    data, critic = linked(play(learner)), copy.deepcopy(learner.network.critic)
    value, advantage = critic(data["obs"])[:, 0], torch.zeros(data.rows)
    with torch.no_grad():
        for row in data.step_rows.flip(0):
            ahead = data["successor"][row]
            future = 0 if data["terminated"][row] else 0.9 * (value[ahead] + 0.8 * advantage[ahead])
            advantage[row] = float(data["reward"][row]) + future - value[row]
    (0.7 * (value - (value.detach() + advantage))[data.step_rows].square().mean()).backward()

    moved = movement(learner, data)
    for name, parameter in critic.named_parameters():
        np.testing.assert_allclose(moved[f"critic.{name}"], -0.5 * parameter.grad, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"epochs": 3, "value_clip": 0.05},
        {"policy": {"critic_bins": 21}},
        {"policy": {"shared_trunk": True}},
        {"actor_lr": 0},
        {"buffer_size": 80},
        {"kind": "epo"},
    ],
)
def test_an_update_is_the_same_in_one_piece(settings):
    settings = PLAIN_STEP | {"lr": 0.01} | settings
    sliced, whole = make(threads=3, **settings), make(**settings | {"slice_size": 1000})
    data = linked(play(whole))
    for _ in range(2):
        assert sliced.learn(data, 0) == pytest.approx(whole.learn(data, 0), rel=1e-3, abs=1e-5)
    torch.testing.assert_close(sliced.network.state_dict(), whole.network.state_dict(), rtol=1e-4, atol=1e-5)


def test_threads_give_the_same_bits_every_time():
    digests = set()
    for _ in range(5):
        learner = make(threads=4, slice_size=3)
        learner.learn(linked(play(learner)), 0)
        digests.add(arrays_sha256(learner.network.snapshot()))
    assert len(digests) == 1


def test_a_large_batch_gives_the_same_bits_on_any_few_threads():
    learners = [make(threads=threads, slice_size=64, batch_size=270) for threads in (1, 2, 3, 4)]
    for learner in learners:
        learner.learn(linked(play(learner, steps=270)), 0)
    assert len({arrays_sha256(learner.network.snapshot()) for learner in learners}) == 1


def test_a_slice_that_fails_in_a_later_epoch_leaves_no_trace():
    learner, twin = (make(threads=3, slice_size=8, epochs=2) for _ in range(2))
    data, calls = linked(play(learner)), iter(range(11))

    def fail_in_the_second_epoch(*_):
        if next(calls, None) is None:
            raise MemoryError

    hook = learner.network.actor.register_forward_pre_hook(fail_in_the_second_epoch)
    with pytest.raises(MemoryError):
        learner.learn(data, 0)
    hook.remove()
    assert learner.learn(data, 0) == twin.learn(data, 0)
    assert arrays_sha256(learner.network.snapshot()) == arrays_sha256(twin.network.snapshot())
