"""Changes many files of a folder, all or none. The folder itself stays, with whatever else it holds."""

import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from scrimmage.checkpoints.durable import replace, sync_file, sync_folder
from scrimmage.rocket_league.tools.rlbot_code import Files

SCRATCH = ".export"  # in the folder, since a rename cannot cross disks


def write_all(out: Path, files: Files, to_remove: list[Path]) -> None:
    """Write `files` into `out`, and remove `to_remove`.

    Everything that needs space is written first. Then come only renames, which are undone if one fails.
    """
    changed = {out / name: data for name, data in files.items() if not _holds(out / name, data)}
    scratch = out / SCRATCH
    shutil.rmtree(scratch, ignore_errors=True)  # of an export that was killed
    with ExitStack() as undo:
        _make_folder(scratch, undo)
        undo.callback(shutil.rmtree, scratch, ignore_errors=True)
        new = {file: _staged(scratch / f"{number}.new", changed[file]) for number, file in enumerate(changed)}
        earlier = [file for file in (*to_remove, *changed) if file.exists()]
        old = {file: Path(shutil.copy2(file, scratch / f"{number}.old")) for number, file in enumerate(earlier)}

        for file in to_remove:
            replace(file, old[file])
            undo.callback(replace, old[file], file)
        for file in changed:
            _make_folder(file.parent, undo)
            replace(new[file], file)
            if file in old:
                undo.callback(replace, old[file], file)
            else:
                undo.callback(file.unlink)
        sync_folder(out)
        undo.pop_all()
    shutil.rmtree(scratch, ignore_errors=True)


def _holds(file: Path, data: bytes) -> bool:
    return file.is_file() and file.read_bytes() == data


def _staged(file: Path, data: bytes) -> Path:
    file.write_bytes(data)
    sync_file(file)
    return file


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, undo)
        folder.mkdir()
        undo.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
