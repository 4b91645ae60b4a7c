"""Turns shares of `total_steps`, such as "60%", into step counts. No other module does.

A `RunConfig` does so when it is checked. So its tables hold only counts, and all that reads them needs no total.
Only a dump of the whole config has the shares again.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from scrimmage.core.schedules import is_a_list_of_points, is_share, parse_step, percent_of
from scrimmage.core.schema import KeyPath, join_key, key_at, leaves
from scrimmage.core.settings import ExplainedError, Mark
from scrimmage.core.state import State


class Resolved(NamedTuple):
    """The value of a key that has a share."""

    written: Any
    in_steps: Any


def timed_values(values: State, table: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each list of points and each stage's `at_steps` in a dumped config, or in that of its `table`."""
    for path, value in leaves(values, table):
        if (is_a_list_of_points(value) or path[0] == "stages") and Mark.SHARES in key_at(path).marks:
            yield path, value


def has_a_share(value: Any) -> bool:
    """Whether a step, or any point of a schedule, is a share."""
    return any(is_share(step) for step, _ in value) if is_a_list_of_points(value) else is_share(value)


def resolve_shares(config: BaseModel, total_steps: int | None) -> dict[KeyPath, Resolved]:
    """Put counts in place of the shares of a config that is being checked. Its tables are copied, not changed."""
    found = {}
    for path, written in timed_values(config.model_dump(mode="json")):
        if not has_a_share(written):
            continue
        if total_steps is None:
            raise ExplainedError(
                f"{join_key(path)} has a share of total_steps, which is not set. "
                'Set total_steps, or write a step count such as "10M" in place of each share.'
            )
        try:
            found[path] = Resolved(written, in_steps(written, total_steps))
        except ValueError as error:
            raise ExplainedError(f"{join_key(path)} = {written!r}: {error}.") from None
        vars(config)[path[0]] = _with_value(getattr(config, path[0]), path[1:], found[path].in_steps)
    return found


def in_steps(value: Any, total_steps: int | None) -> Any:
    """A step or a list of points, with counts alone."""
    if not is_a_list_of_points(value):
        step = parse_step(value)
        return step if isinstance(step, int) else round(percent_of(step) * (total_steps or 0) / 100)
    points = tuple((in_steps(step, total_steps), each) for step, each in value)
    steps = [step for step, _ in points]
    if steps != sorted(steps):
        raise ValueError(
            f"should list its points by rising step, but with total_steps = {total_steps:,} they are at "
            f"{' and '.join(f'{step:,}' for step in steps)}. Move a point, or change total_steps"
        )
    return points


def _with_value(node: Any, path: KeyPath, value: Any) -> Any:
    if not path:
        return value
    name = path[0]
    if isinstance(node, dict):
        return node | {name: _with_value(node[name], path[1:], value)}
    return node.model_copy(update={name: _with_value(getattr(node, name), path[1:], value)})
