"""Modules as users write them for `policy.module`."""

import torch
from torch import nn


class Plain(nn.Module):
    def __init__(self, space, outputs):
        super().__init__()
        self.first = nn.Linear(space.size, 16)
        self.last = nn.Linear(16, outputs)

    def forward(self, obs):
        return self.last(self.first(obs).relu())


class PartlyFrozen(Plain):
    """Its saved weights are more than its trained ones."""

    def __init__(self, space, outputs):
        super().__init__(space, outputs)
        self.register_buffer("offset", torch.ones(space.size))
        self.first.bias.requires_grad_(False)

    def forward(self, obs):
        return super().forward(obs + self.offset)


class InPlace(Plain):
    def forward(self, obs):
        obs *= 2
        obs -= 1
        return super().forward(obs)


class WeightNorm(Plain):
    def __init__(self, space, outputs):
        super().__init__(space, outputs)
        self.first = nn.utils.weight_norm(self.first)


class ParametrizedWeightNorm(Plain):
    def __init__(self, space, outputs):
        super().__init__(space, outputs)
        self.first = nn.utils.parametrizations.weight_norm(self.first)


class Dropout(Plain):
    def forward(self, obs):
        return super().forward(nn.functional.dropout(obs, 0.3))


class Remembering(Plain):
    trace = 0

    def forward(self, obs):
        self.trace = 0.9 * self.trace + obs.detach().mean()
        return super().forward(obs + self.trace)


class BatchStatistics(Plain):
    def forward(self, obs):
        return super().forward(obs - obs.mean(dim=0))


class WithState(nn.Module):
    state_size = 12

    def __init__(self, space, outputs):
        super().__init__()
        self.cell = nn.GRUCell(space.size, self.state_size)
        self.last = nn.Linear(self.state_size, outputs)

    def forward(self, obs, state):
        state = self.cell(obs, state)
        return self.last(state), state


class WithoutStateSize(WithState):
    def __init__(self, space, outputs):
        super().__init__(space, outputs)
        self.state_size = None


class WithShrinkingState(WithState):
    def forward(self, obs, state):
        outputs, state = super().forward(obs, state)
        return outputs, state[:, :5]


class FromATutorial(Plain):
    """Many tutorials call the observation the state."""

    state_size = 3

    def forward(self, state):
        return super().forward(state)


class WithNeighboursState(WithState):
    def forward(self, obs, state):
        return super().forward(obs, state.roll(1, dims=0))
