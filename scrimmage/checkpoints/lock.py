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
    """The operating system holds the lock, so it ends with its process. A new folder that stays empty is removed."""
    made = list(takewhile(lambda folder: not folder.exists(), [run_dir, *run_dir.parents]))
    had_lock_file = (run_dir / _LOCK).exists()
    lock = FileLock(run_dir / _LOCK, timeout=0, thread_local=False)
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
        with suppress(OSError):
            if not had_lock_file and not (run_dir / "config.toml").exists():
                (run_dir / _LOCK).unlink(missing_ok=True)
                for folder in made:
                    folder.rmdir()
