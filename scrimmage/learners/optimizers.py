"""One optimiser over the actor's and the critic's parameters, with a rate and a gradient clip for each."""

import logging

import torch
from torch import Tensor

from scrimmage.learners.config import OptimizerName
from scrimmage.policies.network import Network
from scrimmage.state import State

log = logging.getLogger(__name__)


class ActorCriticOptimizer:
    """Each part's parameters become views of one vector, so a step is a few operations however many layers it has."""

    def __init__(self, network: Network, name: OptimizerName, momentum: float) -> None:
        self._name, self._momentum = name, momentum
        parts = network.actor_parameters(), network.critic.parameters()
        self._parts = [[parameter for parameter in part if parameter.requires_grad] for part in parts]
        self._vectors = [_as_one_vector(part, network.device) for part in self._parts]
        self._sizes = [len(vector) for vector in self._vectors]
        self.trained: list[Tensor] = []  # the parameters whose gradient `step` takes
        groups = [{"params": [vector]} for vector in self._vectors]
        self._optimizer: torch.optim.Optimizer
        if name in ("adam", "adamw"):
            self._optimizer = (torch.optim.Adam if name == "adam" else torch.optim.AdamW)(groups, fused=True)
        elif name == "rmsprop":
            self._optimizer = torch.optim.RMSprop(groups, momentum=momentum, eps=1e-5)
        else:
            self._optimizer = torch.optim.SGD(groups, momentum=momentum)

    def set_rates(self, actor_lr: float, critic_lr: float, weight_decay: float) -> None:
        """A part whose rate is 0 gets no gradient at all, so it costs nothing and its moments stay."""
        self.trained = []
        for index, lr in enumerate((actor_lr, critic_lr)):
            self._optimizer.param_groups[index].update(lr=lr, weight_decay=weight_decay)
            self._sizes[index] = len(self._vectors[index]) if lr > 0 else 0
            self.trained += self._parts[index] if lr > 0 else []

    def step(self, gradient: Tensor, max_norm: float) -> Tensor:
        """Clip, step, and return the two norms from before clipping. It never waits for the device."""
        parts = gradient.split(self._sizes)
        norms = torch.stack([torch.linalg.vector_norm(part) for part in parts])
        if max_norm > 0:
            for part, divisor in zip(parts, (norms / max_norm).clamp_(min=1), strict=True):
                part.div_(divisor)
        for vector, part, size in zip(self._vectors, parts, self._sizes, strict=True):
            vector.grad = part if size else None
        self._optimizer.step()
        return norms

    def forget(self, parameter: Tensor, row: int) -> None:
        """Clear the moments of one row of an actor's parameter, as what they describe is gone."""
        start = 0
        for each in self._parts[0]:
            if each is parameter:
                for moment in self._optimizer.state[self._vectors[0]].values():
                    if moment is not None and moment.ndim:
                        moment[start : start + each.numel()].view_as(each)[row] = 0
            start += each.numel()

    def state_dict(self) -> State:
        moments = {
            str(index): {key: value.to("cpu", copy=True).numpy() for key, value in entry.items() if value is not None}
            for index, entry in self._optimizer.state_dict()["state"].items()
        }
        return {"name": self._name, "has_momentum": self._momentum > 0, "moments": moments}

    def load_state_dict(self, state: State) -> None:
        is_adam = {state["name"], self._name} <= {"adam", "adamw"}
        is_same_kind = is_adam or (state["name"], state["has_momentum"]) == (self._name, self._momentum > 0)
        moments = {
            int(index): {key: torch.tensor(array) for key, array in entry.items()}
            for index, entry in state["moments"].items()
        }
        shapes = [(value.shape, self._vectors[index].shape) for index in moments for value in moments[index].values()]
        if is_same_kind and all(saved in ((), needed) for saved, needed in shapes):
            self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": moments})
        else:
            log.info("The optimiser or the parameters that it trains have changed, so its averages start anew.")


def _as_one_vector(parameters: list[torch.nn.Parameter], device: torch.device) -> Tensor:
    if not parameters:
        return torch.zeros(0, device=device)
    vector = torch.nn.utils.parameters_to_vector(parameters).detach()
    torch.nn.utils.vector_to_parameters(vector, parameters)
    return vector
