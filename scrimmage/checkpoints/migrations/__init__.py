"""Brings what an older release saved up to today's format, in memory. No file is ever rewritten.

To change what a checkpoint stores, add a module like `from_1`, and its functions to `CHAIN`.
"""

from scrimmage.checkpoints.migrations import from_1
from scrimmage.checkpoints.migrations.context import Context, Migration
from scrimmage.core.state import State

# By format, and then by part: the functions that take the part to the next format, in order.
CHAIN: dict[int, dict[str, list[Migration]]] = {
    1: {
        "policy": [from_1.put_custom_critics_in_reward_units],
        "training": [from_1.rename_training_keys, from_1.name_the_moments, from_1.add_outlier_history],
        "buffer": [from_1.name_the_buffers_columns],
        "pending": [from_1.rename_pending_keys, from_1.mark_episode_ends, from_1.add_seat_states],
    },
}
FORMAT = max(CHAIN) + 1


def migrate(part: str, state: State, saved_format: int, context: Context) -> None:
    """Change one part's state, in place, from its saved format to FORMAT."""
    for version in range(saved_format, FORMAT):
        for migration in CHAIN[version].get(part, []):
            migration(state, context)
