"""A generation's perturbations, held without a copy of the parameters for each candidate.

Candidate c has the parameters `mean + scale * sign[c] * direction[c]`. In mirrored (antithetic) noise, candidates
2i and 2i + 1 share direction i, with the signs + and -. Otherwise each has a direction of its own, and the sign +.

A linear layer with the weight W + E gives x W^T + x E^T. So a batch of different candidates runs through the
unperturbed network once, and the noise adds each row's own x E^T to the outputs of every layer.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from scrimmage.core.state import Array, State
from scrimmage.devices.transfers import upload

# Called with a layer's number, its inputs and its outputs. It adds the noise's effect to the outputs, in place.
Perturbation = Callable[[int, Tensor, Tensor], object]

_CHUNK = 1 << 18  # numbers gathered at a time, to stay in a CPU's cache
_GPU_CHUNKS = 64  # a GPU gathers this many chunks at a time
_MOST_KEPT = 1 << 22  # a batch's dense noise is cached only up to this many numbers
_BATCHES_KEPT = 2  # the local coordinator's groups take turns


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


@lru_cache(maxsize=2)
def _noise_table_on(size: int, device: torch.device) -> Tensor:
    return torch.from_numpy(noise_table(size)).to(device)


class _CachedBatch(NamedTuple):
    memory: Tensor  # the noise of each row, [rows, numbers]
    parts: Sequence[Tensor]  # views of it, in the order of the layers


class Noise(ABC):
    """The perturbations of one generation. An actor plays with them, and a strategy then sums them into a step."""

    scale: float | Array  # one number, or [parameters]

    def __init__(self, layers: Sequence[Layer], population: int, is_mirrored: bool) -> None:
        self.layers = layers
        self.population = population
        self.is_mirrored = is_mirrored
        self.directions = population // 2 if is_mirrored else population
        self.size = sum(layer.size for layer in layers)
        self._cache: dict[bytes, _CachedBatch] = {}  # by a batch's candidates; the least recently used comes first

    @abstractmethod
    def _combine(self, weights: Array) -> Array:
        """sum(weights[i] * direction[i]), from [directions] to [parameters]."""

    @abstractmethod
    def perturbation(self, candidates: Array, device: torch.device) -> Perturbation:
        """The function that perturbs a batch in which row r is played by `candidates[r]`.

        A row whose candidate is out of range stays unperturbed.
        """

    @abstractmethod
    def describe(self) -> State:
        """The arguments with which `rebuild_noise` makes the same noise on another machine."""

    def weighted_sum(self, weights: Array) -> Array:
        """sum(weights[c] * sign[c] * direction[c]), from [population] to [parameters]. The scale is left out."""
        if self.is_mirrored:
            weights = weights[::2] - weights[1::2]
        return self._combine(weights.astype(np.float32))

    def deviation(self, candidate: int) -> Array:
        """One candidate's parameters less the mean, [parameters]."""
        one_hot = np.eye(1, self.population, candidate)[0]
        return self.scale * self.weighted_sum(one_hot)

    def _cached(
        self, candidates: Array, device: torch.device, gather: Callable[[Tensor], Sequence[Tensor]]
    ) -> Sequence[Tensor]:
        """A batch's noise, from the cache or else from `gather(memory)`.

        Gathering costs more than using the noise, and a batch's candidates change only when an episode ends.
        """
        key = candidates.tobytes()
        batch = self._cache.pop(key, None)
        if batch is None:
            memory = self._spare_memory(device)
            batch = _CachedBatch(memory, gather(memory))
        self._cache[key] = batch
        return batch.parts

    def _spare_memory(self, device: torch.device) -> Tensor:
        """An empty tensor. A full cache gives up its oldest batch's, since fresh memory would cost page faults."""
        if len(self._cache) < _BATCHES_KEPT:
            return torch.empty(0, dtype=torch.float32, device=device)
        oldest = next(iter(self._cache))
        return self._cache.pop(oldest).memory.resize_(0)

    def _directions_and_signs(self, candidates: Array) -> tuple[Array, Array]:
        """Each candidate's direction and sign. One that is out of range gets direction 0 and the sign 0."""
        is_real = (candidates >= 0) & (candidates < self.population)
        directions = np.where(is_real, candidates, 0)
        signs = is_real.astype(np.float32)
        if self.is_mirrored:
            signs[directions % 2 == 1] = -1
            directions = directions // 2
        return directions, signs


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
        self._offsets = offsets
        self._table = table
        self._numbers = noise_table(table) if isinstance(table, int) else table
        self._uploaded: tuple[Tensor, Tensor] | None = None
        self._layer_sizes = [layer.size for layer in layers]
        self._layer_starts = np.cumsum([0, *self._layer_sizes]).tolist()

    def describe(self) -> State:
        return {"offsets": self._offsets, "is_mirrored": self.is_mirrored, "scale": self.scale, "table": self._table}

    def weighted_squares(self, weights: Array) -> Array:
        """sum(weights[c] * direction[c]^2), from [population] to [parameters]."""
        if self.is_mirrored:
            weights = weights[::2] + weights[1::2]
        weights = weights.astype(np.float32)
        total = np.zeros(self.size)
        for indices, directions in self._weighted_directions(weights):
            total += weights[indices] @ np.square(directions)
        return total

    def _combine(self, weights: Array) -> Array:
        total = np.zeros(self.size)
        for indices, directions in self._weighted_directions(weights):
            total += weights[indices] @ directions
        return total

    def _weighted_directions(self, weights: Array) -> Iterator[tuple[Array, Array]]:
        """The directions whose weight is not 0, a chunk at a time: their indices [n] and values [n, parameters]."""
        windows = sliding_window_view(self._numbers, self.size)
        needed = np.flatnonzero(weights)
        per_chunk = _CHUNK // self.size + 1
        for start in range(0, len(needed), per_chunk):
            indices = needed[start : start + per_chunk]
            yield indices, windows[self._offsets[indices]]

    def perturbation(self, candidates: Array, device: torch.device) -> Perturbation:
        if len(candidates) * self.size > _MOST_KEPT:
            return self._chunked_perturbation(candidates, device)

        def gather(memory: Tensor) -> Sequence[Tensor]:
            deviations = self._gather(candidates, 0, self.size, memory)
            return torch.split(deviations, self._layer_sizes, dim=1)

        noise_by_layer = self._cached(candidates, device, gather)
        rows = len(candidates)

        def perturb(number: int, inputs: Tensor, outputs: Tensor) -> None:
            layer = self.layers[number]
            inputs = inputs.reshape(rows, -1, layer.inputs)
            outputs = outputs.view(rows, -1, layer.outputs)
            outputs += _dense_effect(layer, noise_by_layer[number], inputs)

        return perturb

    def _chunked_perturbation(self, candidates: Array, device: torch.device) -> Perturbation:
        """For a batch whose noise is too large to keep: each layer gathers its own, a few rows at a time."""
        rows = len(candidates)
        chunk_size = _CHUNK if device.type == "cpu" else _GPU_CHUNKS * _CHUNK
        scratch = torch.empty(0, dtype=torch.float32, device=device)

        def perturb(number: int, inputs: Tensor, outputs: Tensor) -> None:
            layer = self.layers[number]
            inputs = inputs.reshape(rows, -1, layer.inputs)
            outputs = outputs.view(rows, -1, layer.outputs)
            rows_per_chunk = chunk_size // layer.size + 1
            for first in range(0, rows, rows_per_chunk):
                chunk = slice(first, first + rows_per_chunk)
                noise = self._gather(candidates[chunk], self._layer_starts[number], layer.size, scratch.resize_(0))
                outputs[chunk] += _dense_effect(layer, noise, inputs[chunk])

        return perturb

    def _gather(self, candidates: Array, start: int, size: int, memory: Tensor) -> Tensor:
        """Fill `memory` with `deviation[start : start + size]` of each candidate, [candidates, size]."""
        device = memory.device
        table, scale = self._table_and_scale_on(device)
        directions, signs = self._directions_and_signs(candidates)
        windows = table[start:].unfold(0, size, 1)
        torch.index_select(windows, 0, upload(self._offsets[directions], device), out=memory)
        row_signs = upload(signs, device)[:, None]
        if scale.ndim == 0:
            return memory.mul_(row_signs * scale)
        return memory.mul_(scale[start : start + size]).mul_(row_signs)

    def _table_and_scale_on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        if self._uploaded is None:
            if isinstance(self._table, int):
                table = _noise_table_on(self._table, device)
            else:
                table = upload(self._table, device)
            scale = torch.tensor(self.scale, dtype=torch.float32, device=device)
            self._uploaded = (table, scale)
        return self._uploaded


