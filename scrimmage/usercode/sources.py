"""A snapshot of the user's Python files: their text, and which of them an import means."""

import ast
import site
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

Files = dict[Path, bytes]  # contents, by full path


class Sources:
    """Reads each file once, so a later edit changes nothing. The `given` files need not exist on the disk.

    A *root* is a folder that imports are relative to. Each file that a config names has one.
    """

    def __init__(self, given: Mapping[Path, bytes] | None = None, roots: Iterable[Path] = ()) -> None:
        self.files: Files = dict(given or {})
        self.roots = list(roots)

    def __reduce__(self) -> tuple[Any, ...]:
        """Paths travel as strings, since Linux cannot unpickle a path from Windows."""
        files = {path.as_posix(): text for path, text in self.files.items()}
        return _from_strings, (files, [root.as_posix() for root in self.roots])

    def read(self, path: Path) -> bytes | None:
        """The file's text, or None if there is no such file."""
        if path not in self.files and path.is_file():
            self.files[path] = path.read_bytes()
        return self.files.get(path)

    def is_stale(self) -> bool:
        """Whether any file is different on the disk by now."""
        return any(text_on_disk(path) != text for path, text in self.files.items())

    def module_file(self, place: Path) -> Path | None:
        """For folder/name: the package's __init__.py, or else name.py, if there is one."""
        files = (place / "__init__.py", place.with_name(f"{place.name}.py"))
        return next((file for file in files if self.read(file) is not None), None)

    def has_folder(self, place: Path) -> bool:
        """Whether this is a folder that holds Python files, at any depth."""
        if any(place in file.parents for file in self.files):
            return True
        return place.is_dir() and next(place.rglob("*.py"), None) is not None

    def import_root(self, path: Path) -> Path:
        """A file's root: its own folder, or the one above its outermost package."""
        root = path.parent
        # A name with a dot, such as bot-v1.1, cannot be a package's.
        while root.name and "." not in root.name and self.read(root / "__init__.py") is not None:
            root = root.parent
        if root not in self.roots:
            self.roots.append(root)
        return root

    def root_with(self, top_name: str, root: Path) -> Path | None:
        """The root in which a file under `root` finds `import top_name`. None if that is not the user's code.

        Its own root comes first. Next is the nearest other root, as when nets/net.py imports the helpers.py beside
        game.py. Last is a folder of that name above the file, as when utils/env/build.py imports `utils.names`.
        """
        if not top_name or is_installed(top_name):
            return None
        if self.module_file(root / top_name):
            return root
        nearest_first = sorted(self.roots, key=lambda other: -len(set(root.parents) & {other, *other.parents}))
        above = [folder.parent for folder in (root, *root.parents) if folder.name == top_name]
        for other in (root, *nearest_first, *above):
            if self.module_file(other / top_name) or self.has_folder(other / top_name):
                rival = self.found_elsewhere(top_name, other)
                # Its own folder gives way only to a real module, which may be installed from a clone in that folder.
                return other if rival is None or (other == root and not rival.has_location) else None
        return None

    def found_elsewhere(self, top_name: str, root: Path) -> ModuleSpec | None:
        """What Python would find under this name, outside `root` and the other roots."""
        roots = {root, *self.roots}
        specs = [PathFinder.find_spec(top_name, [entry for entry in sys.path if Path(entry).resolve() not in roots])]
        of_editable_installs = sys.meta_path[sys.meta_path.index(PathFinder) + 1 :]
        specs += [finder.find_spec(top_name, None) for finder in of_editable_installs]
        found = [spec for spec in specs if spec and roots.isdisjoint(roots_of(spec))]
        return max(found, key=lambda spec: spec.has_location, default=None)

    def needed_by(self, path: Path, root: Path) -> dict[Path, Path]:
        """The file, and the user's files that it imports however indirectly, each with its root."""
        package = ".".join(path.relative_to(root).parts[:-1])
        waiting = [(file, root) for file in (path, *_files_along(root, package))]
        needed: dict[Path, Path] = {}
        while waiting:
            file, root = waiting.pop()
            if file not in needed and file.is_relative_to(root) and self.read(file) is not None:
                needed[file] = root
                waiting += self._imports_of(file, root)
        return needed

    def _imports_of(self, path: Path, root: Path) -> Iterator[tuple[Path, Path]]:
        """The files that a module's imports could mean, each with its root."""
        for level, name in imported_names(self.files[path]):
            if level == 0 and (their_root := self.root_with(name.partition(".")[0], root)):
                yield from ((file, their_root) for file in _files_along(their_root, name))
            elif 0 < level <= len(path.parents):
                yield from ((file, root) for file in _files_along(path.parents[level - 1], name))


def text_on_disk(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def roots_of(spec: ModuleSpec | None) -> set[Path]:
    """The folder that a top-level module lies in. A package with no __init__.py may lie in several."""
    if spec is None:
        return set()
    places = spec.submodule_search_locations or ([spec.origin] if spec.origin and spec.has_location else [])
    return {Path(place).parent.resolve() for place in places}


def roots_of_imported(top_name: str) -> set[Path]:
    """Where the module of this name in `sys.modules` lies. Empty if there is none, or it is installed."""
    return set() if is_installed(top_name) else roots_of(getattr(sys.modules.get(top_name), "__spec__", None))


@cache
def is_installed(name: str) -> bool:
    """Whether a top-level name belongs to Python, Scrimmage or an installed package. No project can take it over."""
    if name in sys.stdlib_module_names or name in ("scrimmage", "__main__"):
        return True
    site_packages = [Path(folder).resolve() for folder in (*site.getsitepackages(), site.getusersitepackages())]
    return any(root.is_relative_to(folder) for root in roots_of(PathFinder.find_spec(name)) for folder in site_packages)


@lru_cache(maxsize=1024)
def imported_names(text: bytes) -> tuple[tuple[int, str], ...]:
    """Each import's count of leading dots, and its dotted name. Imports inside functions are included."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return ()  # importing the file will say what is wrong
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [(node.level, ".".join(filter(None, (node.module, alias.name)))) for alias in node.names]
    return tuple(names)


def _files_along(folder: Path, dotted_name: str) -> Iterator[Path]:
    """The files that importing this name could run: for each of its parts, a module and a package."""
    for part in filter(None, dotted_name.split(".")):
        yield folder / f"{part}.py"
        folder /= part
        yield folder / "__init__.py"


def _from_strings(files: dict[str, bytes], roots: list[str]) -> Sources:
    """Unpickle. A path may lead through a link on this machine, so each file is also kept under its resolved path."""
    resolved = {Path(path).resolve(): text for path, text in files.items()}
    as_given = {Path(path).absolute(): text for path, text in files.items()}
    return Sources(resolved | as_given, [Path(root).resolve() for root in roots])
