"""Turns an observation's images into features, by convolutions."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.core.spaces import ObsSpace, Part
from scrimmage.policies.config import Activation
from scrimmage.policies.image_layout import Filters, ImageSpec, encoded_space
from scrimmage.policies.layers import Linear, activation_layer, has_hook


class Convolution(nn.Module):
    """A linear layer that reads each patch of an image. Muon and ES can then treat it as any other layer."""

    def __init__(self, channels: int, filters: Filters) -> None:
        super().__init__()
        self.linear = Linear(channels * filters.kernel**2, filters.channels, gain=math.sqrt(2))
        self._filters = filters

    def forward(self, pixels: Tensor) -> Tensor:
        """[rows, channels, height, width], before and after."""
        channels, kernel, stride, padding = self._filters
        if not has_hook(self.linear):
            weight = self.linear.weight.view(channels, -1, kernel, kernel)
            return nn.functional.conv2d(pixels, weight, self.linear.bias, stride, padding)
        patches = nn.functional.unfold(pixels, kernel, padding=padding, stride=stride).mT
        outputs: Tensor = self.linear(patches)  # [rows, patches, channels]
        return torch.unflatten(outputs.mT, 2, (self._filters.side_after(pixels.shape[2]), -1))


class ConvNet(nn.Module):
    """From flat observations, of bytes or floats, to one image's features."""

    def __init__(self, image: ImageSpec, activation: Activation) -> None:
        super().__init__()
        self._image = image
        layers: list[nn.Module] = []
        channels = image.channels
        for filters in image.stack.convolutions:
            layers += [Convolution(channels, filters), activation_layer(activation)]
            channels = filters.channels
        summary = Linear(channels * image.stack.pixels_left(*image.sides), image.stack.features, gain=math.sqrt(2))
        self.layers = nn.Sequential(*layers, nn.Flatten(), summary, activation_layer(activation))

    def forward(self, obs: Tensor) -> Tensor:
        image = self._image
        leading = math.prod(image.shape[: image.height_axis])
        pixels = obs[:, image.start : image.start + image.size].unflatten(1, (leading, *image.sides, -1))
        pixels = pixels.permute(0, 1, 4, 2, 3).flatten(1, 2)  # [rows, channels, height, width]
        features: Tensor = self.layers(pixels * (1 / image.brightest))
        return features


class ImageEncoder(nn.Module):
    """A ConvNet for each image. `space` lays out the observation's `other_columns`, followed by what this returns."""

    other_columns: Tensor

    def __init__(self, space: ObsSpace, images: dict[Part, ImageSpec], activation: Activation) -> None:
        super().__init__()
        self.layout = list(images.values())
        self.space = encoded_space(space, images)
        self.bodies = nn.ModuleList(ConvNet(image, activation) for image in self.layout)
        is_other = np.repeat([part not in images for part in space.parts], [part.size for part in space.parts])
        self.register_buffer("other_columns", torch.from_numpy(np.flatnonzero(is_other)), persistent=False)

    def forward(self, obs: Tensor) -> Tensor:
        return torch.cat([net(obs) for net in self.bodies], dim=1)
