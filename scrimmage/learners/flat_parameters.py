"""Keeps many parameters in one vector, so that clipping and an optimiser's step take few operations.

With a small network, starting an operation costs more than its arithmetic.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

Moments = dict[str, Tensor]  # an optimiser's state for one tensor: some of that tensor's shape, and the count "step"


class Segment(NamedTuple):
    """Neighbouring parameters, as the one tensor that an optimiser steps."""

    weights: Tensor
    gradient: Tensor
    moments: Moments
    shapes: dict[str, torch.Size]  # of the parameters, by name

    def moments_by_parameter(self) -> dict[str, Moments]:
        """The segment's moments, as views for each of its parameters."""
        by_parameter: dict[str, Moments] = {}
        start = 0
        for name, shape in self.shapes.items():
            own = slice(start, start + math.prod(shape))
            for key, moment in self.moments.items():
                view = moment if key == "step" else moment.view(-1)[own].view(shape)
                by_parameter.setdefault(name, {})[key] = view
            start = own.stop
        return by_parameter


class FlatParameters:
    """The actor's or the critic's parameters. They become views of one vector, and their gradients of another."""

    def __init__(self, parameters: dict[str, nn.Parameter]) -> None:
        self.names = list(parameters)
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

    def segment(self, names: list[str], moments: tuple[str, ...]) -> Segment:
        """These neighbouring parameters, with moments of 0. A single parameter keeps its shape."""
        shapes = {name: self._parameters[name].shape for name in names}
        place = slice(self._places[names[0]].start, self._places[names[-1]].stop)
        shape = shapes[names[0]] if len(names) == 1 else (-1,)
        weights = self._weights[place].view(shape)
        count = weights.new_zeros((), dtype=torch.float32)
        zeros = {key: count if key == "step" else torch.zeros_like(weights) for key in moments}
        return Segment(weights, self.gradient[place].view(shape), zeros, shapes)

    def set_trained(self, is_trained: bool) -> None:
        """Parameters that are not trained get no gradient."""
        for parameter in self._parameters.values():
            parameter.requires_grad_(is_trained)
