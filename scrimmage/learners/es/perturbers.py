"""Applies a generation's noise to a batch in which each row has its own candidate, on the network's device.

A linear layer with the weight W + E gives x W^T + x E^T. So the batch runs through the unperturbed network once, and
a perturber adds each row's own x E^T to the outputs of every layer.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scrimmage.core.columns import Columns
from scrimmage.core.lineups import MAIN
from scrimmage.devices.cuda import is_cuda
from scrimmage.devices.transfers import upload
from scrimmage.learners.es.noise import Layer, LowRankNoise, Noise, TableNoise, noise_table

# Called with a layer's number, its inputs and its outputs. It adds the noise's effect to the outputs, in place.
Perturbation = Callable[[int, Tensor, Tensor], None]

_CPU_CHUNK = 1 << 18  # dense numbers gathered at a time, to stay in a CPU's cache
_GPU_CHUNK = 1 << 24
_MOST_KEPT = 1 << 22  # a batch's dense noise is gathered all at once only up to this many numbers
_BATCHES_KEPT = 2  # the local coordinator's groups take turns


class _KeptBatch(NamedTuple):
    perturbation: Perturbation
    buffer: Tensor


class Perturber(ABC):
    """Holds noise of one `Noise.form` in tensors. Each generation's is written in place, so a graph stays valid."""

    def __init__(self, noise: Noise, device: torch.device) -> None:
        self.form: Hashable = noise.form
        self._layers = noise.layers
        self._population = noise.population
        self._device = device
        self._tensors: dict[str, Tensor] = {}
        self._kept: dict[bytes, _KeptBatch] = {}  # by a batch's variants; the least recently used comes first

    @torch.inference_mode(False)
    def load(self, noise: Noise) -> None:
        """Apply this noise from now on."""
        self._kept.clear()
        for name, array in self._arrays(noise).items():
            source = torch.from_numpy(array)
            if name not in self._tensors:
                self._tensors[name] = torch.empty(source.shape, dtype=source.dtype, device=self._device)
            self._tensors[name].copy_(source, non_blocking=is_cuda(self._device))

    def perturbation(self, variant: Tensor) -> Perturbation | None:
        """For a batch whose row r is played by `variant[r]`. MAIN, or a candidate out of range, stays unperturbed."""
        if not variant.is_cpu:
            return self._prepare(self._entries_of(variant), None)
        # On a CPU, gathering costs more than using the noise, and the variants change only when an episode ends.
        variants = variant.numpy()
        key = variants.tobytes()
        batch = self._kept.pop(key, None)
        if batch is None:
            if variants.max() == MAIN:
                return None
            buffer = self._spare_buffer()
            batch = _KeptBatch(self._prepare(self._entries_of(variant), buffer), buffer)
        self._kept[key] = batch
        return batch.perturbation

    def _entries_of(self, variant: Tensor) -> Tensor:
        """Each row's place in a tensor of [population + 1], whose last entry is for the unperturbed policy."""
        return variant.clamp_max(self._population).remainder_(self._population + 1)

    def _spare_buffer(self) -> Tensor:
        """An empty tensor. A full cache reuses its oldest batch's, since new memory would cost page faults."""
        if len(self._kept) < _BATCHES_KEPT:
            return torch.empty(0, dtype=torch.float32)
        return self._kept.pop(next(iter(self._kept))).buffer.resize_(0)

    @abstractmethod
    def _arrays(self, noise: Noise) -> Columns:
        """The arrays that `load` copies into `_tensors`, by name."""

    @abstractmethod
    def _prepare(self, entries: Tensor, buffer: Tensor | None) -> Perturbation:
        """The perturbation for rows with these `_entries_of`. `buffer` may be resized and filled."""


class TablePerturber(Perturber):
    """Each row reads a whole network's worth of dense noise."""

    def __init__(self, noise: TableNoise, device: torch.device) -> None:
        super().__init__(noise, device)
        self._sizes = [layer.size for layer in noise.layers]
        if isinstance(noise.table, int):
            self._tensors["table"] = _noise_table_on(noise.table, device)

    def _arrays(self, noise: Noise) -> Columns:
        assert isinstance(noise, TableNoise)
        directions, signs = noise.directions_and_signs()
        arrays = {"offset": noise.offsets[directions]}
        scale = np.array(noise.scale, np.float32)
        # One scale for all parameters is cheaper to apply to the effect, with the sign.
        arrays |= {"factor": signs, "scale": scale} if scale.ndim else {"factor": signs * scale}
        if not isinstance(noise.table, int):
            arrays["table"] = noise.table
        return arrays

    def _prepare(self, entries: Tensor, buffer: Tensor | None) -> Perturbation:
        rows = entries.shape[0]
        offsets = self._tensors["offset"].index_select(0, entries)
        factors = self._tensors["factor"].index_select(0, entries).view(rows, 1, 1)
        size = sum(self._sizes)
        by_layer = None
        if rows * size <= _MOST_KEPT:
            by_layer = self._gather(offsets, 0, size, buffer).split(self._sizes, dim=1)

        def perturb(number: int, inputs: Tensor, outputs: Tensor) -> None:
            layer = self._layers[number]
            inputs = inputs.reshape(rows, -1, layer.inputs)
            outputs = outputs.view(rows, -1, layer.outputs)
            if by_layer is not None:
                outputs.addcmul_(_dense_effect(layer, by_layer[number], inputs), factors)
                return
            start = sum(self._sizes[:number])
            rows_per_chunk = (_CPU_CHUNK if inputs.is_cpu else _GPU_CHUNK) // layer.size + 1
            chunks = (tensor.split(rows_per_chunk) for tensor in (offsets, factors, inputs, outputs))
            for own_offsets, own_factors, own_inputs, own_outputs in zip(*chunks, strict=True):
                noise = self._gather(own_offsets, start, layer.size, None if buffer is None else buffer.resize_(0))
                own_outputs.addcmul_(_dense_effect(layer, noise, own_inputs), own_factors)

        return perturb

    def _gather(self, offsets: Tensor, start: int, size: int, buffer: Tensor | None) -> Tensor:
        """`direction[start : start + size]` for each offset, times the parameters' own scales. [rows, size]."""
        windows = self._tensors["table"][start:].unfold(0, size, 1)
        noise = torch.index_select(windows, 0, offsets, out=buffer)
        if "scale" in self._tensors:
            noise.mul_(self._tensors["scale"][start : start + size])
        return noise


