"""A generation's perturbations, held without a copy of the parameters for each candidate.

Candidate c has the parameters `mean + scale * sign[c] * direction[c]`. In mirrored (antithetic) noise, candidates
2i and 2i + 1 share direction i, with the signs + and -. Otherwise each has a direction of its own, and the sign +.

Noise is drawn by numpy, so a seed gives the same on every machine and device. `perturbers.py` applies it to a batch.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scrimmage.core.state import Array

_CHUNK = 1 << 18  # numbers gathered at a time, to stay in a CPU's cache


class Layer(NamedTuple):
    """The shape of a linear layer. In the flat parameters, it is its weight [outputs, inputs] and then its bias."""

    outputs: int
    inputs: int
    has_bias: bool = True

    @property
    def size(self) -> int:
        """The number of parameters."""
        weights = self.outputs * self.inputs
        return weights + self.outputs if self.has_bias else weights


@lru_cache(maxsize=2)
def noise_table(size: int) -> Array:
    """Standard normal numbers, [size]. They are the same on every machine, so that an offset names a direction."""
    return np.random.default_rng(0).standard_normal(size, np.float32)


class Noise(ABC):
    """The perturbations of one generation. An actor plays with them, and a strategy then sums them into a step.

    It is pickled for the workers that act.
    """

    scale: float | Array  # one number, or [parameters]

    def __init__(self, layers: Sequence[Layer], population: int, is_mirrored: bool) -> None:
        self.layers = layers
        self.population = population
        self.is_mirrored = is_mirrored
        self.directions = population // 2 if is_mirrored else population
        self.size = sum(layer.size for layer in layers)

    @property
    @abstractmethod
    def form(self) -> Hashable:
        """Two noises of one form, for one network, differ only in the numbers in their arrays."""

    @abstractmethod
    def _combine(self, weights: Array) -> Array:
        """sum(weights[i] * direction[i]), from [directions] to [parameters]."""

    def weighted_sum(self, weights: Array) -> Array:
        """sum(weights[c] * sign[c] * direction[c]), from [population] to [parameters]. The scale is left out."""
        if self.is_mirrored:
            weights = weights[::2] - weights[1::2]
        return self._combine(weights.astype(np.float32))

    def deviation(self, candidate: int) -> Array:
        """One candidate's parameters less the mean, [parameters]."""
        one_hot = np.eye(1, self.population, candidate)[0]
        return self.scale * self.weighted_sum(one_hot)

    def directions_and_signs(self) -> tuple[Array, Array]:
        """Each candidate's, [population + 1] each. The last entry is the unperturbed policy's, whose sign is 0."""
        candidates = np.arange(self.population)
        directions = candidates // 2 if self.is_mirrored else candidates
        signs = 1 - 2 * (candidates % 2) if self.is_mirrored else np.ones(self.population)
        return np.append(directions, 0), np.append(signs, 0).astype(np.float32)


class TableNoise(Noise):
    """Dense noise: direction i is `table[offsets[i] : offsets[i] + parameters]` (Salimans et al., 2017).

    `table` is either the size of the shared `noise_table`, or an array of the caller's own.
    """

    def __init__(
        self, layers: Sequence[Layer], offsets: Array, is_mirrored: bool, scale: float | Array, table: int | Array
    ) -> None:
        population = 2 * len(offsets) if is_mirrored else len(offsets)
        super().__init__(layers, population, is_mirrored)
        self.scale = scale
        self.offsets = offsets
        self.table = table

    @property
    def form(self) -> Hashable:
        shared_size = self.table if isinstance(self.table, int) else None
        return "table", self.population, shared_size, np.shape(self.scale)

    def weighted_squares(self, weights: Array) -> Array:
        """sum(weights[c] * direction[c]^2), from [population] to [parameters]."""
        if self.is_mirrored:
            weights = weights[::2] + weights[1::2]
        return self._combine(weights.astype(np.float32), squared=True)

    def _combine(self, weights: Array, *, squared: bool = False) -> Array:
        """It reads only the directions whose weight is not 0, a chunk at a time."""
        numbers = noise_table(self.table) if isinstance(self.table, int) else self.table
        windows = sliding_window_view(numbers, self.size)
        needed = np.flatnonzero(weights)
        per_chunk = _CHUNK // self.size + 1
        total = np.zeros(self.size)
        for start in range(0, len(needed), per_chunk):
            indices = needed[start : start + per_chunk]
            directions = windows[self.offsets[indices]]
            total += weights[indices] @ (np.square(directions) if squared else directions)
        return total


class _Factors(NamedTuple):
    """One layer's part of every low-rank direction."""

    left: Array  # A^T / sqrt(rank), [directions, rank, outputs]
    right: Array  # B^T, [directions, rank, inputs]
    bias: Array  # [directions, 1, outputs]


class LowRankNoise(Noise):
    """A weight's direction is A B^T / sqrt(rank), and a bias's is dense. All are drawn from one seed.

    The product is never formed for a candidate: its effect on a layer is (x B) A^T / sqrt(rank).
    """

    def __init__(
        self, layers: Sequence[Layer], population: int, is_mirrored: bool, scale: float, rank: int, seed: int
    ) -> None:
        super().__init__(layers, population, is_mirrored)
        self.scale = scale
        self.rank = rank
        self._seed = seed

    @cached_property
    def factors(self) -> list[_Factors]:
        """By layer."""
        rng = np.random.default_rng(self._seed)
        return [self._draw_factors(layer, rng) for layer in self.layers]

    @property
    def form(self) -> Hashable:
        return "low_rank", self.population, self.is_mirrored, self.rank

    def _draw_factors(self, layer: Layer, rng: np.random.Generator) -> _Factors:
        left = rng.standard_normal((self.directions, self.rank, layer.outputs), np.float32)
        right = rng.standard_normal((self.directions, self.rank, layer.inputs), np.float32)
        bias = rng.standard_normal((self.directions, 1, layer.outputs), np.float32)
        if not layer.has_bias:
            bias *= 0  # so that every layer has the same three parts
        left /= math.sqrt(self.rank)
        return _Factors(left, right, bias)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker draws the factors again from the seed, since they are large."""
        return LowRankNoise, (self.layers, self.population, self.is_mirrored, self.scale, self.rank, self._seed)

    def _combine(self, weights: Array) -> Array:
        pieces = []
        for layer, (left, right, bias) in zip(self.layers, self.factors, strict=True):
            # Summing over the directions and the rank leaves [outputs, inputs].
            weight = np.tensordot(left * weights[:, None, None], right, axes=([0, 1], [0, 1]))
            pieces.append(weight.ravel())
            if layer.has_bias:
                pieces.append(weights @ bias[:, 0])
        return np.concatenate(pieces)
