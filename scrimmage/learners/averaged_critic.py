"""A slow average of the critic, for steadier values (`learner.critic_ema`)."""

import copy

import torch
from torch import Tensor

from scrimmage.core.state import State
from scrimmage.devices.transfers import as_array
from scrimmage.policies.network import Network
from scrimmage.policies.snapshots import without_critic


class AveragedCritic:
    """A copy of the network whose critic is an exponential moving average of the live one's."""

    def __init__(self, live: Network, decay: float) -> None:
        self._live = live
        self._decay = decay
        self._copy = copy.deepcopy(live).requires_grad_(False)

    def network(self) -> Network:
        """The live network as it is now, but with the averaged critic."""
        self._copy.restore(without_critic(self._live.snapshot(Tensor.detach)))
        return self._copy

    def follow(self) -> None:
        """Call this after each optimiser step."""
        if averages := self.averages():
            live = [parameter.detach() for parameter in self._live.critic.parameters()]
            torch._foreach_lerp_(averages, live, 1 - self._decay)

    def averages(self) -> list[Tensor]:
        """The averaged weights, not copied."""
        return list(self._copy.critic.parameters())

    def state_dict(self) -> State:
        return {name: as_array(tensor) for name, tensor in self._copy.critic.state_dict().items()}

    def load_state_dict(self, state: State) -> None:
        """With nothing saved, the average begins at the live critic."""
        weights = {name: torch.from_numpy(array) for name, array in state.items()}
        self._copy.critic.load_state_dict(weights or self._live.critic.state_dict())
