import copy

import pytest
import torch

from scrimmage.learners.optimizers import Optimizers
from tests.learners.support import make


def step(optimizers, network, size, generator):
    optimizers.set_rates(0.1, 0.03, 0.2)
    for parameter in network.parameters():
        parameter.grad.copy_(size * torch.randn(parameter.shape, generator=generator))
    gradients = [parameter.grad.clone() for parameter in network.parameters()]
    norms = optimizers.clip_gradients(2.0)
    optimizers.step()
    return gradients, norms


@pytest.mark.parametrize(
    ("name", "theirs", "options"),
    [
        ("adam", torch.optim.Adam, {}),
        ("adamw", torch.optim.AdamW, {}),
        ("rmsprop", torch.optim.RMSprop, {"eps": 1e-5}),
        ("rmsprop", torch.optim.RMSprop, {"eps": 1e-5, "momentum": 0.8}),
        ("sgd", torch.optim.SGD, {}),
        ("sgd", torch.optim.SGD, {"momentum": 0.8}),
    ],
)
def test_steps_across_reloads_equal_those_of_one_plain_optimiser(name, theirs, options):
    network, generator = make().network, torch.Generator().manual_seed(0)
    twin = copy.deepcopy(network)
    parts = [list(twin.actor.parameters()), list(twin.critic.parameters())]
    oracle = theirs([{"params": parts[0], "lr": 0.1}, {"params": parts[1], "lr": 0.03}], weight_decay=0.2, **options)
    saved = {}
    for size in (1, 0.01, 3, 0.1):
        ours = Optimizers(network, name, options.get("momentum", 0))
        ours.load_state_dict(saved)
        gradients, norms = step(ours, network, size, generator)
        for parameter, gradient in zip(twin.parameters(), gradients, strict=True):
            parameter.grad = gradient
        torch.testing.assert_close(list(norms.values()), [torch.nn.utils.clip_grad_norm_(each, 2.0) for each in parts])
        oracle.step()
        saved = ours.state_dict()
    torch.testing.assert_close(network.state_dict(), twin.state_dict(), rtol=0, atol=2e-4)
    for name, parameter in twin.named_parameters():
        assert saved.get(name, {"arrays": {}})["arrays"].keys() == oracle.state[parameter].keys()


def test_a_parameter_keeps_its_moments_when_others_move_to_a_second_optimiser(caplog):
    network, generator = make().network, torch.Generator().manual_seed(0)
    one = Optimizers(network, "adam", 0)
    step(one, network, 1, generator)
    two = Optimizers(network, "muon", 0)
    two.load_state_dict(one.state_dict())
    step(two, network, 1, generator)

    saved = two.state_dict()
    hidden = {"actor.0.weight", "critic.0.weight"}
    assert saved.keys() == dict(network.named_parameters()).keys() and "anew" in caplog.text
    assert all(saved[name]["arrays"]["step"] == 2 for name in saved.keys() - hidden)
    assert all(saved[name]["rule"] == "muon with momentum" for name in hidden)
