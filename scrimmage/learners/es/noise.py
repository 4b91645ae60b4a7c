"""A generation's perturbations, held without a copy of the parameters for each candidate.

Candidate c has the parameters `mean + scale * sign[c] * direction[c]`. With pairs, 2i is + and 2i + 1 is -.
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
from scrimmage.policies.devices import upload

Perturbation = Callable[[int, Tensor, Tensor], object]  # adds to a layer's outputs, given its number and inputs

_CHUNK = 1 << 18  # numbers gathered at a time, to stay in the cache
_MOST_KEPT = 1 << 22  # numbers of one batch's dense noise
_BATCHES_KEPT = 2  # the local coordinator's groups take turns


class Layer(NamedTuple):
    """In the flat parameters, a layer is its weight [outputs, inputs] and then its bias."""

    outputs: int
    inputs: int
    has_bias: bool = True

    @property
    def size(self) -> int:
        return self.outputs * (self.inputs + self.has_bias)


@lru_cache(maxsize=2)
def noise_table(size: int) -> Array:
    """The same on every machine, so that an offset names a direction."""
    return np.random.default_rng(0).standard_normal(size, np.float32)


@lru_cache(maxsize=2)
def _noise_table_on(size: int, device: torch.device) -> Tensor:
    return torch.from_numpy(noise_table(size)).to(device)


class Noise(ABC):
    scale: float | Array

    def __init__(self, layers: Sequence[Layer], population: int, is_mirrored: bool) -> None:
        self.layers, self.population, self.is_mirrored = layers, population, is_mirrored
        self.directions = population // 2 if is_mirrored else population
        self.size = sum(layer.size for layer in layers)
        self._batches: dict[bytes, tuple[Tensor, Sequence[Tensor]]] = {}  # gathered rows, and their parts

    @abstractmethod
    def _combine(self, weights: Array) -> Array:
        """[directions] -> [parameters]"""

    @abstractmethod
    def perturbation(self, candidates: Array, device: torch.device) -> Perturbation:
        """For a batch with one of these candidates in each row. One that is out of range stays unperturbed."""

    @abstractmethod
    def describe(self) -> State:
        """The arguments that rebuild it on another machine."""

    def weighted_sum(self, weights: Array) -> Array:
        """sum(weights[c] * sign[c] * direction[c]), without the scale."""
        return self._combine((weights[::2] - weights[1::2] if self.is_mirrored else weights).astype(np.float32))

    def deviation(self, candidate: int) -> Array:
        return self.scale * self.weighted_sum(np.eye(1, self.population, candidate)[0])

    def _recall(
        self, candidates: Array, device: torch.device, gather: Callable[[Tensor], Sequence[Tensor]]
    ) -> Sequence[Tensor]:
        """Gathering a batch's noise costs more than using it, and its rows change only when an episode ends."""
        key = candidates.tobytes()
        if (batch := self._batches.pop(key, None)) is None:
            is_full = len(self._batches) >= _BATCHES_KEPT
            memory = self._batches.pop(next(iter(self._batches)))[0] if is_full else torch.empty(0, device=device)
            batch = memory, gather(memory.resize_(0))  # fresh memory would cost page faults
        self._batches[key] = batch
        return batch[1]

    def _directions_and_signs(self, candidates: Array) -> tuple[Array, Array]:
        is_real = (candidates >= 0) & (candidates < self.population)
        directions, is_minus = np.divmod(candidates * is_real, 1 + self.is_mirrored)
        return directions, (is_real * (1 - 2 * is_minus)).astype(np.float32)


