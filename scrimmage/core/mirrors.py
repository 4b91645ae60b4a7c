"""A game's symmetry: what its observations and actions become when left and right change places."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from scrimmage.core.settings import Settings
from scrimmage.core.state import Array

Index = Annotated[int, Field(ge=0)]


class Reflection(Settings):
    """What the mirror does to a vector. Entries are numbered from 0, and those that are not named stay."""

    negate: list[Index] = Field([], description="The entries that change their sign.")
    swap: list[tuple[Index, Index]] = Field([], description="The pairs of entries that change places.")

    @model_validator(mode="after")
    def _undoes_itself(self) -> Self:
        swapped = [entry for pair in self.swap for entry in pair]
        if len(set(swapped)) < len(swapped):
            raise ValueError("has an entry in swap twice; give each at most one partner")
        for first, second in self.swap:
            if (first in self.negate) != (second in self.negate):
                raise ValueError(f"swaps {first} and {second}, and negates only one; negate both or neither")
        return self

    @property
    def entries(self) -> list[int]:
        """Every entry that is negated or swapped."""
        return [*self.negate, *(entry for pair in self.swap for entry in pair)]

    def order_and_signs(self, size: int) -> tuple[Array, Array]:
        """The mirror image of a vector is `vector[order] * signs`."""
        order = np.arange(size)
        for first, second in self.swap:
            order[[first, second]] = second, first
        signs = np.ones(size, np.float32)
        signs[self.negate] = -1
        return order, signs


class Mirror(Settings):
    """The game's left-right symmetry, for [`policy.symmetric`](networks.md#symmetry)."""

    observation: Reflection = Field(description="Of the flattened observation.")
    action: Reflection = Field(default_factory=Reflection, description="Of the choices, or else of the entries.")
