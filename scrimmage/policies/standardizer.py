"""Standardises a network's inputs by their running statistics."""

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.statistics import RunningMoments


class Standardizer(nn.Module):
    """It passes its inputs on as they are until its `moments` have seen some. After changing those, call `refresh`."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int, config: PolicyConfig) -> None:
        super().__init__()
        self.moments = RunningMoments(size)
        self._config = config
        self.register_buffer("mean", torch.zeros(size), persistent=False)
        self.register_buffer("scale", torch.ones(size), persistent=False)

    def standardize(self, inputs: Tensor) -> Tensor:
        if not self.moments.count:
            return inputs
        standardized = (inputs - self.mean) * self.scale
        return standardized.clamp_(-self._config.obs_clip, self._config.obs_clip)

    def refresh(self) -> None:
        std = np.maximum(np.sqrt(self.moments.variance + 1e-8), self._config.obs_min_std)
        self.mean.copy_(torch.from_numpy(self.moments.mean))
        self.scale.copy_(torch.from_numpy(1 / std))
