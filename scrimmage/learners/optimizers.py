"""torch's optimisers over a network, with a rate and a gradient clip each for the actor and for the critic."""

import logging
import math
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from scrimmage.core.state import State
from scrimmage.learners.config import OptimizerName
from scrimmage.policies.network import Network, is_critics

log = logging.getLogger(__name__)

NamedParameters = Iterable[tuple[str, nn.Parameter]]


def make_optimizers(network: Network, name: OptimizerName, momentum: float) -> list[Optimizer]:
    """The optimisers that a config asks for. Each trained parameter is in exactly one of them."""
    groups = parameter_groups(network.named_parameters())
    if not groups:
        return []
    if name == "adam":
        return [torch.optim.Adam(groups, fused=True)]
    if name == "adamw":
        return [torch.optim.AdamW(groups, fused=True)]
    if name == "rmsprop":
        return [torch.optim.RMSprop(groups, eps=1e-5, momentum=momentum, foreach=True)]
    return [torch.optim.SGD(groups, momentum=momentum, foreach=True)]


def parameter_groups(parameters: NamedParameters) -> list[State]:
    """For an optimiser: the actor's parameters and the critic's, with their names."""
    parts: dict[str, list[tuple[str, nn.Parameter]]] = {}
    for name, parameter in parameters:
        if parameter.requires_grad:
            parts.setdefault("critic" if is_critics(name) else "actor", []).append((name, parameter))
    return [{"params": named, "part": part} for part, named in parts.items()]


class Optimizers:
    """Several optimisers as one. Moments are saved by the name of their parameter, whichever optimiser has it."""

    def __init__(self, network: Network, optimizers: list[Optimizer]) -> None:
        self.trained: list[Tensor] = []  # the parameters that need a gradient
        self._optimizers = optimizers
        self._trained_by_part: dict[str, list[Tensor]] = {}
        self._no_norm = torch.zeros((), dtype=torch.float32, device=network.device)

    def set_rates(self, actor_lr: float, critic_lr: float, weight_decay: float) -> None:
        """A part whose rate is 0 gets no gradient at all, so its weights and its moments stay."""
        self.zero_grad()
        rates = {"actor": actor_lr, "critic": critic_lr}
        self._trained_by_part = {part: [] for part in rates}
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rates[group["part"]]
                group["weight_decay"] = weight_decay
                if group["lr"] > 0:
                    self._trained_by_part[group["part"]] += group["params"]
        self.trained = [parameter for part in self._trained_by_part.values() for parameter in part]

    def zero_grad(self) -> None:
        for parameter in self.trained:
            parameter.grad = None

    def clip_gradients(self, max_norm: float) -> dict[str, Tensor]:
        """Clip each part's gradient, unless `max_norm` is 0. Returns their norms from before, as metrics."""
        norms = {}
        for part, parameters in self._trained_by_part.items():
            has_gradient = any(parameter.grad is not None for parameter in parameters)
            norm = nn.utils.clip_grad_norm_(parameters, max_norm or math.inf) if has_gradient else self._no_norm
            norms[f"{part}_grad_norm"] = norm
        return norms

    def step(self) -> None:
        for optimizer in self._optimizers:
            optimizer.step()

    def forget(self, parameter: Tensor, row: int) -> None:
        """Clear the moments of one row of a parameter, as what they describe is gone."""
        for optimizer in self._optimizers:
            for moment in optimizer.state.get(parameter, {}).values():
                if moment is not None and moment.shape == parameter.shape:
                    moment[row] = 0

    def state_dict(self) -> State:
        """By parameter: the `rule` that made its moments, and their `arrays`."""
        state = {}
        for optimizer in self._optimizers:
            for name, parameter in _named_parameters(optimizer):
                moments = optimizer.state.get(parameter, {})
                arrays = {key: each.to("cpu", copy=True).numpy() for key, each in moments.items() if each is not None}
                if arrays:
                    state[name] = {"rule": _rule_of(optimizer), "arrays": arrays}
        return state

    def load_state_dict(self, state: State) -> None:
        """A parameter whose saved moments are another rule's begins with none."""
        loaded = 0
        for optimizer in self._optimizers:
            by_number = {}
            for number, (name, _) in enumerate(_named_parameters(optimizer)):
                if name in state and state[name]["rule"] == _rule_of(optimizer):
                    by_number[number] = {key: torch.tensor(array) for key, array in state[name]["arrays"].items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": by_number})
            loaded += len(by_number)
        if loaded < len(state):
            log.info("The optimiser or the parameters that it trains have changed, so some averages start anew.")


def _named_parameters(optimizer: Optimizer) -> Iterator[tuple[str, Tensor]]:
    for group in optimizer.param_groups:
        yield from zip(group["param_names"], group["params"], strict=True)


def _rule_of(optimizer: Optimizer) -> str:
    """Optimisers with the same rule can go on from each other's moments."""
    name = type(optimizer).__name__.lower()
    if name == "adamw":
        return "adam"
    return f"{name} with momentum" if optimizer.defaults.get("momentum") else name
