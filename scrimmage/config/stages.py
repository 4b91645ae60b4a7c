"""The [stages] table: changes of settings that a run makes by itself."""

from collections.abc import Iterator
from copy import deepcopy
from fnmatch import fnmatchcase
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from scrimmage.core.errors import suggestion
from scrimmage.core.settings import Count, Kwargs, Settings
from scrimmage.core.state import State
from scrimmage.games import built_in

Path = tuple[str, ...]

_CHANGEABLE = ("game.shared.*", "game.kwargs.*", "league.self_play", "league.past", "league.opponents.*.weight")
_NAMES_OF_FILES = ("function", "file")


class StageConfig(Settings):
    """A [stage](training.md#stages). Stages are entered in their written order, and their changes add up."""

    at_steps: Count | None = Field(None, ge=1, description="Enter it at this step count, whatever the metric says.")
    metric: str | None = Field(None, description="Enter it once this key of `metrics.jsonl` holds.")
    above: float | None = Field(None, description="The metric holds above this.")
    below: float | None = Field(None, description="The metric holds below this.")
    for_iterations: int = Field(1, ge=1, description="It must hold this many times in a row.")
    after_steps: Count = Field(0, ge=0, description="The metric counts only this long after the stage before began.")
    set: Kwargs = Field({}, description="What changes, with keys as for `--set`.")

    @model_validator(mode="before")
    @classmethod
    def _has_its_changes_under_set(cls, table: Any) -> Any:
        for name in ("game", "learner", "league", "roles"):
            if isinstance(table, dict) and name in table:
                raise ValueError(f"has {name} directly; write its changes under set, as set.{name}.KEY = VALUE")
        return table

    @field_validator("set")
    @classmethod
    def _split_dotted_keys(cls, changes: State) -> State:
        nested: State = {}
        for path, value in leaves(changes):
            _put(nested, tuple(".".join(path).split(".")), value)
        return nested

    @model_validator(mode="after")
    def _says_when(self) -> Self:
        has_a_bound = self.above is not None or self.below is not None
        if self.metric is None and self.at_steps is None:
            raise ValueError("does not say when it is entered; give it at_steps, or a metric with above or below")
        if (self.metric is not None) != has_a_bound:
            raise ValueError("needs a metric and one of above and below together; add what is missing")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError("has a metric that can never hold; lower above, or raise below")
        return self

    def holds_at(self, value: float) -> bool:
        """Whether this value of its metric is within its bounds."""
        return (self.above is None or value > self.above) and (self.below is None or value < self.below)

    def applied_to(self, values: State) -> State:
        """A config's values with this stage's changes. `false` takes a reward, start, ending or statistic away."""
        values = deepcopy(values)
        for path, value in leaves(self.set):
            is_a_part = _is_a_part(path)
            if is_a_part and value is False:
                entries = _table_at(values, path[:-1])
                if path[-1] not in entries:
                    hint = f". {suggestion(path[-1], entries)}".rstrip(".?") if entries else ""
                    raise ValueError(f"takes away {'.'.join(path[2:])}, which the game has not by then{hint}")
                del entries[path[-1]]
            elif is_a_part and value is True:
                _table_at(values, path)
            else:
                _put(values, _spelled_out(path), value)
        return values

    def take_full_paths_from(self, values: State) -> None:
        """Write the files that it names as the checked config of this stage, `values`, has them."""
        for path, value in list(leaves(self.set)):
            spelled_out = _spelled_out(path)
            if isinstance(value, str) and spelled_out[-1] in _NAMES_OF_FILES:
                _put(self.set, path, _table_at(values, spelled_out[:-1])[spelled_out[-1]])

    @property
    def keys(self) -> list[str]:
        """Those that it sets, dotted."""
        return [".".join(_spelled_out(path)) for path, _ in leaves(self.set)]


def leaves(table: State, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each value in a table and in its subtables, with its keys."""
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*path, key))
        else:
            yield (*path, key), value


def is_changeable(key: str, learners_schedules: list[str]) -> bool:
    """Whether a run can follow a change of this dotted key without a stop."""
    of_learners = [f"{owner}learner.{name}" for name in learners_schedules for owner in ("", "roles.*.")]
    keys = built_in.table_keys()
    of_the_game = [f"{built_in.TABLE}.{name}" for name in keys.staged_values]
    of_the_game += [f"{built_in.TABLE}.{table}.*" for table in keys.staged_tables]
    return any(fnmatchcase(key, pattern) for pattern in (*_CHANGEABLE, *of_learners, *of_the_game))


def _is_a_part(path: Path) -> bool:
    return path[:2] == ("game", built_in.NAME) and len(path) == 4 and path[2] in built_in.table_keys().staged_tables


def _spelled_out(path: Path) -> Path:
    """With the key that a bare value there stands for."""
    if _is_a_part(path):
        return (*path, "weight" if path[2] in built_in.table_keys().weighted else "function")
    if path[:-1] == ("league", "opponents"):
        return (*path, "weight")
    return path


def _table_at(values: State, path: Path) -> State:
    """It is made if it is missing."""
    table = values
    for key in path:
        if table.get(key) is None:
            table[key] = {}
        table = table[key]
        if not isinstance(table, dict):
            raise ValueError(f"should not have keys under {'.'.join(path)}, as {key} is a value and no table")
    return table


def _put(values: State, path: Path, value: Any) -> None:
    if value == {}:
        _table_at(values, path)
    else:
        _table_at(values, path[:-1])[path[-1]] = value
