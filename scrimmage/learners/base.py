"""The boundary between the controller and an algorithm."""

from abc import ABC, abstractmethod
from typing import Any

from scrimmage.buffers.recording import Recording
from scrimmage.core.lineups import EpisodeRequest, Performance
from scrimmage.core.state import State
from scrimmage.policies.actors import LiveActor, NetworkActor
from scrimmage.policies.network import Network


class Learner(ABC):
    """`steps` is always the run's step count, which schedules follow. The defaults suit one that learns from steps."""

    network: Network  # the policy as trained so far
    overlaps = False  # whether `learn` may run beside the collecting of the next iteration
    recording = Recording()
    # A learner in rounds runs out of heats. Until it has, and all are played, no role learns: opponents stay frozen.
    in_rounds = False
    round_progress = 0.0

    def actor(self, network: Network) -> LiveActor:
        return NetworkActor(network)

    def next_request(self) -> EpisodeRequest | None:
        return EpisodeRequest()

    def take(self, performance: Performance) -> None:  # noqa: B027
        """Hear how a variant on trial did. An aborted episode is played again first."""

    def end_round(self) -> None:  # noqa: B027
        """Every heat has been played. Unless a learner now has more, they all learn."""

    def end_iteration(self) -> dict[str, float]:
        """Called at the cut, in the collecting thread, while no update runs. Returns metrics."""
        return {}

    @abstractmethod
    def steps_wanted(self, steps: int) -> int:
        """How many steps the next update needs."""

    @abstractmethod
    def learn(self, collected: Any, steps: int) -> dict[str, float]:
        """Update the network from what was recorded, and return metrics. If it raises, nothing has changed."""

    @abstractmethod
    def state_dict(self) -> State:
        """All but the network. What is under "buffer" and "pending" may be left out of a checkpoint."""

    @abstractmethod
    def load_state_dict(self, state: State) -> None: ...
