"""A schedule is a number, or a list of [step, value] points joined by straight lines."""

import math
from itertools import pairwise
from typing import Annotated, Any, get_args

from pydantic import PlainSerializer, PlainValidator

from scrimmage.core.settings import parse_count

Schedule = float | tuple[tuple[int, float], ...]


def value_at(schedule: Schedule, steps: int) -> float:
    """The value after `steps` steps. It is flat before the first point and after the last."""
    if not isinstance(schedule, tuple):
        return schedule
    first_step, first_value = schedule[0]
    if steps < first_step:
        return first_value
    for (start, start_value), (end, end_value) in pairwise(schedule):
        if steps < end:
            return start_value + (end_value - start_value) * (steps - start) / (end - start)
    _, last_value = schedule[-1]
    return last_value


def peak(schedule: Schedule) -> float:
    """The highest value that the schedule ever takes."""
    if not isinstance(schedule, tuple):
        return schedule
    return max(value for _, value in schedule)


def lowest(schedule: Schedule) -> float:
    """The lowest value that the schedule ever takes."""
    if not isinstance(schedule, tuple):
        return schedule
    return min(value for _, value in schedule)


def last_step_above_zero(schedule: Schedule) -> int | None:
    """The step count from which the schedule stays at 0, or None if there is none."""
    points = schedule if isinstance(schedule, tuple) else ((0, schedule),)
    if points[-1][1] != 0:
        return None
    return max((end for (_, value), (end, _) in pairwise(points) if value != 0), default=0)


def takes_a_schedule(annotation: Any) -> bool:
    """Whether a config key of this type may be a schedule."""
    return annotation == Schedule or any(map(takes_a_schedule, get_args(annotation)))


def _within(low: float, high: float = math.inf, *, whole: bool = False) -> PlainValidator:
    """A validator for schedules whose values are from `low` to `high`, and with `whole` are counts."""

    def parse_value(raw: Any) -> float:
        value = parse_count(raw) if whole else _float_or_nan(raw)
        if not math.isfinite(value):
            raise ValueError('should be a number, or a schedule such as [[0, 0.1], ["10M", 0.01]]')
        if not low <= value <= high:
            raise ValueError(f"should be at least {low}" if high == math.inf else f"should be from {low} to {high}")
        return value

    def parse(raw: Any) -> Schedule:
        if not isinstance(raw, list | tuple):
            return parse_value(raw)
        if not raw or not all(_is_pair(point) for point in raw):
            raise ValueError('should be a list of [step, value] points, such as [[0, 0.1], ["10M", 0.01]]')
        points = tuple((parse_count(step), parse_value(value)) for step, value in raw)
        steps = [step for step, _ in points]
        if steps != sorted(steps):
            raise ValueError("should list its points by rising step")
        return points

    return PlainValidator(parse)


def _float_or_nan(raw: Any) -> float:
    if isinstance(raw, bool):
        return math.nan
    try:
        return float(raw)
    except (TypeError, ValueError):
        return math.nan


def _is_pair(point: Any) -> bool:
    return isinstance(point, list | tuple) and len(point) == 2


def _as_lists(schedule: Any) -> Any:
    if not isinstance(schedule, tuple):
        return schedule
    return [list(point) for point in schedule]


_AS_LISTS = PlainSerializer(_as_lists)

AnySchedule = Annotated[Schedule, _within(-math.inf), _AS_LISTS]
RateSchedule = Annotated[Schedule, _within(0), _AS_LISTS]
FractionSchedule = Annotated[Schedule, _within(0, 1), _AS_LISTS]
CountSchedule = Annotated[Schedule, _within(1, whole=True), _AS_LISTS]
