"""What a learner wants kept of its seats' episodes."""

from typing import NamedTuple

from scrimmage.buffers.sightings import SightingRecorder, Sightings
from scrimmage.buffers.trajectories import Trajectories, TrajectoryRecorder
from scrimmage.spaces import RoleSpec
from scrimmage.state import State

Collected = Trajectories | Sightings
Recorder = TrajectoryRecorder | SightingRecorder


class Recording(NamedTuple):
    trajectories: bool = True  # or else sightings
    last_obs: bool = False  # in each seat's result
    max_ticks: int | None = None  # longer episodes are cut off as draws

    def recorder(self, role: RoleSpec, seats: int) -> Recorder:
        return TrajectoryRecorder(role, seats) if self.trajectories else SightingRecorder(role, seats)

    def revive(self, saved: State) -> Collected:
        return Trajectories(**saved) if self.trajectories else Sightings(**saved)
