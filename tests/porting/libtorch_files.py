"""Writes networks and optimisers as GigaLearn and RLGymPPO_CPP do. torch's own serialiser makes the archives."""

import json
import warnings
from itertools import pairwise

import torch
from torch import nn


class Holder(nn.Module):
    """libtorch's `OutputArchive` is such a module: named values, and no method."""

    def __init__(self, values):
        super().__init__()
        for name, value in values.items():
            setattr(self, name, Holder(value) if isinstance(value, dict) else value)


def save(values, file):
    with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated
        torch.jit.save(torch.jit.script(Holder(values)), file)


def sequential(widths, *, norms, activation=nn.ReLU, has_an_output=True):
    layers = []
    for number, (inputs, outputs) in enumerate(pairwise(widths), 2):
        layers.append(nn.Linear(inputs, outputs))
        if number < len(widths) or not has_an_output:
            layers += [nn.LayerNorm(outputs), activation()] if norms else [activation()]
    return nn.Sequential(*layers)


def save_network(network, file):
    save({name: dict(layer.named_parameters()) for name, layer in network.named_children()}, file)


def save_optimizer(optimizer, file):
    (group,) = optimizer.param_groups
    addresses = {str(10**6 - 7 * number): each for number, each in enumerate(group["params"])}
    state = {
        key: optimizer.state[each] | {"step": int(optimizer.state[each]["step"])} for key, each in addresses.items()
    }
    saved = {f"params/{number}": key for number, key in enumerate(addresses)}
    saved["params/size"] = torch.tensor(len(addresses))
    saved["options"] = {"lr": torch.tensor(group["lr"]).item(), "weight_decay": float(group["weight_decay"])}
    save({"state": dict(sorted(state.items())), "param_groups": {"param_groups/0": saved}}, file)


def write_checkpoint(folder, networks, counters, rule=torch.optim.Adam):
    """`networks` is by file name. Each is trained a little first. Returns their optimisers."""
    folder.mkdir(parents=True)
    optimizers = {}
    for name, network in networks.items():
        optimizers[name] = optimizer = rule(network.parameters(), lr=3e-4 if "CRITIC" in name else 1.5e-4)
        for _ in range(3):
            network(torch.randn(8, network[0].in_features)).exp().sum().backward()
            optimizer.step()
        save_network(network, folder / f"{name}.lt")
        save_optimizer(optimizer, folder / f"{name}_OPTIM.lt")
    (folder / "RUNNING_STATS.json").write_text(json.dumps(counters))
    return optimizers
