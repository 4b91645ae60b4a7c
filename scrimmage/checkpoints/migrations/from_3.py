"""From format 3 to format 4, which adds the state of vector games."""

from scrimmage.checkpoints.migrations.context import Migration

# By part: the functions that take it to format 4, in order.
BY_PART: dict[str, list[Migration]] = {}
