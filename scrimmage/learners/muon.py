"""Muon (Jordan et al., 2024): momentum, with each matrix's step made orthogonal.

`torch.optim.Muon` takes the same steps, but needs torch 2.9, and works in bfloat16, which many CPUs only emulate.
"""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the paper's polynomial, which drives every singular value toward 1
_NEWTON_SCHULZ_STEPS = 5
_SIZE_OF_ADAMS_STEP = 0.2  # its usual root mean square, for a rate of 1


class Muon(Optimizer):
    """For matrices only. Its steps are as large as Adam's, so that the two can share a rate, which may be a tensor."""

    def __init__(self, groups: list[dict[str, Any]], momentum: float) -> None:
        super().__init__(groups, {"lr": 1e-3, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        by_shape = defaultdict(list)
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append((weight, group["lr"]))
        for shape, alike in by_shape.items():
            ahead = self._look_ahead([weight for weight, _ in alike])
            directions = orthogonalize(torch.stack(ahead)).unbind()  # together, so that a GPU launches fewer kernels
            for (weight, lr), direction in zip(alike, directions, strict=True):
                weight.sub_(direction.mul_(lr), alpha=_SIZE_OF_ADAMS_STEP * math.sqrt(max(shape)))

    def _look_ahead(self, weights: list[Any]) -> list[Tensor]:
        """Move the gradients' averages, and return Nesterov's directions."""
        momentum = self.defaults["momentum"]
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        gradients = [weight.grad for weight in weights]
        averages = [self.state[weight]["momentum_buffer"] for weight in weights]
        torch._foreach_lerp_(averages, gradients, 1 - momentum)
        return list(torch._foreach_lerp(gradients, averages, momentum))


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
