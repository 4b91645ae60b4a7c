"""Losses as pure functions. Tensors and results have shape [rows], unless it says otherwise."""

import torch
from torch import Tensor


def clipped_surrogate_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """-min(ratio * A, clamp(ratio, 1 - clip, 1 + clip) * A)"""
    fixed = ratio.detach()  # choosing outside the graph leaves a fifth of the operations to differentiate
    held = fixed.clamp(1 - clip, 1 + clip)
    return held.where((held - fixed) * advantage < 0, ratio) * -advantage


def value_loss(value: Tensor, old_value: Tensor, target: Tensor, clip: float | None) -> Tensor:
    """(V - target)^2, or the larger of that and the same for V held within `clip` of its old value."""
    loss = torch.nn.functional.mse_loss(value, target, reduction="none")
    if clip is None:
        return loss
    return torch.maximum(loss, (value.clamp(old_value - clip, old_value + clip) - target).square())


def histogram_loss(logits: Tensor, target: Tensor, edges: Tensor) -> Tensor:
    """HL-Gauss: cross-entropy of logits [rows, bins] to a Gaussian at the target, 0.75 bins wide, cut into the bins."""
    centre = target.clamp(edges[0], edges[-1]).unsqueeze(1)
    masses = torch.special.ndtr((edges - centre) / (0.75 * (edges[1] - edges[0]))).diff(dim=1)
    return torch.nn.functional.cross_entropy(logits, masses / masses.sum(1, keepdim=True), reduction="none")


def kl_estimate(log_ratio: Tensor) -> Tensor:
    """ratio - 1 - log(ratio): never negative, and its mean estimates KL(old || new)."""
    return log_ratio.expm1() - log_ratio


def standardized(advantage: Tensor) -> Tensor:
    """(A - mean) / std. A lone sample has no spread and is left as it is."""
    if len(advantage) < 2:
        return advantage
    std, mean = torch.std_mean(advantage)
    return (advantage - mean) / (std + 1e-8)
