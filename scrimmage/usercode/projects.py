"""Imports each project's modules apart from any other's, so that two projects may each have a helpers.py.

Python has one `sys.modules`, and all projects have their modules in it. Where two use the same name, they take turns:
each import statement in a project's code first puts that project's modules in place.
"""

import builtins
import sys
import threading
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from scrimmage.usercode.sources import Sources, is_installed

_SWITCHING = threading.RLock()
# By id: the spec of each module that the user's script has imported, and its file's text. A reload makes a new spec.
_first_met: dict[int, tuple[ModuleSpec, bytes | None]] = {}


class _Loader(SourceFileLoader):
    """Python's own loader, so that a package finds its data files. But the project runs the module."""

    def __init__(self, name: str, path: Path, run: Callable[[ModuleType], None]) -> None:
        super().__init__(name, str(path))
        self._run = run

    def exec_module(self, module: ModuleType) -> None:
        self._run(module)


class Project(MetaPathFinder):
    """The modules under the folder `root`, loaded from the text in `sources`.

    `project_at(root)` gives another project of the same code, from which this one may import what it lacks.
    With `adopts`, a module that the user's own script has imported from this folder is shared, and not loaded again.
    """

    def __init__(self, root: Path, sources: Sources, project_at: Callable[[Path], "Project"], *, adopts: bool) -> None:
        self.loaded_files: list[Path] = []
        self._root = root
        self._sources = sources
        self._project_at = project_at
        self._adopts = adopts
        self._modules: dict[str, ModuleType] = {}
        self._displaced: dict[str, ModuleType] = {}  # the program's own, whose names this project uses too
        self._owned_names: dict[str, bool] = {}
        self._private_names: dict[str, Path] = {}
        self._first_search_path = Counter(sys.path)
        self._has_added_root = False
        self._imports_under_way = 0

    def import_file(self, path: Path) -> ModuleType:
        """The module in one of the project's files."""
        parts = path.relative_to(self._root).with_suffix("").parts
        name = ".".join(parts).removesuffix(".__init__")
        if path.parent == self._root and not self._can_have_own_name(path):
            name = f"{path.stem.replace('.', '_')}_{zlib.crc32(bytes(path)):08x}"
            self._private_names[name] = path
        with self._importing(name.partition(".")[0]):
            return import_module(name)

    @staticmethod
    def leave_all() -> None:
        """Take every project out of the import system. Its modules come back when its code next imports."""
        with _SWITCHING:
            for project in _joined_projects():
                project._leave()

    # What Python's import system calls.

    def find_spec(self, fullname: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        top_name = fullname.partition(".")[0]
        if fullname in self._private_names:
            return self._spec_of_file(fullname, self._private_names[fullname])
        if not self._owns(top_name):
            return None
        if fullname != top_name:
            is_mine = sys.modules.get(top_name) is self._modules.get(top_name)
        else:
            is_mine = self is sys.meta_path[0] or not self._sources.is_found_elsewhere(top_name)
        return self._spec_of(fullname) if is_mine else None

    def _run(self, module: ModuleType) -> None:
        name = module.__name__
        file = getattr(module, "__file__", None)
        self._modules[name] = module
        if file is None:  # a folder with no __init__.py
            return
        self.loaded_files.append(Path(file))
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        try:
            exec(compile(self._sources.files[Path(file)], file, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del self._modules[name]
            raise

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """Stands in for `__import__` in the project's modules."""
        top_name = (globals["__package__"] if level else name).partition(".")[0]
        if level == 0 and is_installed(top_name):
            return builtins.__import__(name, globals, locals, fromlist, level)
        is_own = level > 0 or top_name in self._modules
        owner = self if is_own else self._project_at(self._sources.root_with(top_name, self._root))
        with owner._importing(top_name):
            return builtins.__import__(name, globals, locals, fromlist, level)

    # Which names are the project's.

    def _owns(self, top_name: str) -> bool:
        if top_name not in self._owned_names:
            spec = None if is_installed(top_name) else self._spec_of(top_name)
            # A plain folder gives way to a module of its name. It may be the clone that one was installed from.
            is_here = spec is not None and (spec.has_location or not _is_a_module_elsewhere(top_name))
            self._owned_names[top_name] = is_here and not self._is_overruled(top_name) and not self._can_adopt(top_name)
        return self._owned_names[top_name]

    def _can_have_own_name(self, path: Path) -> bool:
        """It cannot if it is called random.py, say, or if the user's script holds what may be an older version."""
        if not path.stem.isidentifier() or not self._owns(path.stem):
            return False
        spec = self._spec_of(path.stem)
        return spec is not None and spec.origin == str(path)

    def _is_overruled(self, top_name: str) -> bool:
        """Whether the project's code has put another module of this name in sys.modules, or ahead in sys.path."""
        if top_name in sys.modules and getattr(sys.modules[top_name], "__spec__", None) is None:
            return True
        added = Counter(sys.path) - self._first_search_path
        other_roots = {project._root for project in _joined_projects()}
        ahead = []
        for entry in sys.path:
            folder = Path(entry).resolve()
            if folder == self._root:
                break
            # A worker inherits sys.path, so a subfolder counts even if it was there before.
            if (entry in added or folder.is_relative_to(self._root)) and folder not in other_roots:
                ahead.append(entry)
        return PathFinder.find_spec(top_name, ahead) is not None

    def _can_adopt(self, top_name: str) -> bool:
        spec = getattr(sys.modules.get(top_name), "__spec__", None)
        if not self._adopts or spec is None or isinstance(spec.loader, _Loader):
            return False
        places = spec.submodule_search_locations or [spec.origin or ""]
        is_from_here = any(Path(place).resolve().parent == self._root for place in places)
        return is_from_here and self._is_unedited(top_name)

    def _is_unedited(self, top_name: str) -> bool:
        """Whether the program's modules of this name have the text that they had when a job first met them."""
        is_unedited = True
        for name in _names_under(top_name):
            spec = getattr(sys.modules[name], "__spec__", None)
            if spec is not None and spec.origin:
                text = self._sources.read(Path(spec.origin).resolve())
                _, first_text = _first_met.setdefault(id(spec), (spec, text))
                is_unedited &= text == first_text
        return is_unedited

    def _spec_of(self, dotted_name: str) -> ModuleSpec | None:
        """As Python looks: for a package, then a module, and then a plain folder."""
        place = self._root.joinpath(*dotted_name.split("."))
        for file in (place / "__init__.py", place.with_name(f"{place.name}.py")):
            if self._sources.read(file) is not None:
                return self._spec_of_file(dotted_name, file)
        if not self._sources.has_folder(place):
            return None
        spec = ModuleSpec(dotted_name, _Loader(dotted_name, place / "__init__.py", self._run), is_package=True)
        spec.submodule_search_locations = [str(place)]
        return spec

    def _spec_of_file(self, name: str, file: Path) -> ModuleSpec | None:
        return spec_from_file_location(name, file, loader=_Loader(name, file, self._run))

    # Taking turns in sys.modules.

    @contextmanager
    def _importing(self, top_name: str) -> Iterator[None]:
        """The lock is not held while a module runs, since that may wait for a thread that imports."""
        with _SWITCHING:
            interrupted = sys.meta_path[0]
            self._come_first()
            self._make_room_for(top_name)
            self._imports_under_way += 1
        try:
            yield
        finally:
            with _SWITCHING:
                self._imports_under_way -= 1
                if self._displaced and not self._imports_under_way:
                    self._give_names_back()
                if isinstance(interrupted, Project) and interrupted._imports_under_way:
                    interrupted._come_first()  # its import needs its own modules to finish

    def _come_first(self) -> None:
        if sys.meta_path[0] is self:
            return
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        sys.meta_path.insert(0, self)
        if str(self._root) not in sys.path:
            sys.path.append(str(self._root))  # for compiled modules, and for the processes that a game starts
            self._has_added_root = True
        for top_name in {name.partition(".")[0] for name in self._modules}:
            self._make_room_for(top_name)
        sys.modules.update(self._modules)

    def _make_room_for(self, top_name: str) -> None:
        """Set aside a module of this name that is not the one meant, with its submodules."""
        module = sys.modules.get(top_name)
        if module is None or module is self._modules.get(top_name):
            return
        if isinstance(getattr(module, "__loader__", None), _Loader):
            for name in _names_under(top_name):
                del sys.modules[name]  # its own project still has it
        elif self._owns(top_name):
            for name in _names_under(top_name):
                self._displaced[name] = sys.modules.pop(name)

    def _give_names_back(self) -> None:
        """The program gets its own modules back, and this project goes last until it next imports."""
        for top_name in {name.partition(".")[0] for name in self._displaced}:
            for name in _names_under(top_name):
                del sys.modules[name]
        sys.modules.update(self._displaced)
        self._displaced = {}
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def _leave(self) -> None:
        self._give_names_back()
        sys.meta_path.remove(self)
        if self._has_added_root and str(self._root) in sys.path:
            sys.path.remove(str(self._root))
        self._has_added_root = False
        for name, module in self._modules.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]


def _joined_projects() -> list[Project]:
    return [finder for finder in sys.meta_path if isinstance(finder, Project)]


def _names_under(top_name: str) -> list[str]:
    return [name for name in list(sys.modules) if name.partition(".")[0] == top_name]


def _is_a_module_elsewhere(top_name: str) -> bool:
    specs = [finder.find_spec(top_name, None) for finder in sys.meta_path if not isinstance(finder, Project)]
    return any(spec is not None and spec.has_location for spec in specs)
