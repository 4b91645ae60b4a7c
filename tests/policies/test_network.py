import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import scrimmage
from scrimmage.core.spaces import ActionSpace, ObsSpace, RoleSpec
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.kernels import is_intel
from scrimmage.policies.layers import MLP, Linear, hidden_layers
from scrimmage.policies.network import Network
from scrimmage.policies.statistics import RunningMoments, moments_of
from tests.support import ROOT, metrics, train


@pytest.mark.parametrize("rows", [(), (3,), (517,), (40, 2)])  # on either side of the change of kernel
@pytest.mark.parametrize(
    ("activation", "layer_norm"), [("relu", False), ("tanh", False), ("relu", True), ("elu", False)]
)
def test_the_fast_mlp_equals_torchs(either_kernel, rows, activation, layer_norm):
    torch.manual_seed(0)
    ours = MLP(*hidden_layers(132, [256, 64], activation, layer_norm), Linear(64, 90, 1.0))
    theirs = nn.Sequential(*(nn.Linear(*each.weight.shape[::-1]) if type(each) is Linear else each for each in ours))
    ours.load_state_dict(theirs.state_dict())
    inputs, upstream = torch.randn(*rows, 132, requires_grad=True), torch.randn(*rows, 90)
    results = [
        (outputs := each(inputs), torch.autograd.grad(outputs, [inputs, *each.parameters()], upstream))
        for each in (ours, theirs)
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    with torch.inference_mode():
        torch.testing.assert_close(ours(inputs), results[1][0], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(("maker", "expected"), [("GenuineIntel", True), ("AuthenticAMD", False)])
def test_the_processors_maker_is_found_on_linux_and_windows(tmp_path, monkeypatch, maker, expected):
    monkeypatch.delenv("PROCESSOR_IDENTIFIER", raising=False)
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\nvendor_id\t: {maker}\ncpu family\t: 6\n")
    assert is_intel(tmp_path / "cpuinfo") is expected
    monkeypatch.setenv("PROCESSOR_IDENTIFIER", f"AMD64 Family 25 Model 97 Stepping 2, {maker}")
    assert is_intel(tmp_path / "absent") is expected


def test_hooks_see_the_layers_that_the_mlp_would_fuse():
    mlp, lowest = MLP(*hidden_layers(4, [64, 64], "tanh", False)), []
    for layer in (mlp[0], mlp[3]):
        layer.register_forward_hook(lambda _, __, outputs: lowest.append(float(outputs.detach().min())))
    mlp(torch.full((1, 4), 100.0))
    assert lowest[0] < -1 <= lowest[1]


@given(st.lists(st.integers(1, 6000), min_size=1, max_size=4), st.sampled_from([(1e4, "float32"), (100, "uint8")]))
def test_running_moments_equal_those_of_all_the_data(sizes, kind):
    rng, moments, seen = np.random.default_rng(0), RunningMoments(100), []
    for index, size in enumerate(sizes):
        column = rng.normal(kind[0] + index, 3, (size + 5, 100)).astype(kind[1])
        column[:, 0] = 123.4
        rows = rng.permutation(len(column))[:size]
        own = moments_of(torch.from_numpy(column), torch.from_numpy(rows))
        moments.merge(size, own.mean, own.variance)
        seen.append(column[rows].astype(float))
    np.testing.assert_allclose(moments.mean, np.concatenate(seen).mean(0), atol=1e-5, rtol=0)
    np.testing.assert_allclose(moments.variance, np.concatenate(seen).var(0), rtol=1e-4, atol=1e-12)


def test_observations_whose_squares_overflow_leave_finite_statistics():
    moments = moments_of(torch.tensor([[0.0], [1e30], [-1e30]]), torch.arange(3))
    assert moments.mean == 0 and 1e37 < moments.variance < np.inf


@pytest.mark.parametrize(
    "settings",
    [
        {"policy.activation": "tanh", "policy.layer_norm": True, "learner.optimizer": "adamw"},
        {"policy.activation": "GELU", "policy.shared_trunk": True, "learner.optimizer": "rmsprop"},
        {
            "policy.shared_trunk": True,
            "policy.actor_hidden": [8],
            "policy.critic_hidden": [12],
            "policy.layer_norm": True,
        },
        {"policy.normalize_observations": True, "learner.optimizer": "sgd", "learner.momentum": 0.9, "learner.lr": 0.2},
        {"policy.critic_hidden": [], "learner.value_clip": 0.2, "learner.buffer_size": 500},
    ],
)
def test_each_kind_of_network_and_optimiser_learns_and_loads(run, settings):
    train(run, settings=settings | {"total_steps": 3000, "coordinator.games_per_worker": 12})
    assert metrics(run)[-1]["episode_return"] > 6
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]


MODULE = """
import torch

class Net(torch.nn.Module):
    def __init__(self, space, outputs, extra=0):
        super().__init__()
        self.layer = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(space.size, outputs + extra))

    def forward(self, obs):
        return self.layer(obs)
"""


@pytest.mark.parametrize("shared_trunk", [False, True])
def test_a_users_own_module(run, tmp_path, shared_trunk):
    (tmp_path / "net.py").write_text(MODULE)
    settings = {"policy.module": f"{tmp_path}/net.py:Net", "policy.shared_trunk": shared_trunk, "learner.lr": 0.05}
    with pytest.raises(scrimmage.UserError, match=r"policy\.module gave shape"):
        train(run, settings=settings | {"policy.kwargs": {"extra": 1}})
    train(run, settings=settings | {"total_steps": 1000})
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("settings", [{}, {"shared_trunk": True}, {"module": f"{ROOT}/tests/toy_modules.py:Plain"}])
def test_under_bf16_a_value_keeps_the_digits_of_float32(settings):
    role = RoleSpec(ObsSpace.vector(3), ActionSpace.discrete(2))
    config = PolicyConfig(hidden=[32], **settings)
    values = []
    for bf16 in (False, True):
        network = Network(role, config, bf16=bf16).requires_grad_(False)
        *_, last_bias = network.critic.parameters()
        last_bias.fill_(1001)  # bfloat16 has 1,000 and 1,004, and nothing between
        values.append(network({"obs": torch.eye(3)}, {})[0]["value"])
    torch.testing.assert_close(values[1], values[0], atol=0.05, rtol=0)
