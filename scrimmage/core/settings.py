"""The base class and the value types of every config table."""

import json
import re
import reprlib
from decimal import Decimal
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from scrimmage.core.errors import suggestion
from scrimmage.core.peer_keys import HINTS

_COUNT = re.compile(r"(-?\d[\d_]*(?:\.\d+)?(?:e\+?\d{1,2})?)\s*([kmb]?)", re.IGNORECASE)
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, ser_json_inf_nan="constants", defer_build=True
    )

    @classmethod
    def alternatives(cls) -> list[type["Settings"]]:
        """The tables that may stand where a config has this one."""
        return [cls]


class ExplainedError(ValueError):
    """Its message already names the key and the fix."""


def parse_count(value: Any) -> int:
    """Read 50000, 5e4, "50k" or "1.5B"."""
    if match := _COUNT.fullmatch(str(value).strip()):
        number = Decimal(match[1].replace("_", "")) * _UNITS[match[2].lower()]
        if number == int(number):
            return int(number)
    raise ValueError('should be a whole number, such as 50000, "50k" or "1.5B"')


def _check_plain(values: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(values)
    except TypeError as error:
        raise ValueError(
            f"should hold only numbers, text, lists and tables, so that it can be saved ({error})"
        ) from None
    return values


Kwargs = Annotated[dict[str, Any], AfterValidator(_check_plain)]
Count = Annotated[int, BeforeValidator(parse_count)]
AnyCase = BeforeValidator(lambda choice: choice.lower() if isinstance(choice, str) else choice)


def explain(
    error: ValidationError, model: type[BaseModel], prefix: str = "", root: type[BaseModel] | None = None
) -> str:
    """A line for each wrong key, with the fix. `model` stands under the key `prefix` in `root`."""
    lines = []
    for problem in error.errors():
        path = [str(key) for key in problem["loc"]]
        key = ".".join(filter(None, [prefix, *path]))
        message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if isinstance(problem.get("ctx", {}).get("error"), ExplainedError):
            lines.append(message)
        elif problem["type"] == "extra_forbidden":
            lines.append(f"{key} is not a config key. {_nearest_key(model, path, root or model)}")
        elif problem["type"] == "missing":
            lines.append(f"{key} is missing. Add it.")
        elif problem["type"] in ("model_type", "dict_type"):
            lines.append(f"{key} = {problem['input']!r}: should be a table, [{key}].")
        elif problem["type"] == "value_error" and isinstance(problem["input"], dict) and "should" not in message[:6]:
            lines.append(f"[{key}] {message}." if key else message)
        else:
            lines.append(f"{key} = {reprlib.repr(problem['input'])}: {message}.")
    return "\n".join(lines)


def subtables(annotation: Any) -> list[type[BaseModel]]:
    """The kinds of table that a field holds, alone or as the values of a dict or list."""
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        return list(annotation.alternatives()) if issubclass(annotation, Settings) else [annotation]
    return [table for argument in get_args(annotation) for table in subtables(argument)]


def _nearest_key(model: type[BaseModel], path: list[str], root: type[BaseModel]) -> str:
    table = model
    for key in path[:-1]:
        if key in table.model_fields:
            table = next(iter(subtables(table.model_fields[key].annotation)), table)
    for name, field in root.model_fields.items():
        if any(path[-1] in other.model_fields for other in subtables(field.annotation)):
            return f"It belongs in [{name}]."
    if path[-1].lower() in HINTS:
        return HINTS[path[-1].lower()]
    if table is not root and path[-1] in root.model_fields:
        return "It belongs at the top of the file, before any table."
    return suggestion(path[-1], table.model_fields)
