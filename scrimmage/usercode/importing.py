"""Imports the user's modules from a snapshot of their text.

A module keeps one name in `sys.modules` for as long as it lives. In a job, that is its own name, if the name is free.
Otherwise it gets a number, as in `helpers__2`, and the files that import it are compiled with that name.
So two projects, or two versions of one project, can each have a helpers.py.
"""

import linecache
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from io import StringIO
from itertools import count
from pathlib import Path
from types import CodeType, ModuleType
from typing import ClassVar

from scrimmage.core.errors import UserError
from scrimmage.usercode.renaming import WRAPPER, Rename, compile_renamed, renaming
from scrimmage.usercode.script_modules import is_shared
from scrimmage.usercode.search_path import SearchPath, forget
from scrimmage.usercode.sources import Sources, is_installed

_owners: dict[str, tuple["Code", Path]] = {}  # for each top-level name that is given out: the code and the place


class Code:
    """One version of the user's files, and the modules that have been loaded from it.

    A *place* is a top-level module's path with no ending: root/name.
    With `shares`, a module that the user's own script has imported is used, and not loaded again.
    """

    of_the_job: ClassVar["Code | None"] = None

    def __init__(self, sources: Sources, *, shares: bool = True) -> None:
        self.sources = sources
        self._search_path = SearchPath()
        self._shares = shares
        self._names: dict[Path, str] = {}  # by place
        self._loaded: dict[str, tuple[Path, Path]] = {}  # each module's file and root, by its name

    def import_file(self, path: Path) -> ModuleType:
        """The module in a file."""
        root = self.sources.import_root(path)
        needed = self.sources.needed_by(path, root)  # read them now, since some may be imported only hours later
        self._search_path.add(needed.values())
        top_name, *rest = path.relative_to(root).with_suffix("").parts
        if not rest and self.sources.module_file(root / top_name) != path:
            raise UserError(f"Python imports the package {root / top_name} in place of {path.name}. Rename one.")
        return import_module(".".join([self._name_at(root / top_name), *rest]).removesuffix(".__init__"))

    def renamed(self, root: Path, dotted_name: str) -> str:
        """What a file under `root` must import, to get the module that it calls `dotted_name`."""
        top_name, dot, rest = dotted_name.partition(".")
        their_root = self.sources.root_with(top_name, root)
        return self._name_at(their_root / top_name) + dot + rest if their_root else dotted_name

    def find_spec(self, name: str, place: Path, package_path: Sequence[str] | None) -> ModuleSpec | None:
        """The spec of the module at `place`, or of one of its submodules. None leaves the search to Python."""
        root = place.parent
        if package_path is None:
            before = [folder for folder in self._search_path.put_before(root) if folder not in self.sources.roots]
            places = [folder / place.name for folder in (*before, root)]
        else:
            places = [Path(folder, name.rpartition(".")[2]) for folder in package_path]
        empty_packages = (each / "__init__.py" for each in places if self.sources.has_folder(each))
        file = next(filter(None, map(self.sources.module_file, places)), None) or next(empty_packages, None)
        if file is None:
            return None
        self._loaded[name] = (file, root)
        loader = _Loader(name, file, self.sources.files.get(file, b""), partial(self.renamed, root))
        return spec_from_file_location(name, file, loader=loader)

    def loaded_under(self, root: Path) -> list[Path]:
        """The files that have been imported so far, by statements or by calls."""
        files = [file for file, its_root in self._loaded.values() if its_root == root]
        return [file for file in files if file in self.sources.files and file.is_relative_to(root)]

    def end_job(self) -> None:
        """Take this code out of Python's import system, so that the next job finds the names free."""
        Code.of_the_job = None
        forget(self._loaded)
        for name in self._names.values():
            _owners.pop(name, None)
        self.leave_sys_path()

    def leave_sys_path(self) -> None:
        self._search_path.restore(keep=_owners)

    def _name_at(self, place: Path) -> str:
        """The module's name in `sys.modules`, which the first call chooses."""
        if place not in self._names:
            numbered = (f"{place.name.replace('.', '_')}__{number}" for number in count(2))
            name = place.name if self._keeps_its_name(place) else next(n for n in numbered if n not in _owners)
            self._names[place] = name
            if name != place.name or self is Code.of_the_job:
                _owners[name] = (self, place)
        return self._names[place]

    def _keeps_its_name(self, place: Path) -> bool:
        """Whether a module gets its own name. Outside a job only a shared one does, as later jobs need the name."""
        name = place.name
        if "." in name or is_installed(name) or name in _owners:
            return False
        if name in sys.modules:
            return self._shares and is_shared(place, self.sources)
        return self is Code.of_the_job and self.sources.found_elsewhere(name, place.parent) is None


class _Loader(SourceFileLoader):
    """Python's own loader, so `__file__`, tracebacks and data files lead to the real folder. Only the text is given."""

    def __init__(self, name: str, path: Path, text: bytes, rename: Rename) -> None:
        super().__init__(name, str(path))
        self._text = text
        self._rename = rename

    def get_code(self, fullname: str) -> CodeType:
        return compile_renamed(self._text, self.path, self._rename)

    def exec_module(self, module: ModuleType) -> None:
        setattr(module, WRAPPER, partial(renaming, self._rename))
        # A decorator that reads its function's source, as torch.jit.script does, must get this text too.
        code = self.get_code(self.name)
        lines = StringIO(decode_source(self._text)).readlines()
        linecache.cache[self.path] = (len(self._text), None, lines, self.path)
        try:
            exec(code, vars(module))
        finally:
            linecache.cache.pop(self.path, None)


class _Finder(MetaPathFinder):
    """Passes each name that a `Code` has given out to that `Code`."""

    def find_spec(self, fullname: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        top_name = fullname.partition(".")[0]
        job = Code.of_the_job
        if path is None and job and job.sources.roots:
            job.renamed(job.sources.roots[0], top_name)  # a library may ask before any statement has, as pickle does
        if top_name not in _owners:
            return None
        code, place = _owners[top_name]
        return code.find_spec(fullname, place, path)


sys.meta_path.insert(0, _Finder())
