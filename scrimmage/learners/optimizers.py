"""torch's optimisers over a network, with a rate and a gradient clip each for the actor and for the critic."""

import logging
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from scrimmage.core.state import State
from scrimmage.learners.blocks import Block, Part
from scrimmage.learners.config import OptimizerName
from scrimmage.learners.muon import Muon
from scrimmage.policies.network import Network, is_critics

log = logging.getLogger(__name__)

_MUONS_MOMENTUM = 0.9

# Makes the optimisers for a network's parts. Each of their parameter groups has blocks of one part, and names it.
Recipe = Callable[[list[Part]], list[Optimizer]]


def make_optimizers(parts: list[Part], name: OptimizerName, momentum: float) -> list[Optimizer]:
    """The `Recipe` for a config's `optimizer`."""
    if name == "muon":
        return _muon_and_adam(parts, momentum or _MUONS_MOMENTUM)
    # The other rules treat each number alone, so a part can be one block.
    groups = [{"params": [part.block(part.names)], "part": part.name} for part in parts]
    if name == "adam":
        return [torch.optim.Adam(groups, fused=True)]
    if name == "adamw":
        return [torch.optim.AdamW(groups, fused=True)]
    if name == "rmsprop":
        return [torch.optim.RMSprop(groups, eps=1e-5, momentum=momentum)]
    return [torch.optim.SGD(groups, momentum=momentum)]


def _muon_and_adam(parts: list[Part], momentum: float) -> list[Optimizer]:
    """Muon for the hidden layers' matrices, and Adam for the biases, the last layers and all else."""
    for_muon = []
    for_adam = []
    for part in parts:
        matrices = [part.block([name]) for name in part.names if name in part.hidden_matrices]
        others = [part.block([name]) for name in part.names if name not in part.hidden_matrices]
        for_muon.append({"params": matrices, "part": part.name})
        for_adam.append({"params": others, "part": part.name})
    return [Muon(for_muon, momentum), torch.optim.AdamW(for_adam, fused=True)]


def _hidden_matrices(network: Network) -> set[str]:
    """The names of the matrices that map features to features. A part's last matrix is taken to make its outputs."""
    matrices = [
        name
        for layer_name, layer in network.named_modules()
        if layer is not network and not isinstance(layer, nn.Embedding)
        for name, parameter in layer.named_parameters(layer_name, recurse=False)
        if parameter.ndim == 2
    ]
    last = {name.partition(".")[0]: name for name in matrices}
    return set(matrices) - {last.get("actor"), last.get("critic")}


class Optimizers:
    """Several optimisers as one. Moments are saved by the name of their parameter, whichever optimiser has it."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        by_part: dict[str, dict[str, nn.Parameter]] = {}
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                by_part.setdefault("critic" if is_critics(name) else "actor", {})[name] = parameter
        hidden_matrices = _hidden_matrices(network)
        self._parts = {name: Part(name, parameters, hidden_matrices) for name, parameters in by_part.items()}
        self._optimizers = recipe(list(self._parts.values())) if self._parts else []
        self._no_norm = torch.zeros((), dtype=torch.float32, device=network.device)

    def set_rates(self, actor_lr: float, critic_lr: float, weight_decay: float) -> None:
        """A part whose rate is 0 gets no gradient at all, so its weights and its moments stay."""
        rates = {"actor": actor_lr, "critic": critic_lr}
        for part in self._parts.values():
            part.set_trained(rates[part.name] > 0)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rates[group["part"]]
                group["weight_decay"] = weight_decay

    def zero_grad(self) -> None:
        for part in self._parts.values():
            part.gradient.zero_()

    def clip_gradients(self, max_norm: float) -> dict[str, Tensor]:
        """Clip each part's gradient, unless `max_norm` is 0. Returns their norms from before, as metrics."""
        norms = {"actor_grad_norm": self._no_norm, "critic_grad_norm": self._no_norm}
        for part in self._parts.values():
            norm = torch.linalg.vector_norm(part.gradient)
            if max_norm > 0:
                part.gradient.div_(norm.div(max_norm).clamp_(min=1))
            norms[f"{part.name}_grad_norm"] = norm
        return norms

    def step(self) -> None:
        for optimizer in self._optimizers:
            optimizer.step()

    def forget(self, name: str, row: int) -> None:
        """Clear the moments of one row of a parameter, as what they describe is gone."""
        for optimizer, block in self._blocks():
            for moment in block.split(optimizer.state[block.tensor]).get(name, {}).values():
                if moment.ndim:
                    moment[row] = 0

    def state_dict(self) -> State:
        """By parameter: the `rule` that made its moments, and their `arrays`."""
        state = {}
        for optimizer, block in self._blocks():
            for name, moments in block.split(optimizer.state[block.tensor]).items():
                arrays = {key: moment.to("cpu", copy=True).numpy() for key, moment in moments.items()}
                state[name] = {"rule": _rule_of(optimizer), "arrays": arrays}
        return state

    def load_state_dict(self, state: State) -> None:
        """A block begins anew unless all of its parameters have moments, and from its optimiser's rule."""
        loaded = 0
        for optimizer, block in self._blocks():
            optimizer.state[block.tensor] = {}
            if all(name in state and state[name]["rule"] == _rule_of(optimizer) for name in block.shapes):
                optimizer.state[block.tensor] = block.join([state[name]["arrays"] for name in block.shapes])
                loaded += len(block.shapes)
        for optimizer in self._optimizers:
            # torch's own loading knows which of the state belongs on the device.
            optimizer.load_state_dict(optimizer.state_dict())
        if loaded < len(state):
            log.info("The optimiser or the parameters that it trains have changed, so some averages start anew.")

    def _blocks(self) -> Iterator[tuple[Optimizer, Block]]:
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                for tensor in group["params"]:
                    yield optimizer, self._parts[group["part"]].blocks[tensor]


def _rule_of(optimizer: Optimizer) -> str:
    """Optimisers with the same rule can go on from each other's moments."""
    name = type(optimizer).__name__.lower()
    if name == "adamw":
        return "adam"
    return f"{name} with momentum" if optimizer.defaults.get("momentum") else name
