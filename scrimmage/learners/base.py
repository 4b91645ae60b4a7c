"""The boundary between the controller and an algorithm."""

from typing import Protocol

from scrimmage.buffers.trajectories import Trajectories
from scrimmage.policies.network import Network
from scrimmage.state import State


class Learner(Protocol):
    """`steps` is always the run's step count, which schedules follow."""

    @property
    def network(self) -> Network:
        """The policy as trained so far."""

    @property
    def overlaps(self) -> bool:
        """Whether `learn` may run beside the collecting of the next iteration."""

    def steps_wanted(self, steps: int) -> int:
        """How many steps the next update needs."""

    def learn(self, trajectories: Trajectories, steps: int) -> dict[str, float]:
        """Update the network and return metrics. If it raises, the learner is as it was before."""

    def state_dict(self) -> State:
        """All but the network. What is under "buffer" may be left out of a checkpoint."""

    def load_state_dict(self, state: State) -> None: ...
