"""How a gradient becomes a step: Adam, RMSprop, SGD and Muon.

The first three call torch's functional optimisers. Its classes would import its compiler, which takes seconds.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from scrimmage.devices.cuda import is_cuda

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Muon's polynomial, which drives every singular value toward 1
_NEWTON_SCHULZ_STEPS = 5
_SIZE_OF_ADAMS_STEP = 0.2  # its usual root mean square, for a rate of 1


class Group(NamedTuple):
    """Weights that share a learning rate. Each list has one entry for each weight tensor."""

    weights: list[Tensor]
    gradients: list[Tensor]
    moments: dict[str, list[Any]]
    lr: Any  # a number, or a tensor on a GPU

    @property
    def is_in_graphs(self) -> bool:
        """If so, the rate is a tensor, which not every kernel takes."""
        return is_cuda(self.weights[0].device)


class Rule(ABC):
    """An optimiser without its state."""

    name: str  # rules of one name can go on from each other's moments
    moments: tuple[str, ...]  # by torch's names. "step" is a count, and the others have their weight's shape
    decouples_decay = False  # whether weight decay shrinks the weights, or else is added to the gradient

    @abstractmethod
    def step(self, groups: list[Group]) -> None:
        """Change the weights and the moments in place."""


class Adam(Rule):
    name = "adam"
    moments = ("step", "exp_avg", "exp_avg_sq")

    def step(self, groups: list[Group]) -> None:
        for weights, gradients, moments, lr in groups:
            adam(
                weights,
                gradients,
                exp_avgs=moments["exp_avg"],
                exp_avg_sqs=moments["exp_avg_sq"],
                max_exp_avg_sqs=[],
                state_steps=moments["step"],
                lr=lr,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                weight_decay=0.0,
                amsgrad=False,
                maximize=False,
                fused=True,
            )


class AdamW(Adam):
    decouples_decay = True


class RMSprop(Rule):
    def __init__(self, momentum: float) -> None:
        self.name = "rmsprop with momentum" if momentum else "rmsprop"
        self.moments = ("step", "square_avg", "momentum_buffer") if momentum else ("step", "square_avg")
        self._momentum = momentum

    def step(self, groups: list[Group]) -> None:
        for group in groups:
            rmsprop(
                group.weights,
                group.gradients,
                square_avgs=group.moments["square_avg"],
                grad_avgs=[],
                momentum_buffer_list=group.moments.get("momentum_buffer", []),
                state_steps=group.moments["step"],
                lr=group.lr,
                momentum=self._momentum,
                alpha=0.99,
                eps=1e-5,
                weight_decay=0.0,
                centered=False,
                foreach=group.is_in_graphs,
                capturable=group.is_in_graphs,
            )


class SGD(Rule):
    def __init__(self, momentum: float) -> None:
        self.name = "sgd with momentum" if momentum else "sgd"
        self.moments = ("momentum_buffer",) if momentum else ()
        self._momentum = momentum

    def step(self, groups: list[Group]) -> None:
        for group in groups:
            sgd(
                group.weights,
                group.gradients,
                momentum_buffer_list=group.moments.get("momentum_buffer", []),
                lr=group.lr,
                momentum=self._momentum,
                dampening=0.0,
                weight_decay=0.0,
                nesterov=False,
                maximize=False,
                fused=group.is_in_graphs,
            )


class Muon(Rule):
    """Momentum, with each matrix's step made orthogonal (Jordan et al., 2024), and as large as Adam's.

    `torch.optim.Muon` takes the same steps, but needs torch 2.9, and works in bfloat16, which many CPUs only emulate.
    """

    name = "muon with momentum"
    moments = ("momentum_buffer",)
    decouples_decay = True

    def __init__(self, momentum: float) -> None:
        self._momentum = momentum

    def step(self, groups: list[Group]) -> None:
        by_shape = defaultdict(list)
        for weights, gradients, moments, lr in groups:
            averages = moments["momentum_buffer"]
            torch._foreach_lerp_(averages, gradients, 1 - self._momentum)
            look_aheads = torch._foreach_lerp(gradients, averages, self._momentum)  # Nesterov's
            for weight, ahead in zip(weights, look_aheads, strict=True):
                by_shape[weight.shape].append((weight, ahead, lr))

        for shape, alike in by_shape.items():  # together, so that a GPU launches fewer kernels
            directions = orthogonalize(torch.stack([ahead for _, ahead, _ in alike])).unbind()
            for (weight, _, lr), direction in zip(alike, directions, strict=True):
                weight.sub_(direction.mul_(lr), alpha=_SIZE_OF_ADAMS_STEP * math.sqrt(max(shape)))


def orthogonalize(matrices: Tensor) -> Tensor:
    """Nearly U V^T for each matrix U S V^T of [matrices, rows, columns]."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalize(matrices.mT).mT  # so that the products below are of the smaller size
    a, b, c = _NEWTON_SCHULZ
    x: Tensor = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, polynomial, x, beta=a)
    return x
