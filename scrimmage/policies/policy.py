"""A trained policy as `load_policy` returns it."""

from typing import Any

from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.policies.network import Network
from scrimmage.policies.player import Player
from scrimmage.policies.snapshots import rebuild


class Policy:
    """Numpy in and out. Each method takes one raw observation or a batch, and answers in kind."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._by_space = {network.role.obs: network}  # with attention: a copy for each number of slots
        self._player = self.player()

    def __reduce__(self) -> tuple[Any, ...]:
        """A user's module cannot be imported by its name, so a pickle or a copy is built again from a snapshot."""
        return _from_snapshot, (self._network.snapshot(),)

    def player(self, seed: int | None = None) -> Player:
        """A player, which keeps the recurrent state through an episode. A policy with memory needs one."""
        return Player(self._network, self._by_space, seed)

    def act(self, obs: Any, mask: Any = None, deterministic: bool = True) -> Any:
        """The most likely action or a sampled one, within the action space."""
        return self._stateless_player().act(obs, mask, deterministic)

    def probabilities(self, obs: Any, mask: Any = None) -> Any:
        """Of each action; of each choice in turn for multi-discrete actions; of each 1 for multi-binary ones."""
        return self._stateless_player().probabilities(obs, mask)

    def value(self, obs: Any, critic_obs: Any = None) -> Any:
        """The critic's estimate of the discounted return, in the reward's own units unless `scaled_values` is set."""
        return self._stateless_player().value(obs, critic_obs)

    def _stateless_player(self) -> Player:
        if self._network.state_columns:
            raise UserError(
                "This policy has memory, so it needs its state. Play it through `player = policy.player()`: call "
                "player.reset() when an episode begins, and player.act(obs) at each step."
            )
        return self._player


def _from_snapshot(snapshot: State) -> Policy:
    return Policy(rebuild(snapshot))
