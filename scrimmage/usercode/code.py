"""Which version of the user's code runs: that on the disk as a job begins, or that which a saved network kept."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from scrimmage.usercode.projects import Project
from scrimmage.usercode.sources import Files, Sources


class Code:
    """One version of the user's files, and the modules that have been loaded from it."""

    def __init__(self, given: Mapping[Path, bytes] | None = None, *, adopts: bool = True) -> None:
        self.sources = Sources(given)
        self._adopts = adopts
        self._projects: dict[Path, Project] = {}  # by root

    def import_file(self, path: Path) -> ModuleType:
        """The module in a file."""
        self.sources.needed_by(path)  # read them now, since some may be imported only hours later
        return self._project_at(self.sources.import_root(path)).import_file(path)

    def files_of(self, path: Path) -> dict[str, Path]:
        """All that a file needs, with whatever else its project has loaded, as by `importlib.import_module`."""
        root = self.sources.import_root(path)
        loaded = {file.relative_to(root).as_posix(): file for file in self._project_at(root).loaded_files}
        return dict(sorted((loaded | self.sources.needed_by(path)).items()))

    def _project_at(self, root: Path) -> Project:
        if root not in self._projects:
            self._projects[root] = Project(root, self.sources, self._project_at, adopts=self._adopts)
        return self._projects[root]


_live = Code()
_holders = 0
_in_its_place: ContextVar[Code | None] = ContextVar("in_its_place", default=None)


def live_code() -> Code:
    """The code as it is on the disk, or inside `holding_code` as it was when that began."""
    global _live
    if kept := _in_its_place.get():
        return kept
    if not _holders and _live.sources.is_stale():
        _live = Code()
    return _live


@contextmanager
def holding_code() -> Iterator[None]:
    """Inside this block, no edit of a file that has been read takes effect."""
    global _holders
    live_code()
    _holders += 1
    try:
        yield
    finally:
        _holders -= 1
        if not _holders:
            Project.leave_all()


def hold_for_good(files: Files) -> None:
    """In a game process: run these versions of the files, which are the trainer's."""
    global _live, _holders
    _live = Code(files)
    _holders += 1


@contextmanager
def using_code(files: Files) -> Iterator[None]:
    """Inside this block, the live code has these versions of the files."""
    code = live_code()
    if any(code.sources.read(path) != text for path, text in files.items()):
        code = _kept_code(tuple(files.items()))
    token = _in_its_place.set(code)
    try:
        yield
    finally:
        _in_its_place.reset(token)


@lru_cache(maxsize=16)
def _kept_code(files: tuple[tuple[Path, bytes], ...]) -> Code:
    return Code(dict(files), adopts=False)
