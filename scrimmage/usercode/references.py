"""From a reference, "path/to/file.py:name" or "package.module:name", to the user's object and to its text."""

import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from scrimmage.core.errors import UserError, user_traceback
from scrimmage.core.settings import Mark
from scrimmage.core.state import State
from scrimmage.usercode.code import live_code, using_code
from scrimmage.usercode.renaming import imports_by_call
from scrimmage.usercode.sources import Files


def anchor(reference: str, info: ValidationInfo) -> str:
    """Check a reference, and give a file its full path so that it is valid from any working directory."""
    location, _, name = reference.rpartition(":")
    if not location or not name.isidentifier():
        raise ValueError('should name a function or class, as "file.py:name" or "package.module:name"')
    return _with_full_path(reference, info)


def _with_full_path(reference: str, info: ValidationInfo) -> str:
    location, _, name = reference.rpartition(":")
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


def _anchor_gymnasium_id(text: str, info: ValidationInfo) -> str:
    """In "module:Id", the module registers the env."""
    return _with_full_path(text, info) if text.rpartition(":")[0] else text


Reference = Annotated[str, AfterValidator(anchor)]
Location = Annotated[str, AfterValidator(_anchor_path), Mark.FILE]
GymnasiumId = Annotated[str, AfterValidator(_anchor_gymnasium_id)]


def file_of(reference: str) -> Path | None:
    """The file in "file.py:name", or in Gymnasium's "file.py:Id-v0". None for any other text."""
    location, _, name = reference.rpartition(":")
    return Path(location) if location.endswith(".py") and re.fullmatch(r"[\w./-]+", name) else None


def resolve(reference: str, key: str) -> Callable[..., Any]:
    """Import the function or class that `reference` names. `key` is the config key that errors point to."""
    target: Callable[..., Any] = find(reference, key, callable)
    return target


def find(reference: str, key: str, will_do: Callable[[Any], bool] = lambda target: target is not None) -> Any:
    """Import the object that `reference` names, and refuse it unless it `will_do`."""
    location, _, name = reference.rpartition(":")
    module = module_of(reference, key)
    target = getattr(module, name, None)
    if not will_do(target):
        defined = ", ".join(_names_defined_in(module)) or "none"
        raise UserError(f"{key}: {location} has no function or class {name!r}. It has: {defined}.")
    return target


def module_of(reference: str, key: str) -> ModuleType:
    """Import the file or the module, and turn any failure into a message for the user."""
    location, _, name = reference.rpartition(":")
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


def files_needed(references: Iterable[str]) -> Files:
    """The user's files that these references need, as the live code has them."""
    code = live_code()
    named = [path for path in map(file_of, references) if path is not None]
    roots = [code.sources.import_root(path) for path in named]  # all first, since each may import from another's
    files: list[Path] = []
    for path, root in zip(named, roots, strict=True):
        files += sorted([*code.sources.needed_by(path, root), *code.loaded_under(root)])
    return {file: code.sources.files[file] for file in files}


def text_of(reference: str | None) -> State | None:
    """What a saved network or view keeps: the file and those that it imports, by their paths from their roots.

    None unless the reference names a file.
    """
    entry = file_of(reference or "")
    if entry is None:
        return None
    entry = entry.resolve()
    code = live_code()
    texts = code.sources.files
    root = code.sources.import_root(entry)
    needed = code.sources.needed_by(entry, root)
    if any(imports_by_call(texts[file]) for file in needed):
        needed = dict.fromkeys(code.loaded_under(root), root) | needed  # its statements do not tell all
    files: dict[str, Path] = {}
    for file, its_root in needed.items():
        other = files.setdefault(file.relative_to(its_root).as_posix(), file)
        if texts[other] != texts[file]:
            raise UserError(f"{entry} needs both {other} and {file}, and a checkpoint can keep only one. Rename one.")
    decoded = {name: texts[file].decode(errors="surrogateescape") for name, file in sorted(files.items())}
    return {"entry": entry.relative_to(root).as_posix(), "files": decoded}


def using_text(reference: str | None, text: State | None) -> AbstractContextManager[None]:
    """Inside this block, the reference is loaded from what `text_of` gave."""
    entry = file_of(reference or "")
    if entry is None or text is None:
        return nullcontext()
    root = entry.resolve().parents[text["entry"].count("/")]
    return using_code({root / name: each.encode(errors="surrogateescape") for name, each in text["files"].items()})
