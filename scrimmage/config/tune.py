"""The [tune] table."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from scrimmage.core.settings import AnyCase, Mark, Settings, Text, parse_count
from scrimmage.league.config import MOST_EPISODES, PlayerName


def _as_a_bound(value: Any) -> int | float:
    """A float stays a float. Anything else must be a count, such as 64 or "50k"."""
    if isinstance(value, float) and math.isfinite(value):
        return value
    return parse_count(value)


Bound = Annotated[int | float, BeforeValidator(_as_a_bound)]


class Dimension(Settings):
    """The values that one dotted key may take. A bare value pins it."""

    low: Bound | None = Field(None, description="The least value.")
    high: Bound | None = Field(None, description="The greatest value.")
    log: bool = Field(False, description="Spread the draws evenly over the logarithm.")
    choices: list[Any] | None = Field(None, min_length=1, description="The values to choose from, in place of a range.")

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.choices is not None:
            if self.low is not None or self.high is not None or self.log:
                raise ValueError("has both choices and a range; keep one")
        elif self.low is None or self.high is None:
            raise ValueError("needs both low and high, or else choices")
        elif self.low > self.high:
            raise ValueError(f"has low = {self.low:g} above high = {self.high:g}; swap them")
        elif self.log and self.low <= 0:
            raise ValueError("has log = true, which needs a low above 0; raise it")
        return self


class TuneConfig(Settings):
    """What [`scrimmage tune`](training.md#search-for-settings) searches. `train` ignores this table."""

    trials: int = Field(50, ge=1, description="Stop when the study has this many that did not fail.")
    minutes: float | None = Field(None, gt=0, description="Begin no new trial once this command has run so long.")
    target: float | None = Field(None, description="Begin no new trial once one has scored this much.")
    seeds: int = Field(2, ge=1, le=100, description="Runs in each trial. Its score is their mean.")
    checks: int = Field(4, ge=1, le=1000, description="Evaluations in each trial, at even shares of `total_steps`.")
    episodes: int = Field(20, ge=1, le=MOST_EPISODES, description="In each evaluation of each run.")
    opponent: PlayerName | None = Field(None, description="Score by the win rate against this player, not by return.")
    sample: bool = Field(False, description="Sample actions in evaluations, in place of the most likely one.")
    sampler: Annotated[Literal["tpe", "random", "nsga2"], AnyCase] = Field("tpe", description="What picks the values.")
    pruner: Annotated[Literal["median", "hyperband", "off"], AnyCase] = Field(
        "median", description="What ends a weak trial at a check."
    )
    ready_space: bool = Field(True, description="Search the learner's ready space too, where `space` is silent.")
    keep: list[Text] = Field([], description="Keys of the ready space that stay as the config has them.")
    space: Annotated[dict[str, Dimension], Mark.TEXT] = Field({})

    @field_validator("space", mode="before")
    @classmethod
    def _flatten(cls, space: Any) -> Any:
        if not isinstance(space, dict):
            return space  # for pydantic to refuse
        return dict(_dimensions(space, ""))


def _dimensions(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Each dimension with its whole dotted key. TOML reads `learner.lr` without quotes as a table in a table."""
    for key, value in table.items():
        if _holds_dimensions(value):
            yield from _dimensions(value, f"{prefix}{key}.")
        elif isinstance(value, dict | Dimension):
            yield prefix + key, value
        else:
            yield prefix + key, {"choices": [value]}


def _holds_dimensions(value: Any) -> bool:
    """Whether this is a table of dimensions, and not one dimension."""
    if not isinstance(value, dict) or not value:
        return False
    # The usual wrong names count too, so that they are reported as wrong keys of a dimension.
    dimension_keys = {*Dimension.model_fields, "lo", "hi", "min", "max"}
    return dimension_keys.isdisjoint(value)
