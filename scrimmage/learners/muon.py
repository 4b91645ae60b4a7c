"""Muon (Jordan et al., 2024): momentum, with each matrix's step made orthogonal.

`torch.optim.Muon` takes the same steps, but needs torch 2.9, and works in bfloat16, which many CPUs only emulate.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the paper's polynomial, which drives every singular value toward 1
_NEWTON_SCHULZ_STEPS = 5
_SIZE_OF_ADAMS_STEP = 0.2  # its usual root mean square, for a rate of 1


class Muon(Optimizer):
    """For matrices only. Its steps are as large as Adam's, so that the two can share a rate."""

    def __init__(self, groups: list[dict[str, Any]], momentum: float) -> None:
        super().__init__(groups, {"lr": 1e-3, "weight_decay": 0.0, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["momentum_buffer"] = torch.zeros_like(weight)
                average = state["momentum_buffer"].lerp_(weight.grad, 1 - group["momentum"])
                direction = orthogonalize(weight.grad.lerp(average, group["momentum"]))  # Nesterov's look ahead
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(direction, alpha=group["lr"] * _SIZE_OF_ADAMS_STEP * math.sqrt(max(weight.shape)))


def orthogonalize(matrix: Tensor) -> Tensor:
    """Nearly U V^T, where the matrix is U S V^T."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T  # so that the products below are of the smaller size
    a, b, c = _NEWTON_SCHULZ
    x: Tensor = matrix / torch.linalg.matrix_norm(matrix).clamp(min=1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.addmm(x, polynomial, x, beta=a)
    return x
