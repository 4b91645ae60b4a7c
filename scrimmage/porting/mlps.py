"""Recognises an MLP in the tensors of another trainer's network."""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array

log = logging.getLogger(__name__)

Weights = dict[str, Array]  # as in a state_dict


class Adam(NamedTuple):
    """Adam's state. Each list of moments has an array for each of `Mlp.arrays`."""

    step: float
    first_moments: list[Array]
    second_moments: list[Array]
    lr: float
    weight_decay: float = 0


class Mlp(NamedTuple):
    """Linear layers, with an activation after each hidden one, and perhaps a layer norm before that."""

    arrays: list[Array]  # a weight and a bias for each linear layer and each norm, in their order
    has_two_heads: bool = False  # the means' and the spreads', which are joined into the last layer
    adam: Adam | None = None

    @property
    def matrices(self) -> list[Array]:
        """The linear layers' weights, each [outputs, inputs]."""
        return [array for array in self.arrays if array.ndim == 2]

    @property
    def widths(self) -> list[int]:
        """The number of inputs, and then each layer's number of outputs."""
        return [self.matrices[0].shape[1], *map(len, self.matrices)]

    @property
    def has_norms(self) -> bool:
        return len(self.arrays) > 2 * len(self.matrices)


def mlp_of(weights: Weights, file: Path, *, has_an_output: bool = True) -> Mlp:
    """The MLP in the weights of one `Sequential`, whose activations show only as gaps in its numbers.

    Without an output, as in a trunk, the last layer is a hidden one too.
    """
    first = next((name for name in weights if re.fullmatch(r"(.*\.)?0\.weight", name)), "")
    prefix = first.removesuffix("0.weight")
    depth = sum(array.ndim == 2 for array in weights.values())
    has_norms = f"{prefix}1.weight" in weights
    expected_ndims: dict[str, int] = {}
    for layer in range(depth):
        place = layer * (3 if has_norms else 2)
        expected_ndims |= {f"{prefix}{place}.weight": 2, f"{prefix}{place}.bias": 1}
        if has_norms and not (has_an_output and layer == depth - 1):
            expected_ndims |= {f"{prefix}{place + 1}.weight": 1, f"{prefix}{place + 1}.bias": 1}
    if not depth or {name: array.ndim for name, array in weights.items()} != expected_ndims:
        odd_ones = [name for name, array in weights.items() if expected_ndims.get(name) != array.ndim]
        missing = sorted(expected_ndims.keys() - weights.keys())
        cause = f"it has {', '.join(odd_ones[:4])}" if odd_ones else f"it lacks {', '.join(missing[:4]) or 'weights'}"
        raise UserError(
            f"{file} has a layout that cannot be imported: {cause}. It must be one Sequential, in which each hidden "
            "layer is a Linear, perhaps a LayerNorm, and an activation."
        )
    return checked(Mlp([weights[name] for name in expected_ndims]), file)


def checked(mlp: Mlp, file: Path) -> Mlp:
    """Refuse layers that do not fit each other, and numbers that are not finite."""
    width = mlp.widths[0]
    for array in mlp.arrays:
        if array.shape[-1] != width or not array.size:
            raise UserError(
                f"{file} has a layout that cannot be imported: a layer for {array.shape[-1]} follows one of {width}."
            )
        width = len(array)
    if not all(np.isfinite(array).all() for array in mlp.arrays):
        raise UserError(f"{file} has weights that are not finite.")
    return mlp


def with_adam(mlp: Mlp, read: Callable[[], Adam], file: Path) -> Mlp:
    """The MLP with its optimiser's state. One that cannot be read, or that does not fit, is left out with a warning."""
    try:
        adam = read()
        for moments in (adam.first_moments, adam.second_moments):
            fits = [moment.shape for moment in moments] == [array.shape for array in mlp.arrays]
            if not fits or not all(np.isfinite(moment).all() for moment in moments):
                raise ValueError
    except (AttributeError, LookupError, TypeError, ValueError):
        log.warning("%s is missing, or is not Adam's state for this network. That optimiser starts anew.", file)
        return mlp
    return mlp._replace(adam=adam)
