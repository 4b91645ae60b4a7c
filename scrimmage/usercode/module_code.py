"""A saved network keeps the text of the user's module, so that it can be built again from the checkpoint alone."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from scrimmage.core.state import State
from scrimmage.usercode.code import live_code, using_code
from scrimmage.usercode.references import STAND_INS, file_of


def text_of(module: str | None) -> State | None:
    """The module's file and those that it imports, by their paths in its project. None unless it is in a file."""
    entry = _file(module)
    if entry is None:
        return None
    code = live_code()
    texts = code.sources.files
    needed = code.sources.needed_by(entry)
    if any(call in texts[file] for file in needed.values() for call in (b"import_module", b"__import__")):
        needed = code.files_of(entry)  # its statements do not tell all, so keep all that has been loaded
    files = {name: texts[file].decode(errors="surrogateescape") for name, file in needed.items()}
    return {"entry": entry.relative_to(code.sources.import_root(entry)).as_posix(), "files": files}


def using_text(module: str | None, code: State | None) -> AbstractContextManager[None]:
    """Inside this block, `module` is loaded from what `text_of` gave."""
    entry = _file(module)
    if entry is None or code is None:
        return nullcontext()
    root = entry.parents[code["entry"].count("/")]
    return using_code({root / name: text.encode(errors="surrogateescape") for name, text in code["files"].items()})


def _file(module: str | None) -> Path | None:
    return None if module is None else file_of(STAND_INS.get(module, module))
