"""What a learner wants kept of its seats' episodes."""

from dataclasses import dataclass, field

from scrimmage.buffers.observation_stats import ObservationStats, ObservationStatsRecorder
from scrimmage.buffers.recorder import RolloutRecorder, usable_rows
from scrimmage.buffers.rollout import Rollout, rollout_layout
from scrimmage.core.columns import Layout
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import State

Collected = Rollout | ObservationStats
Recorder = RolloutRecorder | ObservationStatsRecorder


@dataclass(frozen=True)
class Recording:
    """Plain data, so that it can be sent to a collector on another machine."""

    rows: bool = True  # whole rollouts, or else only observation statistics
    state_columns: Layout = field(default_factory=dict)  # the model's, kept as they were before each decision
    last_obs: bool = False  # in each seat's result
    game_stats: bool = False  # a vector game keeps each trial's statistics only if they are asked for
    max_ticks: int | None = None  # longer episodes are cut off as draws

    def recorder(self, role: RoleSpec, seats: int) -> Recorder:
        if self.rows:
            return RolloutRecorder(rollout_layout(role, self.state_columns), seats)
        return ObservationStatsRecorder(role, seats)

    def restore(self, role: RoleSpec, saved: State) -> Collected:
        """What a recorder once handed over, from its `state_dict`. A rollout gets today's columns."""
        if self.rows:
            return Rollout.from_arrays(usable_rows(saved, rollout_layout(role, self.state_columns)))
        return ObservationStats(**saved)
