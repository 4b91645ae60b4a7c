"""The sweep takes the value loss's gradient from the value pass, and must change nothing but the time."""

import copy
import threading

import numpy as np
import pytest
import torch

from scrimmage.buffers.trajectories import OPEN, TERMINAL
from scrimmage.checkpoints.trees import arrays_sha256
from scrimmage.learners import slicing
from tests.learners import test_epo
from tests.learners.test_ppo import make, movement, play

PLAIN_STEP = {"optimizer": "sgd", "lr": 0.5, "max_grad_norm": 0, "scale_returns": False, "slice_size": 7}


@pytest.fixture(autouse=True)
def _threads_for_tiny_networks(monkeypatch):
    monkeypatch.setattr(slicing, "_PRODUCTS_WORTH_A_THREAD", 1)


def on_threads(learner, threads=3):
    return type(learner)(learner.config, learner.network, np.random.default_rng(0), threads)


def linked(data, seats=3):
    """Interleaved trajectories, with some endings of each kind."""
    rows = np.arange(len(data.successor))
    data.successor[:] = np.where(rows + seats < len(rows), rows + seats, OPEN)
    data.successor[[10, 30]], data.successor[[14, 41]] = TERMINAL, OPEN
    return data


def critic_rows(learner):
    seen = []
    learner.network.critic.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    return seen


@pytest.mark.parametrize("threads", [1, 3])
def test_one_critic_pass_gives_the_gradient_of_the_textbook_loss(threads):
    learner = on_threads(make(gamma=0.9, gae_lambda=0.8, value_coef=0.7, **PLAIN_STEP), threads)
    data, critic = linked(play(learner)), copy.deepcopy(learner.network.critic)
    value, advantage = critic(torch.from_numpy(data.obs))[:, 0], torch.zeros(64)
    with torch.no_grad():
        for row in data.step_rows[::-1]:
            ahead = data.successor[row]
            future = 0 if ahead == TERMINAL else 0.9 * (value[ahead] + 0.8 * advantage[ahead])
            advantage[row] = float(data.reward[row]) + future - value[row]
    (0.7 * (value - (value.detach() + advantage))[data.step_rows].square().mean()).backward()

    seen = critic_rows(learner)
    moved = movement(learner, data)
    assert sum(seen) == 64
    for name, parameter in critic.named_parameters():
        np.testing.assert_allclose(moved[f"critic.{name}"], -0.5 * parameter.grad, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ppo", {"epochs": 3, "value_clip": 0.05, "lr": 0.01}),
        ("ppo", {"policy": {"critic_bins": 21}}),
        ("ppo", {"actor_lr": 0}),
        ("ppo", {"critic_lr": 0}),
        ("ppo", {"buffer_size": 80, "lr": 0.01}),
        ("epo", {"batch_size": 64}),  # the master's borrowed steps join the batch
        ("epo", {"batch_size": 50, "population": 2}),  # with them, it is two batches
    ],
)
def test_an_update_is_the_same_without_the_sweep(kind, settings):
    build, act = (make, play) if kind == "ppo" else (test_epo.make, test_epo.play)
    swept, plain = (on_threads(build(**PLAIN_STEP | {"epochs": 1, "lr": 0.05} | settings)) for _ in range(2))
    plain._critic.can_sweep = False
    data, counts = linked(act(swept)), [critic_rows(each) for each in (swept, plain)]
    for _ in range(2):
        assert swept.learn(data, 0) == pytest.approx(plain.learn(data, 0), rel=1e-3, abs=1e-5)
    torch.testing.assert_close(swept.network.state_dict(), plain.network.state_dict(), rtol=1e-4, atol=1e-5)
    assert (sum(counts[0]) < sum(counts[1])) == ("buffer_size" not in settings and "population" not in settings)


def test_threads_give_the_same_bits_every_time():
    digests = set()
    for _ in range(5):
        learner = on_threads(make(slice_size=3), 4)
        learner.learn(linked(play(learner)), 0)
        digests.add(arrays_sha256(learner.network.snapshot()))
    assert len(digests) == 1


def test_a_large_batch_gives_the_same_bits_on_any_few_threads():
    learners = [on_threads(make(slice_size=64, batch_size=270), threads) for threads in (1, 2, 3, 4)]
    for learner in learners:
        learner.learn(linked(play(learner, steps=270)), 0)
    assert len({arrays_sha256(learner.network.snapshot()) for learner in learners}) == 1


def test_a_failed_slice_leaves_no_thread_waiting_and_no_weight_moved(monkeypatch):
    wait_for, woken = threading.Condition.wait_for, []  # each wait gets a limit, so that a failure does not hang pytest
    monkeypatch.setattr(threading.Condition, "wait_for", lambda *args: woken.append(wait_for(*args[:2], 10)) or True)
    learner = on_threads(make(slice_size=8))
    data, before = linked(play(learner)), arrays_sha256(learner.network.snapshot())
    others_wait = threading.Barrier(3, timeout=10)

    def fail_on_the_last_slice(_, inputs):
        others_wait.wait()
        if np.array_equal(inputs[0][-1], data.obs[-1]):
            hook.remove()
            raise MemoryError

    hook = learner.network.critic.register_forward_pre_hook(fail_on_the_last_slice)
    with pytest.raises(MemoryError):
        learner.learn(data, 0)
    assert arrays_sha256(learner.network.snapshot()) == before
    free = threading.Barrier(3, timeout=10)
    assert sorted(learner._slicer.map(lambda _: free.wait(), range(24))) == [0, 1, 2] and all(woken)
