"""One trainer per run folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from scrimmage.core.errors import UserError

_LOCK = ".lock"


@contextmanager
def locked(run_dir: Path) -> Iterator[None]:
    """Hold the run folder's lock, or refuse if another trainer has it.

    The operating system holds the lock, so it ends with its process. A new folder that stays empty is removed.
    """
    new_folders = list(takewhile(lambda folder: not folder.exists(), [run_dir, *run_dir.parents]))
    lock_file = run_dir / _LOCK
    had_lock_file = lock_file.exists()
    lock = FileLock(lock_file, timeout=0, thread_local=False)
    try:
        run_dir.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UserError(f"Another trainer is using {run_dir}. Stop it first, or choose another run folder.") from None
    except OSError as error:
        raise UserError(f"{run_dir} cannot be a run folder ({error.strerror}). Choose another.") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):  # such as a folder that is not empty
            has_begun = (run_dir / "config.toml").exists()
            if not had_lock_file and not has_begun:
                lock_file.unlink(missing_ok=True)
                for folder in new_folders:
                    folder.rmdir()
