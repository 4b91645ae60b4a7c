"""One optimiser over the actor's and the critic's parameters, with a rate and a gradient clip for each.

It calls torch's optimisers as functions. Their classes import its compiler, which takes a second and 70 MB.
"""

import logging
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.adamw import adamw
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from scrimmage.core.state import State
from scrimmage.learners.config import OptimizerName
from scrimmage.policies.network import Network

log = logging.getLogger(__name__)

_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}
_RMSPROP: dict[str, Any] = {"alpha": 0.99, "eps": 1e-5, "centered": False}
_SGD: dict[str, Any] = {"dampening": 0, "nesterov": False, "maximize": False}


class _Part:
    """Its parameters become views of one vector, so a step is a few operations however many layers it has."""

    def __init__(self, parameters: Iterable[nn.Parameter], device: torch.device) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.vector = torch.zeros(0, device=device)
        if self.parameters:
            self.vector = nn.utils.parameters_to_vector(self.parameters).detach()
            nn.utils.vector_to_parameters(self.vector, self.parameters)
        self.lr = 0.0
        self.moments: dict[str, Tensor] = {}

    def moment(self, name: str) -> list[Tensor]:
        """In a list, as torch's functions take it. It begins at 0."""
        if name not in self.moments:
            self.moments[name] = self.vector.new_zeros(() if name == "step" else self.vector.shape)
        return [self.moments[name]]


class ActorCriticOptimizer:
    def __init__(self, network: Network, name: OptimizerName, momentum: float) -> None:
        self._name, self._momentum, self._weight_decay = name, momentum, 0.0
        self._parts = [
            _Part(each, network.device) for each in (network.actor_parameters(), network.critic.parameters())
        ]
        self._sizes = [0, 0]
        self.trained: list[Tensor] = []  # the parameters whose gradient `step` takes

    def set_rates(self, actor_lr: float, critic_lr: float, weight_decay: float) -> None:
        """A part whose rate is 0 gets no gradient at all, so it costs nothing and its moments stay."""
        self._parts[0].lr, self._parts[1].lr, self._weight_decay = actor_lr, critic_lr, weight_decay
        self._sizes = [len(part.vector) if part.lr > 0 else 0 for part in self._parts]
        self.trained = [parameter for part in self._parts if part.lr > 0 for parameter in part.parameters]

    def step(self, gradient: Tensor, max_norm: float) -> list[Tensor]:
        """Clip, step, and return the two norms from before clipping, of shape [1]."""
        norms = []
        for part, own, size in zip(self._parts, gradient.split_with_sizes(self._sizes), self._sizes, strict=True):
            norms.append(torch.linalg.vector_norm(own, keepdim=True))
            if size and max_norm > 0:
                own.div_(norms[-1].div(max_norm).clamp_(min=1))
            if size:
                self._move(part, own)
        return norms

    def forget(self, parameter: Tensor, row: int) -> None:
        """Clear the moments of one row of an actor's parameter, as what they describe is gone."""
        actor, start = self._parts[0], 0
        for each in actor.parameters:
            for moment in actor.moments.values():
                if each is parameter and moment.ndim:
                    moment[start : start + each.numel()].view_as(each)[row] = 0
            start += each.numel()

    def state_dict(self) -> State:
        moments = {
            str(index): {name: moment.to("cpu", copy=True).numpy() for name, moment in part.moments.items()}
            for index, part in enumerate(self._parts)
            if part.moments
        }
        return {"name": self._name, "has_momentum": self._momentum > 0, "moments": moments}

    def load_state_dict(self, state: State) -> None:
        is_adam = {state["name"], self._name} <= {"adam", "adamw"}
        is_same_kind = is_adam or (state["name"], state["has_momentum"]) == (self._name, self._momentum > 0)
        saved = [(part, state["moments"].get(str(index), {})) for index, part in enumerate(self._parts)]
        fits = all(array.shape in ((), part.vector.shape) for part, arrays in saved for array in arrays.values())
        if not (is_same_kind and fits):
            log.info("The optimiser or the parameters that it trains have changed, so its averages start anew.")
            return
        for part, arrays in saved:
            part.moments = {name: part.vector.new_tensor(array) for name, array in arrays.items()}

    def _move(self, part: _Part, gradient: Tensor) -> None:
        vectors, gradients, moment = [part.vector], [gradient], part.moment
        rates: dict[str, Any] = {"lr": part.lr, "weight_decay": self._weight_decay}
        if self._name in ("adam", "adamw"):
            rule = adam if self._name == "adam" else adamw
            rule(vectors, gradients, moment("exp_avg"), moment("exp_avg_sq"), [], moment("step"), **_ADAM, **rates)
            return
        velocity: list[Any] = moment("momentum_buffer") if self._momentum else [None]
        rates |= {"momentum": self._momentum, "foreach": False}
        if self._name == "rmsprop":
            rmsprop(vectors, gradients, moment("square_avg"), [], velocity, moment("step"), **_RMSPROP, **rates)
        else:
            sgd(vectors, gradients, velocity, **_SGD, **rates)
