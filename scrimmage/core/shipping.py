"""Gathers the user's own Python files, so that they can run somewhere else."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from scrimmage.core.references import import_root, resolve

_PACKAGE = Path(__file__).resolve().parents[1]


def pack(reference: str) -> tuple[str, dict[str, bytes]]:
    """Gather what a "file.py:name" reference needs: the file, and the modules beside or below it that it imports.

    Returns the reference and the files' contents, both with paths relative to the folder that it imports from.
    """
    resolve(reference, "The file")  # so that it, and all it imports at once, are among the loaded modules
    location, _, name = reference.rpartition(":")
    root = import_root(Path(location))
    waiting = _loaded_files()
    files: dict[str, bytes] = {}
    while waiting:
        path = waiting.pop()
        if not _is_the_users(path, root):
            continue
        relative_path = path.relative_to(root).as_posix()
        if relative_path not in files:
            files[relative_path] = path.read_bytes()
            waiting.update(_imports_of(path, root))
    return f"{Path(location).relative_to(root).as_posix()}:{name}", files


def _loaded_files() -> set[Path]:
    paths = set()
    for module in list(sys.modules.values()):
        # Not getattr(module, "__file__"), which would make a lazy module load.
        file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        if isinstance(file, str) and file.endswith(".py"):
            paths.add(Path(file).resolve())
    return paths


def _imports_of(path: Path, root: Path) -> Iterator[Path]:
    """The files that a file's imports could mean. Reading its source finds those in functions that have not run."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_along(root, alias.name)
        elif isinstance(node, ast.ImportFrom):
            is_relative = 0 < node.level <= len(path.parents)
            folder = path.parents[node.level - 1] if is_relative else root
            for alias in node.names:
                yield from _files_along(folder, f"{node.module}.{alias.name}" if node.module else alias.name)


def _files_along(folder: Path, dotted_name: str) -> Iterator[Path]:
    """Each part of a dotted name may be a module or a package."""
    place = folder
    for part in dotted_name.split("."):
        place /= part
        yield place.with_suffix(".py")
        yield place / "__init__.py"


def _is_the_users(path: Path, root: Path) -> bool:
    """Whether this is a file under `root` that belongs to neither Python, an installed package nor Scrimmage."""
    if not path.is_relative_to(root) or not path.is_file():
        return False
    if "site-packages" in path.relative_to(root).parts:
        return False
    installations = [_PACKAGE, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()]
    # The user's folder may itself be inside one of these, and its files are still the user's.
    others = [folder for folder in installations if not root.is_relative_to(folder)]
    return not any(path.is_relative_to(folder) for folder in others)
