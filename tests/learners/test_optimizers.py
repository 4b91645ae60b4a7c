import copy
from functools import partial

import pytest
import torch

from scrimmage.learners.optimizers import Optimizers, make_optimizers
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
        ours = Optimizers(network, partial(make_optimizers, name=name, momentum=options.get("momentum", 0)))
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
    one = Optimizers(network, partial(make_optimizers, name="adam", momentum=0))
    step(one, network, 1, generator)
    matrices, vectors = ([each for each in network.named_parameters() if each[1].ndim == ndim] for ndim in (2, 1))

    def by_shape(parts):
        weights, biases = (
            [
                {"params": [part.block([name]) for name in part.names if name.endswith(end)], "part": part.name}
                for part in parts
            ]
            for end in ("weight", "bias")
        )
        assert all(tensor.ndim == 2 for group in weights for tensor in group["params"])
        return [torch.optim.SGD(weights, momentum=0.9), torch.optim.AdamW(biases)]

    two = Optimizers(network, by_shape)
    two.load_state_dict(one.state_dict())
    step(two, network, 1, generator)

    saved = two.state_dict()
    assert saved.keys() == dict(network.named_parameters()).keys() and "anew" in caplog.text
    assert all(saved[name]["arrays"]["step"] == 2 for name, _ in vectors)
    assert all(saved[name]["rule"] == "sgd with momentum" for name, _ in matrices)
