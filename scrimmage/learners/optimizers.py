"""torch's optimisers over a network, with a rate and a gradient clip each for the actor and for the critic."""

import logging
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from scrimmage.core.state import State
from scrimmage.devices.cuda import is_cuda
from scrimmage.devices.scalars import Scalar, Scalars, is_nonzero
from scrimmage.devices.transfers import as_array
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
    in_graphs = is_cuda(parts[0].gradient.device)  # where the rates are tensors, which not every kernel takes
    if name == "muon":
        return _muon_and_adam(parts, momentum or _MUONS_MOMENTUM, in_graphs=in_graphs)
    # The other rules treat each number alone, so a part can be one block.
    groups = [{"params": [part.block(part.names)], "part": part.name} for part in parts]
    if name == "adam":
        return [torch.optim.Adam(groups, fused=True, capturable=in_graphs)]
    if name == "adamw":
        return [torch.optim.AdamW(groups, fused=True, capturable=in_graphs)]
    if name == "rmsprop":
        return [torch.optim.RMSprop(groups, eps=1e-5, momentum=momentum, foreach=in_graphs, capturable=in_graphs)]
    return [torch.optim.SGD(groups, momentum=momentum, fused=in_graphs)]


def _muon_and_adam(parts: list[Part], momentum: float, *, in_graphs: bool) -> list[Optimizer]:
    """Muon for the hidden layers' matrices, and Adam for the biases, the last layers and all else."""
    for_muon = []
    for_adam = []
    for part in parts:
        matrices = [part.block([name]) for name in part.names if name in part.hidden_matrices]
        others = [part.block([name]) for name in part.names if name not in part.hidden_matrices]
        for_muon.append({"params": matrices, "part": part.name})
        for_adam.append({"params": others, "part": part.name})
    return [Muon(for_muon, momentum), torch.optim.AdamW(for_adam, fused=True, capturable=in_graphs)]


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
    """Several optimisers as one. Moments are saved by the name of their parameter, whichever optimiser has it.

    The moments exist from the start, and are only ever written in place, so that a graph of a step stays valid.
    """

    def __init__(self, network: Network, recipe: Recipe) -> None:
        by_part: dict[str, dict[str, nn.Parameter]] = {}
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                by_part.setdefault("critic" if is_critics(name) else "actor", {})[name] = parameter
        hidden_matrices = _hidden_matrices(network)
        self._parts = {name: Part(name, parameters, hidden_matrices) for name, parameters in by_part.items()}
        self._optimizers = recipe(list(self._parts.values())) if self._parts else []
        self._no_norm = torch.zeros((), dtype=torch.float32, device=network.device)
        self._scalars = Scalars(network.device)
        self._weight_decay: Scalar = 0.0
        self._make_moments()

    def _make_moments(self) -> None:
        """torch makes them at the first step. One with no gradient moves no weight, and zeros are where they begin."""
        for part in self._parts.values():
            part.set_trained(True)
        for optimizer in self._optimizers:
            vars(optimizer)["_warned_capturable_if_run_uncaptured"] = True  # a graph's first calls are plain ones
            for group in optimizer.param_groups:
                group["weight_decay"] = 0.0
        self.step()
        for moment in self.moments():
            moment.zero_()

    def set_rates(self, actor_lr: float, critic_lr: float, weight_decay: float) -> None:
        """A part whose rate is 0 gets no gradient at all, so its weights and its moments stay."""
        rates = {"actor": self._scalars.set("actor", actor_lr), "critic": self._scalars.set("critic", critic_lr)}
        self._weight_decay = self._scalars.set("weight_decay", weight_decay)
        for part in self._parts.values():
            part.set_trained(is_nonzero(rates[part.name]))
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rates[group["part"]]

    def zero_grad(self) -> None:
        for part in self._parts.values():
            part.gradient.zero_()

    def clip_gradients(self, max_norm: Scalar) -> dict[str, Tensor]:
        """Clip each part's gradient, unless `max_norm` is 0. Returns their norms from before, as metrics."""
        norms = {"actor_grad_norm": self._no_norm, "critic_grad_norm": self._no_norm}
        for part in self._parts.values():
            norm = torch.linalg.vector_norm(part.gradient)
            if is_nonzero(max_norm):
                part.gradient.div_(norm.div(max_norm).clamp_(min=1))
            norms[f"{part.name}_grad_norm"] = norm
        return norms

    def step(self) -> None:
        for optimizer in self._optimizers:
            if is_nonzero(self._weight_decay):
                _decay(optimizer, self._weight_decay)
            optimizer.step()

    def moments(self) -> list[Tensor]:
        """All of their state: the tensors themselves."""
        return [moment for each in self._optimizers for state in each.state.values() for moment in state.values()]

    def forget(self, name: str, row: int) -> None:
        """Clear the moments of one row of a parameter, as what they describe is gone."""
        for optimizer, block in self._blocks():
            for moment in block.split(optimizer.state[block.tensor]).get(name, {}).values():
                if moment.ndim:
                    moment[row].zero_()

    def state_dict(self) -> State:
        """By parameter: the `rule` that made its moments, and their `arrays`."""
        state = {}
        for optimizer, block in self._blocks():
            for name, moments in block.split(optimizer.state[block.tensor]).items():
                arrays = {key: as_array(moment) for key, moment in moments.items()}
                state[name] = {"rule": _rule_of(optimizer), "arrays": arrays}
        return state

    def load_state_dict(self, state: State) -> None:
        """A block begins anew unless all of its parameters have moments, and from its optimiser's rule."""
        loaded = 0
        for moment in self.moments():
            moment.zero_()
        for optimizer, block in self._blocks():
            if all(name in state and state[name]["rule"] == _rule_of(optimizer) for name in block.shapes):
                for name, moments in block.split(optimizer.state[block.tensor]).items():
                    for key, moment in moments.items():
                        moment.copy_(torch.as_tensor(state[name]["arrays"][key]).reshape(moment.shape))
                loaded += len(block.shapes)
        if loaded < len(state):
            log.info("The optimiser or the parameters that it trains have changed, so some averages start anew.")

    def _blocks(self) -> Iterator[tuple[Optimizer, Block]]:
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                for tensor in group["params"]:
                    yield optimizer, self._parts[group["part"]].blocks[tensor]


def _decay(optimizer: Optimizer, weight_decay: Scalar) -> None:
    """What the optimiser's own `weight_decay` would do, which cannot be a tensor."""
    for group in optimizer.param_groups:
        trained = [weight for weight in group["params"] if weight.grad is not None]
        if trained and isinstance(optimizer, torch.optim.AdamW | Muon):
            torch._foreach_mul_(trained, 1 - group["lr"] * weight_decay)
        else:
            for weight in trained:
                weight.grad.add_(weight * weight_decay)


def _rule_of(optimizer: Optimizer) -> str:
    """Optimisers with the same rule can go on from each other's moments."""
    name = type(optimizer).__name__.lower()
    if name == "adamw":
        return "adam"
    return f"{name} with momentum" if optimizer.defaults.get("momentum") else name