class TableNoise(Noise):
    """Each direction is a stretch of one table: the shared one of a given size, or a given array."""

    def __init__(
        self, layers: Sequence[Layer], offsets: Array, is_mirrored: bool, scale: float | Array, table: int | Array
    ) -> None:
        super().__init__(layers, len(offsets) * (1 + is_mirrored), is_mirrored)
        self.scale, self._offsets, self._table = scale, offsets, table
        self._numbers = noise_table(table) if isinstance(table, int) else table
        self._uploaded: tuple[Tensor, Tensor] | None = None
        self._starts = np.cumsum([0, *(layer.size for layer in layers)]).tolist()

    def describe(self) -> State:
        return {"offsets": self._offsets, "is_mirrored": self.is_mirrored, "scale": self.scale, "table": self._table}

    def weighted_squares(self, weights: Array) -> Array:
        """sum(weights[c] * direction[c]^2)"""
        weights = (weights[::2] + weights[1::2] if self.is_mirrored else weights).astype(np.float32)
        return sum((weights[rows] @ np.square(block) for rows, block in self._blocks(weights)), np.zeros(self.size))

    def _combine(self, weights: Array) -> Array:
        return sum((weights[rows] @ block for rows, block in self._blocks(weights)), np.zeros(self.size))

    def _blocks(self, weights: Array) -> Iterator[tuple[Array, Array]]:
        windows, needed, step = (
            sliding_window_view(self._numbers, self.size),
            np.flatnonzero(weights),
            _CHUNK // self.size + 1,
        )
        for start in range(0, len(needed), step):
            rows = needed[start : start + step]
            yield rows, windows[self._offsets[rows]]

    def perturbation(self, candidates: Array, device: torch.device) -> Perturbation:
        count, sizes = len(candidates), [layer.size for layer in self.layers]
        kept, scratch = None, torch.empty(0, device=device)
        if count * self.size <= _MOST_KEPT:
            kept = self._recall(
                candidates, device, lambda memory: self._gather(candidates, 0, self.size, memory).split(sizes, 1)
            )

        def add(number: int, inputs: Tensor, outputs: Tensor) -> None:
            layer, start = self.layers[number], self._starts[number]
            inputs, outputs = inputs.reshape(count, -1, layer.inputs), outputs.view(count, -1, layer.outputs)
            split = layer.outputs * layer.inputs
            step = count if kept else (_CHUNK if device.type == "cpu" else 64 * _CHUNK) // layer.size + 1
            for first in range(0, count, step):
                rows = slice(first, first + step)
                noise = kept[number] if kept else self._gather(candidates[rows], start, layer.size, scratch.resize_(0))
                change = inputs[rows] @ noise[:, :split].view(-1, layer.outputs, layer.inputs).mT
                outputs[rows] += change.add_(noise[:, None, split:]) if layer.has_bias else change

        return add

    def _gather(self, candidates: Array, start: int, size: int, memory: Tensor) -> Tensor:
        """One stretch of each candidate's deviation, [candidates, size]."""
        device = memory.device
        if self._uploaded is None:
            table = (
                _noise_table_on(self._table, device) if isinstance(self._table, int) else upload(self._table, device)
            )
            self._uploaded = table, torch.tensor(self.scale, dtype=torch.float32, device=device)
        (table, scale), (directions, signs) = self._uploaded, self._directions_and_signs(candidates)
        torch.index_select(table[start:].unfold(0, size, 1), 0, upload(self._offsets[directions], device), out=memory)
        if scale.ndim:
            memory *= scale[start : start + size]
        return memory.mul_(upload(signs, device)[:, None] * (1 if scale.ndim else scale))


class LowRankNoise(Noise):
    """A weight's direction is A B^T / sqrt(rank), and a bias's is dense. All are drawn from one seed."""

    def __init__(
        self, layers: Sequence[Layer], population: int, is_mirrored: bool, scale: float, rank: int, seed: int
    ) -> None:
        super().__init__(layers, population, is_mirrored)
        self.scale, self._rank, self._seed = scale, rank, seed
        rng = np.random.default_rng(seed)

        def draw(*shape: int) -> Array:
            return rng.standard_normal((self.directions, *shape), np.float32)

        self._factors = [
            (draw(rank, each.outputs) / math.sqrt(rank), draw(rank, each.inputs), draw(1, each.outputs) * each.has_bias)
            for each in layers
        ]
        self._signed: Tensor | None = None

    def describe(self) -> State:
        shape = {"population": self.population, "is_mirrored": self.is_mirrored, "rank": self._rank}
        return shape | {"scale": self.scale, "seed": self._seed}

    def _combine(self, weights: Array) -> Array:
        pieces = []
        for layer, (left, right, bias) in zip(self.layers, self._factors, strict=True):
            pieces.append(np.tensordot(left * weights[:, None, None], right, ([0, 1], [0, 1])).ravel())
            pieces += [weights @ bias[:, 0]] * layer.has_bias
        return np.concatenate(pieces)

    def perturbation(self, candidates: Array, device: torch.device) -> Perturbation:
        factors = self._recall(candidates, device, partial(self._gather, candidates))
        rows, rank = len(candidates), self._rank

        def add(number: int, inputs: Tensor, outputs: Tensor) -> None:
            left, right, bias = factors[3 * number : 3 * number + 3]
            if rank == 1 and inputs.shape == right.shape:  # batched products of single rows are slow
                outputs.addcmul_(torch.linalg.vecdot(inputs, right).unsqueeze_(1), left).add_(bias)
            else:
                projected = inputs.reshape(rows, -1, inputs.shape[-1]) @ right.view(rows, rank, -1).mT
                outputs.view(rows, -1, bias.shape[1]).add_(projected @ left.view(rows, rank, -1)).add_(bias[:, None])

        return add

    def _gather(self, candidates: Array, memory: Tensor) -> Sequence[Tensor]:
        if self._signed is None:
            directions, signs = self._directions_and_signs(np.arange(self.population + 1))
            scale = (signs * self.scale)[:, None, None]
            parts = [
                part.reshape(len(signs), -1)
                for left, right, bias in self._factors
                for part in (left[directions] * scale, right[directions], bias[directions] * scale)
            ]
            self._signed = upload(np.concatenate(parts, axis=1), memory.device)
        rows = np.where(candidates < 0, self.population, candidates.clip(max=self.population))
        torch.index_select(self._signed, 0, upload(rows, memory.device), out=memory)
        return torch.split(memory, [part[0].size for parts in self._factors for part in parts], dim=1)


def rebuild_noise(layers: Sequence[Layer], description: State) -> Noise:
    return LowRankNoise(layers, **description) if "rank" in description else TableNoise(layers, **description)
