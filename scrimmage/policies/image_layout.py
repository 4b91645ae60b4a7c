"""Which parts of an observation are images, and which convolutions each gets. It loads no torch."""

import math
from typing import NamedTuple

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ObsSpace, Part
from scrimmage.policies.config import PolicyConfig

_LEAST_SIDE = 5
_LEAST_SIDE_FOR_NATURE = 36  # its convolutions leave one pixel of that
_MOST_PIXELS_LEFT = 144  # after the convolutions. More would make the linear layer huge


class Filters(NamedTuple):
    """One convolution."""

    channels: int
    kernel: int
    stride: int
    padding: int = 0

    def side_after(self, side: int) -> int:
        return (side + 2 * self.padding - self.kernel) // self.stride + 1


class ConvStack(NamedTuple):
    """Convolutions, and then a linear layer with `features` outputs."""

    convolutions: tuple[Filters, ...]
    features: int

    def pixels_left(self, height: int, width: int) -> int:
        for filters in self.convolutions:
            height = filters.side_after(height)
            width = filters.side_after(width)
        return height * width


_STACKS = {
    "nature": ConvStack((Filters(32, 8, 4), Filters(64, 4, 2), Filters(64, 3, 1)), 512),  # Mnih et al., 2015
    "small": ConvStack((Filters(16, 3, 1, 1), Filters(32, 3, 2, 1)), 128),
}


class ImageSpec(NamedTuple):
    """A part whose axes are [..., height, width, ...]. The others, such as colours and frames, are its channels."""

    start: int  # in the flat observation
    shape: tuple[int, ...]
    height_axis: int
    brightest: int
    stack: ConvStack

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sides(self) -> tuple[int, int]:
        return self.shape[self.height_axis], self.shape[self.height_axis + 1]

    @property
    def channels(self) -> int:
        return self.size // math.prod(self.sides)


def find_images(space: ObsSpace, config: PolicyConfig) -> dict[Part, ImageSpec]:
    """The parts that this policy reads through convolutions."""
    choice = config.image_body
    if choice == "none" or (choice == "auto" and (config.module or config.attention)):
        return {}
    images = {}
    start = 0
    for part in space.parts:
        axis = _height_axis(part.shape)
        if part.uint8_high and axis is not None:
            stack = _stack_for(choice, *part.shape[axis : axis + 2])
            images[part] = ImageSpec(start, part.shape, axis, part.uint8_high, stack)
        start += part.size
    if choice != "auto" and not images:
        raise UserError(
            f'policy.image_body = "{choice}", but the observation has no image. An image is a Box of uint8 with two '
            f'neighbouring axes of at least {_LEAST_SIDE}. Declare it so, or set policy.image_body = "auto".'
        )
    return images


def encoded_space(space: ObsSpace, images: dict[Part, ImageSpec]) -> ObsSpace:
    """What the hidden layers get: the parts that are no images, and then the features of all that are."""
    if not images:
        return space
    others = ObsSpace(tuple(part for part in space.parts if part not in images))
    return others.with_part("images", sum(image.stack.features for image in images.values()))


def _height_axis(shape: tuple[int, ...]) -> int | None:
    """Height and width are neighbours: two of equal length if there are such, and else the largest."""
    axes = [axis for axis in range(len(shape) - 1) if min(shape[axis : axis + 2]) >= _LEAST_SIDE]
    return max(axes, key=lambda axis: (shape[axis] == shape[axis + 1], shape[axis] * shape[axis + 1]), default=None)


def _stack_for(choice: str, height: int, width: int) -> ConvStack:
    is_large = min(height, width) >= _LEAST_SIDE_FOR_NATURE
    if choice == "auto":
        choice = "nature" if is_large else "small"
    if choice == "nature" and not is_large:
        raise UserError(
            f'policy.image_body = "nature" needs {_LEAST_SIDE_FOR_NATURE} pixels each way, and the image has '
            f'{height} x {width}. Use "small".'
        )
    stack = _STACKS[choice]
    halving = Filters(stack.convolutions[-1].channels, 3, 2, 1)
    while stack.pixels_left(height, width) > _MOST_PIXELS_LEFT:
        stack = stack._replace(convolutions=(*stack.convolutions, halving))
    return stack
