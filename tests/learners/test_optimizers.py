import copy

import pytest
import torch

from scrimmage.learners.optimizers import ActorCriticOptimizer
from tests.learners.test_ppo import make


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
def test_steps_equal_those_of_torchs_classes_across_a_reload(name, theirs, options):
    network, generator = make().network, torch.Generator().manual_seed(0)
    twin = copy.deepcopy(network)
    parts = [list(twin.actor.parameters()), list(twin.critic.parameters())]
    oracle = theirs([{"params": parts[0], "lr": 0.1}, {"params": parts[1], "lr": 0.03}], weight_decay=0.2, **options)
    saved = None
    for size in (1, 0.01, 3, 0.1):
        ours = ActorCriticOptimizer(network, name, options.get("momentum", 0))
        if saved:
            ours.load_state_dict(saved)
        ours.set_rates(0.1, 0.03, 0.2)
        for parameter in twin.parameters():
            parameter.grad = size * torch.randn(parameter.shape, generator=generator)
        norms = ours.step(torch.cat([each.grad.flatten() for part in parts for each in part]), 2.0)
        torch.testing.assert_close(
            torch.cat(norms), torch.stack([torch.nn.utils.clip_grad_norm_(p, 2.0) for p in parts])
        )
        oracle.step()
        saved = ours.state_dict()
    torch.testing.assert_close(network.state_dict(), twin.state_dict(), rtol=0, atol=2e-4)
    # Checkpoints name the moments as the classes do.
    assert saved["moments"].get("0", {}).keys() == oracle.state[parts[0][0]].keys()