def _dense_effect(layer: Layer, noise: Tensor, inputs: Tensor) -> Tensor:
    """x E^T + e for each row's own weight noise E and bias noise e, [rows, n, layer.outputs].

    `noise` is [rows, layer.size], and `inputs` is [rows, n, layer.inputs].
    """
    bias_start = layer.outputs * layer.inputs
    weight_noise = noise[:, :bias_start].view(-1, layer.outputs, layer.inputs)
    effect = inputs @ weight_noise.mT
    if layer.has_bias:
        effect += noise[:, None, bias_start:]
    return effect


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
        self._rank = rank
        self._seed = seed
        rng = np.random.default_rng(seed)
        self._factors = [self._draw_factors(layer, rng) for layer in layers]
        self._uploaded: Tensor | None = None

    def _draw_factors(self, layer: Layer, rng: np.random.Generator) -> _Factors:
        left = rng.standard_normal((self.directions, self._rank, layer.outputs), np.float32)
        right = rng.standard_normal((self.directions, self._rank, layer.inputs), np.float32)
        bias = rng.standard_normal((self.directions, 1, layer.outputs), np.float32)
        if not layer.has_bias:
            bias *= 0  # so that every layer has the same three parts
        return _Factors(left / math.sqrt(self._rank), right, bias)

    def describe(self) -> State:
        return {
            "population": self.population,
            "is_mirrored": self.is_mirrored,
            "rank": self._rank,
            "scale": self.scale,
            "seed": self._seed,
        }

    def _combine(self, weights: Array) -> Array:
        pieces = []
        for layer, (left, right, bias) in zip(self.layers, self._factors, strict=True):
            # Summing over the directions and the rank leaves [outputs, inputs].
            weight = np.tensordot(left * weights[:, None, None], right, axes=([0, 1], [0, 1]))
            pieces.append(weight.ravel())
            if layer.has_bias:
                pieces.append(weights @ bias[:, 0])
        return np.concatenate(pieces)

    def perturbation(self, candidates: Array, device: torch.device) -> Perturbation:
        parts = self._cached(candidates, device, partial(self._gather, candidates))
        rows = len(candidates)
        rank = self._rank

        def perturb(number: int, inputs: Tensor, outputs: Tensor) -> None:
            left, right, bias = parts[3 * number : 3 * number + 3]
            if rank == 1 and inputs.shape == right.shape:  # batched products of single rows are slow
                projected = torch.linalg.vecdot(inputs, right).unsqueeze_(1)
                outputs.addcmul_(projected, left)
                outputs.add_(bias)
            else:
                inputs = inputs.reshape(rows, -1, inputs.shape[-1])
                outputs = outputs.view(rows, -1, bias.shape[1])
                projected = inputs @ right.view(rows, rank, -1).mT
                outputs.add_(projected @ left.view(rows, rank, -1))
                outputs.add_(bias[:, None])

        return perturb

    def _gather(self, candidates: Array, memory: Tensor) -> Sequence[Tensor]:
        """Fill `memory` with the candidates' factors. Returns each layer's left, right and bias, [candidates, n]."""
        if self._uploaded is None:
            self._uploaded = upload(self._factors_by_candidate(), memory.device)
        unperturbed = self.population
        rows = np.where(candidates < 0, unperturbed, candidates.clip(max=unperturbed))
        torch.index_select(self._uploaded, 0, upload(rows, memory.device), out=memory)
        widths = [part[0].size for factors in self._factors for part in factors]
        return torch.split(memory, widths, dim=1)

    def _factors_by_candidate(self) -> Array:
        """A row of all layers' factors for each candidate, signed and scaled. One more row perturbs nothing."""
        rows = self.population + 1
        directions, signs = self._directions_and_signs(np.arange(rows))
        signed_scale = (signs * self.scale)[:, None, None]
        parts = []
        for left, right, bias in self._factors:
            parts.append(left[directions] * signed_scale)
            parts.append(right[directions])
            parts.append(bias[directions] * signed_scale)
        return np.concatenate([part.reshape(rows, -1) for part in parts], axis=1)


def rebuild_noise(layers: Sequence[Layer], description: State) -> Noise:
    """The noise whose `describe` gave `description`."""
    if "rank" in description:
        return LowRankNoise(layers, **description)
    return TableNoise(layers, **description)
