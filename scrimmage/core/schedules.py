"""A schedule is a number, or a list of [step, value] points joined by straight lines."""

import math
from itertools import pairwise
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from scrimmage.core.settings import parse_count

Schedule = float | tuple[tuple[int, float], ...]


def value_at(schedule: Schedule, steps: int) -> float:
    """The value after `steps` steps. It is flat before the first point and after the last."""
    if not isinstance(schedule, tuple):
        return schedule
    if steps < schedule[0][0]:
        return schedule[0][1]
    for (start, first), (end, last) in pairwise(schedule):
        if steps < end:
            return first + (last - first) * (steps - start) / (end - start)
    return schedule[-1][1]


def peak(schedule: Schedule) -> float:
    return max(value for _, value in schedule) if isinstance(schedule, tuple) else schedule


def _within(low: float, high: float = math.inf, *, whole: bool = False) -> PlainValidator:
    def parse_value(raw: Any) -> float:
        if whole:
            value: float = parse_count(raw)
        else:
            try:
                value = math.nan if isinstance(raw, bool) else float(raw)
            except (TypeError, ValueError):
                value = math.nan
        if not math.isfinite(value):
            raise ValueError('should be a number, or a schedule such as [[0, 0.1], ["10M", 0.01]]')
        if not low <= value <= high:
            raise ValueError(f"should be at least {low}" if high == math.inf else f"should be from {low} to {high}")
        return value

    def parse(raw: Any) -> Schedule:
        if not isinstance(raw, list | tuple):
            return parse_value(raw)
        if not raw or not all(isinstance(point, list | tuple) and len(point) == 2 for point in raw):
            raise ValueError('should be a list of [step, value] points, such as [[0, 0.1], ["10M", 0.01]]')
        points = tuple((parse_count(step), parse_value(value)) for step, value in raw)
        if any(before[0] > after[0] for before, after in pairwise(points)):
            raise ValueError("should list its points by rising step")
        return points

    return PlainValidator(parse)


_AS_LISTS = PlainSerializer(lambda value: [list(point) for point in value] if isinstance(value, tuple) else value)

AnySchedule = Annotated[Schedule, _within(-math.inf), _AS_LISTS]
RateSchedule = Annotated[Schedule, _within(0), _AS_LISTS]
FractionSchedule = Annotated[Schedule, _within(0, 1), _AS_LISTS]
CountSchedule = Annotated[Schedule, _within(1, whole=True), _AS_LISTS]
