"""The experience buffer: steps with their advantages, kept on the learning device."""

from typing import NamedTuple

import torch
from torch import Tensor

from scrimmage.buffers.trajectories import fit_masks
from scrimmage.core.state import State


class Experience(NamedTuple):
    """A row per step. Values and advantages are in the critic's units."""

    obs: Tensor
    mask: Tensor
    action: Tensor
    log_prob: Tensor
    value: Tensor
    advantage: Tensor
    gene: Tensor | None = None
    weight: Tensor | None = None  # of the policy's loss
    obs_row: Tensor | None = None  # if given, `obs` has other rows too, and is gathered only by `take`

    @property
    def steps(self) -> int:
        return self.log_prob.shape[0]

    def take(self, rows: Tensor | slice) -> "Experience":
        *columns, obs_row = (_take(column, rows) for column in self[1:])
        return Experience._make([_take(self.obs, rows if obs_row is None else obs_row), *columns, None])

    @classmethod
    def join(cls, first: "Experience", second: "Experience") -> "Experience":
        pairs = zip(first.take(slice(None)), second.take(slice(None)), strict=True)
        return cls._make([None if a is None or b is None else torch.cat([a, b]) for a, b in pairs])


class ExperienceBuffer:
    """Holds the newest steps of earlier iterations. Its tensors are replaced, never written to."""

    def __init__(self, mask_width: int, device: torch.device) -> None:
        self._mask_width, self._device = mask_width, device
        self._kept: Experience | None = None

    def joined_with(self, fresh: Experience, max_size: int) -> Experience:
        """All fresh steps, after as many older ones as fit in `max_size`."""
        room = max_size - fresh.steps
        if self._kept is None or room <= 0:
            return fresh
        return Experience.join(self._kept.take(slice(-room, None)), fresh)

    def keep(self, experience: Experience, steps: int) -> None:
        self._kept = experience.take(slice(-steps, None)) if steps > 0 else None

    def state_dict(self) -> State:
        columns = {} if self._kept is None else self._kept._asdict()
        return {name: column.cpu().numpy() for name, column in columns.items() if column is not None}

    def load_state_dict(self, state: State) -> None:
        if state:
            columns = state | {"mask": fit_masks(state["mask"], self._mask_width)}
            self._kept = Experience(**{name: torch.from_numpy(data).to(self._device) for name, data in columns.items()})


def _take(column: Tensor | None, rows: Tensor | slice) -> Tensor | None:
    if column is None:
        return None
    return column[rows] if isinstance(rows, slice) else column.index_select(0, rows)
