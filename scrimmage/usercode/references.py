"""Finds the user's code from a reference: "path/to/file.py:name" or "package.module:name"."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from scrimmage.core.errors import UserError, user_traceback
from scrimmage.core.settings import Mark
from scrimmage.usercode.code import live_code

# Filled in on a remote worker: for each reference to a user's file, the reference to its copy there.
STAND_INS: dict[str, str] = {}


def anchor(reference: str, info: ValidationInfo) -> str:
    """Check a reference, and give a file its full path so that it is valid from any working directory."""
    if reference in STAND_INS:
        return reference
    location, _, name = reference.rpartition(":")
    if not location or not name.isidentifier():
        raise ValueError('should name a function or class, as "file.py:name" or "package.module:name"')
    if location.endswith(".py"):
        return f"{locate(location, info).as_posix()}:{name}"
    # "package.module" may be a file beside the config, which could not be imported from elsewhere.
    for ending in (".py", "/__init__.py"):
        path = locate(location.replace(".", "/") + ending, info)
        if path.is_file() and location.partition(".")[0] != "scrimmage":
            return f"{path.as_posix()}:{name}"
    return reference


def locate(text: str, info: ValidationInfo) -> Path:
    """The full path for a path in a config.

    It is relative to the config's folder (the validation context), or failing that to the working directory.
    """
    has_control_character = any(character < " " for character in text)
    if has_control_character:
        raise ValueError(
            "should have / or \\\\ between folders: in double quotes, a \\ and the letter after it are an escape"
        )
    path = Path(text.replace("\\", "/")).expanduser()
    folders = [Path.cwd()]
    if isinstance(info.context, Path):
        folders.insert(0, info.context)
    for folder in folders:
        if (folder / path).exists():
            return (folder / path).resolve()
    return (folders[0] / path).resolve()


def _anchor_path(text: str, info: ValidationInfo) -> str:
    return locate(text, info).as_posix()


Reference = Annotated[str, AfterValidator(anchor)]
Location = Annotated[str, AfterValidator(_anchor_path), Mark.FILE]


def file_of(reference: str) -> Path | None:
    """The file in "file.py:name". None for any other text."""
    location, _, name = reference.rpartition(":")
    return Path(location) if location.endswith(".py") and name.isidentifier() else None


def resolve(reference: str, key: str) -> Callable[..., Any]:
    """Import the function or class that `reference` names. `key` is the config key that errors point to."""
    target: Callable[..., Any] = find(reference, key, callable)
    return target


def find(reference: str, key: str, will_do: Callable[[Any], bool] = lambda target: target is not None) -> Any:
    """The same for any object."""
    location, _, name = STAND_INS.get(reference, reference).rpartition(":")
    module = _import(location, name, key)
    target = getattr(module, name, None)
    if not will_do(target):
        defined = ", ".join(_names_defined_in(module)) or "none"
        raise UserError(f"{key}: {location} has no function or class {name!r}. It has: {defined}.")
    return target


def pack(reference: str) -> tuple[str, dict[str, bytes]]:
    """Gather what a "file.py:name" reference needs, so that it can run somewhere else.

    Returns the reference and the files' contents, both with paths relative to the folder that it imports from.
    """
    find(reference, "The file")  # so that what it imports by other means than a statement is loaded too
    location, _, name = reference.rpartition(":")
    code = live_code()
    root = code.sources.import_root(Path(location))
    files = {name: code.sources.files[file] for name, file in code.files_of(Path(location)).items()}
    return f"{Path(location).relative_to(root).as_posix()}:{name}", files


def _import(location: str, name: str, key: str) -> ModuleType:
    """Import a file or a module, and turn any failure into a message for the user."""
    code = live_code()
    is_file = location.endswith(".py")
    path = Path(location).resolve()
    if is_file and code.sources.read(path) is None:
        raise UserError(f"{key}: there is no file {location}. Correct the path, which is relative to the config file.")
    try:
        return code.import_file(path) if is_file else import_module(location)
    except UserError:
        raise
    except Exception as error:
        # The module itself may be missing, or only something that it imports.
        is_missing = isinstance(error, ModuleNotFoundError) and f"{location}.".startswith(f"{error.name}.")
        if is_missing and location.startswith("scrimmage."):
            raise UserError(
                f"{key}: there is no module {location}. If it has moved, CHANGELOG.md says where."
            ) from None
        if is_missing:
            raise UserError(f'{key}: there is no module {location}. Install it, or write "file.py:{name}".') from None
        raise UserError(f"{key}: {location} cannot be imported. Fix this error:\n{user_traceback(error)}") from None


def _names_defined_in(module: ModuleType) -> list[str]:
    return [name for name, item in vars(module).items() if getattr(item, "__module__", "") == module.__name__]
