"""Keeps many parameters in one vector, so that clipping and an optimiser's step take few operations.

With a small network, starting an operation costs more than its arithmetic.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

Moments = dict[str, Tensor]  # an optimiser's state for one tensor: some of that tensor's shape, and counts


class Segment(NamedTuple):
    """Neighbouring parameters, as the one tensor that an optimiser is given."""

    tensor: Tensor
    gradient: Tensor
    shapes: dict[str, torch.Size]  # of the parameters, by name

    def split(self, moments: Moments) -> dict[str, Moments]:
        """The segment's moments, as views for each of its parameters."""
        by_parameter: dict[str, Moments] = {}
        start = 0
        for name, shape in self.shapes.items():
            own = slice(start, start + math.prod(shape))
            for key, moment in moments.items():
                view = moment if key == "step" else moment.view(-1)[own].view(shape)
                by_parameter.setdefault(name, {})[key] = view
            start = own.stop
        return by_parameter


class FlatParameters:
    """The actor's or the critic's parameters. They become views of one vector, and their gradients of another."""

    def __init__(self, parameters: dict[str, nn.Parameter]) -> None:
        self.names = list(parameters)
        self.segments: dict[Tensor, Segment] = {}  # by their tensors
        self._parameters = parameters
        self._weights = torch.cat([parameter.detach().reshape(-1) for parameter in parameters.values()])
        self.gradient = torch.zeros_like(self._weights)
        self._places: dict[str, slice] = {}
        start = 0
        for name, parameter in parameters.items():
            place = slice(start, start + parameter.numel())
            parameter.data = self._weights[place].view_as(parameter)
            parameter.grad = self.gradient[place].view_as(parameter)
            self._places[name] = place
            start = place.stop

    def segment(self, names: list[str]) -> Tensor:
        """A tensor that stands for these neighbouring parameters. A single parameter keeps its shape."""
        shapes = {name: self._parameters[name].shape for name in names}
        place = slice(self._places[names[0]].start, self._places[names[-1]].stop)
        shape = shapes[names[0]] if len(names) == 1 else (-1,)
        segment = Segment(self._weights[place].view(shape), self.gradient[place].view(shape), shapes)
        self.segments[segment.tensor] = segment
        return segment.tensor

    def set_trained(self, is_trained: bool) -> None:
        """Parameters that are not trained get no gradient, so torch's optimisers skip them."""
        for parameter in self._parameters.values():
            parameter.requires_grad_(is_trained)
        for segment in self.segments.values():
            segment.tensor.grad = segment.gradient if is_trained else None
