"""A critic that classifies: HL-Gauss (Farebrother et al., "Stop Regressing", 2024)."""

import torch
from torch import Tensor, nn

_TARGET_SPREAD = 0.75  # in bins


class ValueBins(nn.Module):
    """Reads a critic's outputs, [rows, bins], as the logits of equal bins from `low` to `high`. It has no weights."""

    edges: Tensor

    def __init__(self, bins: int, low: float, high: float) -> None:
        super().__init__()
        self.register_buffer("edges", torch.linspace(low, high, bins + 1), persistent=False)

    def mean(self, logits: Tensor) -> Tensor:
        """The expected value, [rows]."""
        centres = (self.edges[:-1] + self.edges[1:]) / 2
        return logits.softmax(1) @ centres

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """The cross-entropy to a narrow Gaussian at each target that is cut into the bins, [rows]."""
        edges = self.edges
        centre = target.clamp(edges[0], edges[-1]).unsqueeze(1)
        std = _TARGET_SPREAD * (edges[1] - edges[0])
        masses = torch.special.ndtr((edges - centre) / std).diff(dim=1)
        return nn.functional.cross_entropy(logits, masses / masses.sum(1, keepdim=True), reduction="none")
