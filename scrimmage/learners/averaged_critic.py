"""A slow average of the critic, for steadier values (`learner.critic_ema`)."""

import copy

import torch

from scrimmage.core.state import State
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
        self._copy.restore(without_critic(self._live.snapshot()))
        return self._copy

    def follow(self) -> None:
        """Call this after each optimiser step."""
        for mean, now in zip(self._copy.critic.parameters(), self._live.critic.parameters(), strict=True):
            mean.lerp_(now.detach(), 1 - self._decay)

    def state_dict(self) -> State:
        return {name: tensor.to("cpu", copy=True).numpy() for name, tensor in self._copy.critic.state_dict().items()}

    def load_state_dict(self, state: State) -> None:
        """With nothing saved, the average begins at the live critic."""
        weights = {name: torch.from_numpy(array) for name, array in state.items()}
        self._copy.critic.load_state_dict(weights or self._live.critic.state_dict())
