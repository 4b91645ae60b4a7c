"""What a learner wants kept of its seats' episodes."""

from typing import NamedTuple

from scrimmage.buffers.observation_stats import ObservationStats, ObservationStatsRecorder
from scrimmage.buffers.trajectories import Trajectories, TrajectoryRecorder
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import State

Collected = Trajectories | ObservationStats
Recorder = TrajectoryRecorder | ObservationStatsRecorder


class Recording(NamedTuple):
    trajectories: bool = True  # or else stats
    last_obs: bool = False  # in each seat's result
    max_ticks: int | None = None  # longer episodes are cut off as draws

    def recorder(self, role: RoleSpec, seats: int) -> Recorder:
        return TrajectoryRecorder(role, seats) if self.trajectories else ObservationStatsRecorder(role, seats)

    def revive(self, saved: State) -> Collected:
        return Trajectories(**saved) if self.trajectories else ObservationStats(**saved)