@lru_cache(maxsize=2)
def _noise_table_on(size: int, device: torch.device) -> Tensor:
    return upload(noise_table(size), device)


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


class _Bags:
    """The arguments of `embedding_bag`, from [bags, rank + 1] each. A bag's last vector is the bias."""

    def __init__(self, indices: Tensor, factors: Tensor) -> None:
        self.count, size = indices.shape
        self.indices = indices.view(-1)
        self.offsets = torch.arange(0, self.count * size, size, device=indices.device)
        self.weights = factors.view(-1)
        self.left_weights, self.factors = factors.split_with_sizes([size - 1, 1], dim=1)  # each layer fills the first

    def repeated(self, times: int) -> "_Bags":
        """For a layer that has so many input vectors in each row."""
        indices, factors = (each.view(self.count, -1) for each in (self.indices, self.weights))
        return _Bags(indices.repeat_interleave(times, dim=0), factors.repeat_interleave(times, dim=0))


class LowRankPerturber(Perturber):
    """A row's effect is sign * scale * ((x B) A^T + bias): a weighted sum of rank + 1 vectors of its direction.

    `embedding_bag` makes such sums straight from the table of all directions, with no copy of the vectors for each row.
    """

    def __init__(self, noise: LowRankNoise, device: torch.device) -> None:
        super().__init__(noise, device)
        self._rank = noise.rank

    def _arrays(self, noise: Noise) -> Columns:
        assert isinstance(noise, LowRankNoise)
        directions, signs = noise.directions_and_signs()
        bag_size = noise.rank + 1
        arrays = {
            "direction": directions,
            "bag": directions[:, None] * bag_size + np.arange(bag_size),
            "factor": np.repeat(signs[:, None] * np.float32(noise.scale), bag_size, axis=1),
        }
        for number, (left, right, bias) in enumerate(noise.factors):
            arrays[f"right{number}"] = right.reshape(noise.directions, -1)
            arrays[f"vectors{number}"] = np.concatenate([left, bias], axis=1).reshape(-1, left.shape[2])
        return arrays

    def _prepare(self, entries: Tensor, buffer: Tensor | None) -> Perturbation:
        rows = entries.shape[0]
        rank = self._rank
        tensors = self._tensors
        directions = tensors["direction"].index_select(0, entries)
        rights = [tensors[f"right{number}"].index_select(0, directions) for number in range(len(self._layers))]
        row_bags = _Bags(tensors["bag"].index_select(0, entries), tensors["factor"].index_select(0, entries))

        def perturb(number: int, inputs: Tensor, outputs: Tensor) -> None:
            right = rights[number]
            if rank == 1 and inputs.shape == right.shape:  # batched products of single rows are slow
                projected = torch.linalg.vecdot(inputs, right).unsqueeze_(1)
            else:
                by_row = inputs.reshape(rows, -1, inputs.shape[-1])
                projected = (by_row @ right.view(rows, rank, -1).mT).view(-1, rank)
            bags = row_bags if projected.shape[0] == rows else row_bags.repeated(projected.shape[0] // rows)
            torch.mul(projected, bags.factors, out=bags.left_weights)
            vectors = tensors[f"vectors{number}"]
            effect, *_ = torch.embedding_bag(vectors, bags.indices, bags.offsets, per_sample_weights=bags.weights)
            outputs.add_(effect if outputs.ndim == 2 else effect.view_as(outputs))

        return perturb


def perturber_for(noise: Noise, device: torch.device) -> Perturber:
    """An empty perturber for noise of this form. `load` gives it the numbers."""
    if isinstance(noise, LowRankNoise):
        return LowRankPerturber(noise, device)
    assert isinstance(noise, TableNoise)
    return TablePerturber(noise, device)
