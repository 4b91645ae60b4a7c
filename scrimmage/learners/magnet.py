"""A frozen copy of the policy, which the live one is drawn toward (`learner.magnet_coef`)."""

import copy

import torch
from torch import Tensor

from scrimmage.buffers.batch import Batch
from scrimmage.core.state import State
from scrimmage.learners.unrolling import unroll
from scrimmage.policies.network import Network
from scrimmage.policies.snapshots import without_critic


class Magnet:
    """Self-play converges while it is held near the copy. Renewing the copy then moves it toward an equilibrium."""

    def __init__(self, live: Network, updates_between_renewals: int) -> None:
        self._live = live
        self._updates_between_renewals = updates_between_renewals
        self._copy = copy.deepcopy(live).requires_grad_(False)
        self._copy.drop_critic()
        self._has_begun = False

    def renew_if_due(self) -> None:
        """Call this before each update. A failed update need not undo it, since it would be due again."""
        if not self._has_begun or self._live.version - self._copy.version >= self._updates_between_renewals:
            self.load_state_dict(without_critic(self._live.snapshot(Tensor.detach)))

    @torch.no_grad()
    def policy(self, batch: Batch) -> Tensor:
        """The parameters of its action distributions. With memory, it begins each sequence in the live one's state."""
        return unroll(self._copy, batch, only="actor")["policy"]

    def state_dict(self) -> State:
        return self._copy.snapshot() if self._has_begun else {}

    def load_state_dict(self, state: State) -> None:
        if state:
            self._copy.restore(state)
        self._has_begun = bool(state)
