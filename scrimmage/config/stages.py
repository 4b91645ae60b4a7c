"""The [stages] table: changes of settings that a run makes by itself."""

from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from scrimmage.config.merge import removes, with_each_key
from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.schedules import LaterStep, peak, takes_a_schedule
from scrimmage.core.schema import KeyPath, changed_paths, join_key, key_at, leaves, lookup
from scrimmage.core.settings import Count, ExplainedError, Kwargs, Mark, Settings, Text
from scrimmage.core.state import State
from scrimmage.learners.kinds import LearnerConfig

if TYPE_CHECKING:
    from scrimmage.config.run import RunConfig


class StageConfig(Settings):
    """A [stage](training.md#stages). Stages are entered in their written order, and their changes add up."""

    at_steps: LaterStep | None = Field(
        None, description='Enter it at this step count, or share of `total_steps` ("60%"), whatever the metric says.'
    )
    metric: Text | None = Field(None, description="Enter it once this key of `metrics.jsonl` holds.")
    above: float | None = Field(None, description="The metric holds above this.")
    below: float | None = Field(None, description="The metric holds below this.")
    for_iterations: int = Field(1, ge=1, description="It must hold this many times in a row.")
    after_steps: Count = Field(0, ge=0, description="The metric counts only this long after the stage before began.")
    set: Annotated[Kwargs, Mark.WHOLE_CONFIG] = Field({}, description="What changes, with keys as for `--set`.")

    @model_validator(mode="before")
    @classmethod
    def _has_its_changes_under_set(cls, table: Any) -> Any:
        for name in table if isinstance(table, dict) else ():
            if key_at((name,)).types:
                raise ValueError(f"has {name} directly; write its changes under set, as set.{name}.KEY = VALUE")
        return table

    @field_validator("set")
    @classmethod
    def _split_dotted_keys(cls, changes: State) -> State:
        tables: State = {}
        for names, value in leaves(changes):
            path = tuple(".".join(names).split("."))
            is_none = value is None or str(value).lower() == "none"
            _put(tables, path, False if is_none and removes(path, False) else value)
        return tables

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
        """A config's values with this stage's changes."""
        for path, value in leaves(self.set):
            entries = lookup(values, path[:-1]) or {}
            if removes(path, value) and path[-1] not in entries:
                hint = suggestion(path[-1], entries) if entries else ""
                raise UserError(f"it takes away {'.'.join(path[-2:])}, which the run does not have by then. {hint}")
        return with_each_key(values, self.set)

    @property
    def keys(self) -> list[str]:
        """The dotted keys that it sets."""
        return [".".join(filter(None, (*path, key_at(path).bare_key(value)))) for path, value in leaves(self.set)]


def check_can_follow(before: "RunConfig", after: "RunConfig", stage: str) -> None:
    """Refuse a stage that changes what a running trainer cannot."""
    learners = after.learners
    fields = {name: field for learner in learners for name, field in type(learner).model_fields.items()}
    schedules = [name for name, field in fields.items() if takes_a_schedule(field.annotation)]
    old = before.model_dump(mode="json", exclude={"stages"})
    new = after.model_dump(mode="json", exclude={"stages"})
    for path in changed_paths(old, new):
        is_a_schedule = path[-1] in schedules and key_at(path[:-1]).is_a(LearnerConfig)
        if not is_a_schedule and Mark.STAGED not in key_at(path).marks:
            key = join_key(path)
            raise ExplainedError(
                f"stages.{stage}.set changes {key}, which a running trainer cannot follow. A stage can change the "
                "game's rules, the league's weights, and the learner's keys that take a schedule."
            )
    for was, now in zip(before.learners, learners, strict=True):
        if peak(getattr(now, "magnet_coef", 0)) and not peak(getattr(was, "magnet_coef", 0)):
            raise ExplainedError(
                f"stages.{stage}.set turns on learner.magnet_coef, but the magnet must be kept from the start. "
                "Begin with a tiny weight, such as 1e-9."
            )


def _put(tables: State, path: KeyPath, value: Any) -> None:
    for name in path[:-1]:
        tables = tables.setdefault(name, {})
        if not isinstance(tables, dict):
            raise ValueError(f"should not have {'.'.join(path)}, as {name} is a value, not a table")
    if value != {} or path[-1] not in tables:
        tables[path[-1]] = {} if value == {} else value
