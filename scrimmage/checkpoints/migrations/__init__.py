"""Brings what an older release saved up to today's format, in memory. No file is ever rewritten.

To change what a checkpoint stores, add a module like `from_1`, and its functions to `CHAIN`.
"""

from scrimmage.checkpoints.migrations import from_1, from_2, from_3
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
    2: {part: [from_2.rename_modules] for part in ("policy", "training", "league", "views")},
    3: {},  # only the config changes
}
FORMAT = max(CHAIN) + 1


def migrate(part: str, state: State, saved_format: int, context: Context) -> None:
    """Change one part's state, in place, from its saved format to FORMAT."""
    for version in range(saved_format, FORMAT):
        for migration in CHAIN[version].get(part, []):
            migration(state, context)


def migrate_config(config: State, saved_format: int) -> State:
    if saved_format <= 2:
        config = from_2.migrate_config(config)
    return from_3.migrate_config(config) if saved_format <= 3 else config


def migrate_code(text: bytes, saved_format: int) -> bytes:
    """One of the user's files, as the run has kept it."""
    if saved_format > 2:
        return text
    return from_2.with_new_imports(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def migrate_references(state: State) -> State:
    """For a state that does not say its format, such as a snapshot, which checkpoints of every format share."""
    migrated: State = from_2.with_new_paths(state)
    return migrated


def migrate_lone_config(config: State) -> State:
    """One with no manifest to say its format. From format 3 on it states its simulator, so this leaves it as it is."""
    return from_2.migrate_config(config)
