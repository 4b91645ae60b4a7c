"""One optimiser over the actor's and the critic's parameters, with a rate and a gradient clip for each."""

import logging

import torch
from torch import Tensor

from scrimmage.learners.config import OptimizerName
from scrimmage.policies.network import Network
from scrimmage.state import State

log = logging.getLogger(__name__)


class ActorCriticOptimizer:
    def __init__(self, network: Network, name: OptimizerName, momentum: float) -> None:
        self._name = name
        parts = [list(network.actor_parameters()), list(network.critic.parameters())]
        groups = [{"params": [parameter for parameter in part if parameter.requires_grad]} for part in parts]
        self._optimizer: torch.optim.Optimizer
        if name in ("adam", "adamw"):
            self._optimizer = (torch.optim.Adam if name == "adam" else torch.optim.AdamW)(groups, fused=True)
        elif name == "rmsprop":
            self._optimizer = torch.optim.RMSprop(groups, momentum=momentum, eps=1e-5, foreach=True)
        else:
            self._optimizer = torch.optim.SGD(groups, momentum=momentum, foreach=True)
        self._momentum = momentum

    def set_rates(self, actor_lr: float, critic_lr: float, weight_decay: float) -> None:
        """A part whose rate is 0 gets no gradient at all, so it costs nothing and its moments stay."""
        for group, lr in zip(self._optimizer.param_groups, (actor_lr, critic_lr), strict=True):
            group.update(lr=lr, weight_decay=weight_decay)
            for parameter in group["params"]:
                parameter.requires_grad_(lr > 0)

    def zero_grad(self) -> None:
        for group in self._optimizer.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    def step(self, max_norm: float) -> Tensor:
        """Clip, step, and return the two gradient norms from before clipping. It never waits for the device."""
        norms = []
        for group in self._optimizer.param_groups:
            grads = [parameter.grad for parameter in group["params"] if parameter.grad is not None]
            if not grads:
                norms.append(self._zero())
                continue
            norms.append(torch.linalg.vector_norm(torch.stack(torch._foreach_norm(grads))))
            if max_norm > 0:
                torch._foreach_mul_(grads, (max_norm / (norms[-1] + 1e-6)).clamp_(max=1.0))
        self._optimizer.step()
        return torch.stack(norms)

    def state_dict(self) -> State:
        moments = {
            str(index): {key: value.to("cpu", copy=True).numpy() for key, value in entry.items() if value is not None}
            for index, entry in self._optimizer.state_dict()["state"].items()
        }
        return {"name": self._name, "has_momentum": self._momentum > 0, "moments": moments}

    def load_state_dict(self, state: State) -> None:
        is_adam = {state["name"], self._name} <= {"adam", "adamw"}
        if not is_adam and (state["name"], state["has_momentum"]) != (self._name, self._momentum > 0):
            log.info("The optimiser has changed, so its running averages start anew.")
            return
        moments = {
            int(index): {key: torch.tensor(array) for key, array in entry.items()}
            for index, entry in state["moments"].items()
        }
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": moments})

    def _zero(self) -> Tensor:
        groups = self._optimizer.param_groups
        return torch.zeros((), device=next(parameter.device for group in groups for parameter in group["params"]))
