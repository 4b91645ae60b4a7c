"""Brings what an older release saved up to today's format, in memory. No file is ever rewritten.

To change what a checkpoint stores, add a module like `from_1`, and its functions to `CHAIN`.
"""

from scrimmage.checkpoints.migrations import from_1, from_2, from_3, from_4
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
    4: {"pending": [from_4.add_older_episodes]},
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
    if saved_format <= 3:
        config = from_3.migrate_config(config)
    return from_4.migrate_config(config) if saved_format <= 4 else config


def migrate_config_file(values: State, saved: State, saved_format: int) -> State:
    """Migrate a run's config.toml, which does not say its format. `saved` is the config in its checkpoint."""
    if saved_format == 1:
        values = from_1.with_nulls_of(saved, values)
    return migrate_config(migrate_references(values), saved_format)


def records_code(saved_format: int) -> bool:
    """Whether a manifest lists the versions of the user's files."""
    return saved_format > 1


def migrate_code(text: bytes, saved_format: int) -> bytes:
    """The run's copy of one of the user's files, with today's imports."""
    if saved_format > 2:
        return text
    return from_2.with_new_imports(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def migrate_references(state: State) -> State:
    """Rename the moved modules in a state that does not say its format, such as a snapshot."""
    migrated: State = from_2.with_new_paths(state)
    return migrated


def migrate_lone_config(config: State) -> State:
    """Migrate a config that has no manifest. From format 3 on it states its simulator, and is left as it is."""
    return from_2.migrate_config(config)
