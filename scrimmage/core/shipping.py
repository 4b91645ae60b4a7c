"""Gathers the user's own Python files, so that they can run somewhere else."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from scrimmage.core.references import import_root, resolve

_PACKAGE = Path(__file__).resolve().parents[1]


def pack(reference: str) -> tuple[str, dict[str, bytes]]:
    """A reference to a file, made relative; and that file with the modules beside or below it that it imports."""
    resolve(reference, "The file")
    location, _, name = reference.rpartition(":")
    root = import_root(Path(location))
    loaded = (vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
    waiting = {Path(each).resolve() for each in loaded if isinstance(each, str) and each.endswith(".py")}
    files: dict[str, bytes] = {}
    while waiting:
        path = waiting.pop()
        if _is_the_users(path, root) and (key := path.relative_to(root).as_posix()) not in files:
            files[key] = path.read_bytes()
            waiting.update(_imports_of(path, root))
    return f"{Path(location).relative_to(root).as_posix()}:{name}", files


def _imports_of(path: Path, root: Path) -> Iterator[Path]:
    """Where they may be. This finds those inside functions that have not run yet."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
            for alias in node.names:
                place = path.parents[level - 1] if 0 < level <= len(path.parents) else root
                for part in filter(None, f"{module}.{alias.name}".split(".")):
                    place /= part
                    yield from (place.with_suffix(".py"), place / "__init__.py")


def _is_the_users(path: Path, root: Path) -> bool:
    if not path.is_relative_to(root) or "site-packages" in path.relative_to(root).parts or not path.is_file():
        return False
    homes = [_PACKAGE, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()]
    return not any(path.is_relative_to(home) and not root.is_relative_to(home) for home in homes)
