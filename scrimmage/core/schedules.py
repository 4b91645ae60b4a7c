"""A schedule is a number, or a list of [step, value] points joined by straight lines.

A step may be written as a share of the run, such as "60%". config/shares.py makes it a count before anything reads it.
"""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Any, get_args

from pydantic import PlainSerializer, PlainValidator

from scrimmage.core.settings import Mark, parse_count

Schedule = float | tuple[tuple[int, float], ...]

_SHARE = re.compile(r"(\d+(?:\.\d+)?)\s*%")


def value_at(schedule: Schedule, steps: int) -> float:
    """The value after `steps` steps. It is flat before the first point and after the last."""
    points = _points_of(schedule)
    first_step, first_value = points[0]
    if steps < first_step:
        return first_value
    for (start, start_value), (end, end_value) in pairwise(points):
        if steps < end:
            return start_value + (end_value - start_value) * (steps - start) / (end - start)
    _, last_value = points[-1]
    return last_value


def peak(schedule: Schedule) -> float:
    """The highest value that the schedule ever takes."""
    return max(value for _, value in _points_of(schedule))


def lowest(schedule: Schedule) -> float:
    """The lowest value that the schedule ever takes."""
    return min(value for _, value in _points_of(schedule))


def last_step_above_zero(schedule: Schedule) -> int | None:
    """The step count from which the schedule stays at 0, or None if there is none."""
    points = _points_of(schedule)
    if points[-1][1] != 0:
        return None
    return max((end for (_, value), (end, _) in pairwise(points) if value != 0), default=0)


def takes_a_schedule(annotation: Any) -> bool:
    """Whether a config key of this type may be a schedule."""
    return annotation == Schedule or any(map(takes_a_schedule, get_args(annotation)))


def parse_step(raw: Any) -> int | str:
    """A count, or a share in its usual spelling."""
    if match := _SHARE.fullmatch(str(raw).strip()):
        return f"{match[1]}%"
    try:
        return parse_count(raw)
    except ValueError:
        raise ValueError(
            f'should have a whole number of steps, such as "10M", or a share of total_steps, such as "60%", not {raw!r}'
        ) from None


def is_share(step: Any) -> bool:
    return isinstance(step, str) and "%" in step


def percent_of(share: str) -> Decimal:
    return Decimal(share.removesuffix("%"))


def is_a_list_of_points(raw: Any) -> bool:
    return isinstance(raw, list | tuple) and len(raw) > 0 and all(map(_is_pair, raw))


def _points_of(schedule: Schedule) -> Sequence[tuple[int, float]]:
    """A number is a schedule with one point. A dumped config has its points in a list."""
    return schedule if isinstance(schedule, tuple | list) else [(0, schedule)]


def _within(low: float, high: float = math.inf, *, whole: bool = False) -> PlainValidator:
    """A validator for schedules whose values are from `low` to `high`, and with `whole` are counts."""

    def parse_value(raw: Any) -> float:
        value = parse_count(raw) if whole else _float_or_nan(raw)
        if not math.isfinite(value):
            raise ValueError('should be a number, or a schedule such as [[0, 0.1], ["10M", 0.01]]')
        if not low <= value <= high:
            raise ValueError(f"should be at least {low}" if high == math.inf else f"should be from {low} to {high}")
        return value

    def parse(raw: Any) -> float | tuple[tuple[int | str, float], ...]:
        if not isinstance(raw, list | tuple):
            return parse_value(raw)
        if not is_a_list_of_points(raw):
            raise ValueError('should be a list of [step, value] points, such as [[0, 0.1], ["10M", 0.01]]')
        points = tuple((parse_step(step), parse_value(value)) for step, value in raw)
        counts = [step for step, _ in points if isinstance(step, int)]
        shares = [percent_of(step) for step, _ in points if isinstance(step, str)]
        if counts != sorted(counts) or shares != sorted(shares):
            raise ValueError("should list its points by rising step")
        return points

    return PlainValidator(parse)


def _parse_later_step(raw: Any) -> int | str:
    step = parse_step(raw)
    if (step if isinstance(step, int) else percent_of(step)) <= 0:
        raise ValueError("should be greater than 0")
    return step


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

AnySchedule = Annotated[Schedule, _within(-math.inf), _AS_LISTS, Mark.SHARES]
RateSchedule = Annotated[Schedule, _within(0), _AS_LISTS, Mark.SHARES]
FractionSchedule = Annotated[Schedule, _within(0, 1), _AS_LISTS, Mark.SHARES]
CountSchedule = Annotated[Schedule, _within(1, whole=True), _AS_LISTS, Mark.SHARES]
LaterStep = Annotated[int, PlainValidator(_parse_later_step), _AS_LISTS, Mark.SHARES]  # a count above 0, or a share
