"""The tables that name a part of the built-in game, and its arguments."""

import inspect
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from scrimmage.core.errors import suggestion
from scrimmage.core.schedules import AnySchedule, FractionSchedule, RateSchedule
from scrimmage.core.settings import AnyCase, Kwargs, Settings
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.factory import PartSpec
from scrimmage.usercode.references import Location, anchor


def _ready_name_or_reference(text: str, info: ValidationInfo) -> str:
    return text.lower() if text.isidentifier() else anchor(text, info)


FunctionName = Annotated[str, AfterValidator(_ready_name_or_reference)]


class PartConfig(Settings):
    """A [part](rocket-league.md#parts) with arguments. Bare text is its function."""

    function: FunctionName = Field(description="A ready part's name, your array function, or an RLGym part.")
    kwargs: Kwargs = Field({}, description="Keyword arguments for it.")

    @classmethod
    def bare_key(cls, value: Any) -> str:
        return "function"


def _read_part(value: Any, info: ValidationInfo) -> "str | PartConfig":
    if isinstance(value, str):
        return _ready_name_or_reference(value, info)
    if not isinstance(value, dict | PartConfig):
        raise ValueError('should be a name, "file.py:name", or a table with function and kwargs')
    return PartConfig.model_validate(value, context=info.context)


def _write_part(part: Any) -> Any:
    return part.model_dump(mode="json") if isinstance(part, PartConfig) else part


NamedPart = Annotated[str | PartConfig, PlainValidator(_read_part), PlainSerializer(_write_part)]


def spec_of(part: str | PartConfig) -> PartSpec:
    return PartSpec(part, {}) if isinstance(part, str) else PartSpec(part.function, part.kwargs)


def key_of_a_path(value: Any) -> str | None:
    """The key of an entry under which this value belongs, if it names a file or a function."""
    if isinstance(value, str) and value.lower().endswith(".npy"):
        return "file"
    return "function" if isinstance(value, str) and ":" in value else None


class EntryConfig(Settings):
    """One of several parts in a table, each under a name of its own."""

    function: FunctionName | None = Field(None, description="A ready part, your own, or RLGym's. By default, its name.")
    kwargs: Kwargs = Field({}, description="Keyword arguments for it.")

    @classmethod
    def bare_key(cls, value: Any) -> str | None:
        if "weight" not in cls.model_fields:
            return "function"
        return None if key_of_a_path(value) else "weight"

    @model_validator(mode="before")
    @classmethod
    def _has_its_arguments_in_kwargs(cls, table: Any) -> Any:
        for key in table.keys() - cls.model_fields.keys() if isinstance(table, dict) else ():
            if not get_close_matches(key, cls.model_fields):  # else it is a misspelling, which has its own message
                raise ValueError(f"has no key {key!r}; for an argument of its function, write kwargs.{key}")
        return table

    def spec(self, name: str) -> PartSpec:
        return PartSpec(self.function or name, self.kwargs)


class RewardConfig(EntryConfig):
    """One term of the reward. A bare number or schedule is its weight."""

    weight: AnySchedule = Field(1.0, description="What the term is multiplied by.")
    zero_sum: bool = Field(False, description="Subtract the other team's mean.")
    opponent_scale: float | None = Field(None, description="Subtract this much of it. It overrules `zero_sum`.")
    team_spirit: FractionSchedule = Field(0.0, description="The part that is replaced by the team's mean.")
    potential: bool = Field(False, description="Pay the change of the function, in place of its value.")
    potential_gamma: float = Field(
        1.0, ge=0, le=1, description="That change is this times the new value, less the old."
    )
    per_second: bool = Field(False, description="Multiply by the action's length in seconds.")

    @property
    def opponents_share(self) -> float:
        return float(self.zero_sum) if self.opponent_scale is None else self.opponent_scale


class StartConfig(EntryConfig):
    """One way to begin an episode. A bare number or schedule is its weight."""

    weight: RateSchedule = Field(1.0, description="How often it is drawn, relative to the others.")
    file: Location | None = Field(None, description="Passed on as `file`, with its full path. `replay` needs it.")

    def spec(self, name: str) -> PartSpec:
        return PartSpec(self.function or name, self.kwargs | ({"file": self.file} if self.file else {}))


class EndingConfig(EntryConfig):
    """One more way for an episode to end. Bare text is its function, and `true` is a ready one."""

    truncates: bool = Field(False, description="It only cuts the episode off, so the critic still values what is left.")

    @property
    def kind(self) -> kinds.Kind:
        return kinds.TRUNCATION if self.truncates else kinds.TERMINATION


class StatisticConfig(EntryConfig):
    """A number to log for each episode, as `game/NAME`. Bare text is its function, and `true` is a ready one."""

    reduce: Annotated[Literal["sum", "mean", "max", "last"], AnyCase] = Field(
        "sum", description="How an episode's values become one."
    )
    by_team: bool = Field(False, description="Also log `game/NAME/blue` and `game/NAME/orange`.")


def check_if_ready(kind: kinds.Kind, spec: PartSpec) -> None:
    """A ready part's name and arguments are checked as the config is read. The user's own, as the game starts."""
    if not spec.is_ready:
        return
    if spec.function not in kind.ready:
        choices = f"{suggestion(spec.function, kind.ready)} " if kind.ready else ""
        raise ValueError(f'has no ready {kind.noun} {spec.function!r}. {choices}Or name your own, as "file.py:name"')
    label = f"the {kind.noun} {spec.function}"
    parameters = dict(list(inspect.signature(kind.ready[spec.function]).parameters.items())[len(kind.arguments) :])
    for key, value in spec.kwargs.items():
        if key not in parameters:
            fix = suggestion(key, parameters).removesuffix(".") if parameters else "It takes none"
            raise ValueError(f"gives {label} the argument {key!r}, which it lacks. {fix}")
        try:
            TypeAdapter(parameters[key].annotation).validate_python(value, strict=True)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Input ")
            raise ValueError(f"gives {label} {key} = {value!r}, which {problem}") from None
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in spec.kwargs:
            raise ValueError(f"gives {label} no {key}; add {'its key file' if key == 'file' else 'it to its kwargs'}")
