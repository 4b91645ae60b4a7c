"""Finds the user's code from a reference: "path/to/file.py:name" or "package.module:name"."""

import importlib.util
import sys
import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from scrimmage.core.errors import UserError, user_traceback

STAND_INS: dict[str, str] = {}  # on another machine: what references to the user's files are called there


def anchor(reference: str, info: ValidationInfo) -> str:
    """Make a reference to a file valid from any working directory."""
    if reference in STAND_INS:
        return reference
    location, _, name = reference.rpartition(":")
    if not location or not name.isidentifier():
        raise ValueError('should name a function or class, as "file.py:name" or "package.module:name"')
    if location.endswith(".py"):
        path = locate(location, info)
    else:
        path = locate(f"{location.replace('.', '/')}.py", info)
        if location.startswith("scrimmage.") or not path.is_file():
            return reference
    return f"{path.as_posix()}:{name}"


def locate(text: str, info: ValidationInfo) -> Path:
    """A config's path is relative to its file (the validation context), or failing that to the working directory."""
    if any(character < " " for character in text):
        raise ValueError(
            "should have / or \\\\ between folders: in double quotes, a \\ and the letter after it are an escape"
        )
    folders = [info.context, Path.cwd()] if isinstance(info.context, Path) else [Path.cwd()]
    candidates = [folder / Path(text.replace("\\", "/")).expanduser() for folder in folders]
    return next((path for path in candidates if path.exists()), candidates[0]).resolve()


def _anchor_path(text: str, info: ValidationInfo) -> str:
    return locate(text, info).as_posix()


Reference = Annotated[str, AfterValidator(anchor)]
Location = Annotated[str, AfterValidator(_anchor_path)]


def resolve(reference: str, key: str) -> Callable[..., Any]:
    """Import what `reference` names. `key` is the config key that errors point to."""
    location, _, name = STAND_INS.get(reference, reference).rpartition(":")
    if location.endswith(".py") and not Path(location).is_file():
        raise UserError(f"{key}: there is no file {location}. Correct the path, which is relative to the config file.")
    try:
        module = _import_file(Path(location)) if location.endswith(".py") else import_module(location)
    except UserError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{location}.".startswith(f"{error.name}."):
            raise UserError(f'{key}: there is no module {location}. Install it, or write "file.py:{name}".') from None
        raise UserError(f"{key}: {location} cannot be imported. Fix this error:\n{user_traceback(error)}") from None
    target: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(target):
        own = [label for label, item in vars(module).items() if getattr(item, "__module__", "") == module.__name__]
        raise UserError(f"{key}: {location} has no function or class {name!r}. It has: {', '.join(own) or 'none'}.")
    return target


def import_root(path: Path) -> Path:
    """The folder that a file's imports are relative to."""
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return root


def _import_file(path: Path) -> ModuleType:
    root = import_root(path)
    if str(root) not in sys.path:
        sys.path.append(str(root))  # the file may import its neighbours
    if root != path.parent:
        return import_module(".".join(path.relative_to(root).with_suffix("").parts))
    # Two runs in one process may each have a file of this name, or edit it in between.
    source = path.read_bytes()
    name = f"{path.stem}_{zlib.crc32(bytes(path) + source):08x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            exec(compile(source, path, "exec"), vars(sys.modules[name]))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
