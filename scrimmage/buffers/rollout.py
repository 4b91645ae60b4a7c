"""A rollout: columns by name, with a row for each decision, linked to the same seat's next row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
import torch
from torch import Tensor

from scrimmage.core.columns import Column, Columns, Layout
from scrimmage.core.lineups import MAIN
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import State
from scrimmage.devices.cuda import is_cuda

OPEN: Final = -1  # in place of a successor
STATE_PREFIX: Final = "state."  # before the names of a model's state

# What came of a decision. Unlike the rest of its row, these are written at the seat's next tick.
OUTCOME: Final[Layout] = {
    "reward": Column(),  # earned between this decision and the next
    "terminated": Column((), "bool"),  # the seat's episode ended after it, for good
    "truncated": Column((), "bool"),  # or was cut short by a time limit
    "successor": Column((), "int32", default=OPEN),  # the seat's next row
}


def rollout_layout(role: RoleSpec, state_columns: Layout) -> Layout:
    """A rollout's columns: the game's, the model's recurrent state, the decision and its outcome."""
    return {
        **role.columns,
        **{STATE_PREFIX + name: column for name, column in state_columns.items()},
        "variant": Column((), "int32", default=MAIN),
        "action": Column((role.action.width,), np.dtype(role.action.dtype).name),
        "log_prob": Column(),
        "version": Column((), "int32"),  # of the policy that acted
        **OUTCOME,
    }


@dataclass(frozen=True)
class Rollout:
    """Every seat's trajectories, interleaved as they were played. The columns are tensors on one device.

    A row with a successor is a step. A row with none holds only what its seat saw next: an episode's last
    observation, or that of a decision which has not been answered. It bootstraps the step before it.
    """

    columns: dict[str, Tensor]

    @classmethod
    def from_arrays(cls, arrays: Columns) -> "Rollout":
        """On the CPU, in the arrays' own memory."""
        return cls({name: torch.from_numpy(array) for name, array in arrays.items()})

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]

    @property
    def rows(self) -> int:
        return len(self["successor"])

    @cached_property
    def is_step(self) -> Tensor:
        return self["successor"] != OPEN

    @cached_property
    def following(self) -> Tensor:
        """Each row's successor, or else its own number, so that it can be used as an index."""
        successor = self["successor"]
        return successor.where(self.is_step, torch.arange(self.rows, device=successor.device))

    @cached_property
    def step_rows(self) -> Tensor:
        """In rising order. A GPU is waited for once, to learn how many they are."""
        return self.is_step.nonzero().squeeze(1)

    @property
    def steps(self) -> int:
        return len(self.step_rows)

    def to(self, device: torch.device) -> "Rollout":
        """Columns that are there already are not copied."""
        is_safe = is_cuda(device)  # only CUDA is sure to have read a column by the time that such a copy returns
        return Rollout({name: column.to(device, non_blocking=is_safe) for name, column in self.columns.items()})

    def state_dict(self) -> State:
        """On a CPU it copies nothing, since no recorder writes to a rollout that it has handed over."""
        return {name: column.cpu().numpy() for name, column in self.columns.items()}
