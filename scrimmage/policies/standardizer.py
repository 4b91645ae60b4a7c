"""Standardises a network's inputs by their running statistics."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.core.state import Array, State
from scrimmage.devices.cuda import is_cuda
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.statistics import RunningMoments


class Standardizer(nn.Module):
    """It passes its inputs on as they are until its `moments` have seen some."""

    mean: Tensor
    scale: Tensor
    clip: Tensor  # infinite until then

    def __init__(self, size: int, config: PolicyConfig) -> None:
        super().__init__()
        self.moments = RunningMoments(size)
        self._config = config
        self.register_buffer("mean", torch.zeros(size), persistent=False)
        self.register_buffer("scale", torch.ones(size), persistent=False)
        self.register_buffer("clip", torch.tensor(math.inf), persistent=False)

    def standardize(self, inputs: Tensor) -> Tensor:
        # A GPU's graph would keep to the branch that it was captured in, so there the buffers alone decide.
        if self._config.normalize_observations and not inputs.is_cpu:
            return (inputs - self.mean).mul_(self.scale).clamp_(-self.clip, self.clip)
        if not self.moments.count:
            return inputs
        return (inputs - self.mean).mul_(self.scale).clamp_(-self._config.obs_clip, self._config.obs_clip)

    def merge(self, count: int, mean: Array, variance: Array) -> None:
        """Take in the moments of `count` more inputs."""
        self.moments.merge(count, mean, variance)
        self._refresh_buffers()

    def load_moments(self, state: State) -> None:
        self.moments.load_state_dict(state)
        self._refresh_buffers()

    def _refresh_buffers(self) -> None:
        """In place, and with no wait on CUDA."""
        has_seen_some = self.moments.count > 0
        std = np.maximum(np.sqrt(self.moments.variance + 1e-8), self._config.obs_min_std)
        mean = self.moments.mean if has_seen_some else np.zeros_like(std)
        scale = 1 / std if has_seen_some else np.ones_like(std)
        for buffer, values in ((self.mean, mean), (self.scale, scale)):
            buffer.copy_(torch.from_numpy(values.astype(np.float32)), non_blocking=is_cuda(buffer.device))
        self.clip.fill_(self._config.obs_clip if has_seen_some else math.inf)
