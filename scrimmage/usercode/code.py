"""Which version of the user's code runs: that on the disk as a job begins, or that which a checkpoint has kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from scrimmage.usercode.importing import Code
from scrimmage.usercode.sources import Files, Sources

_outside_jobs = Code(Sources())  # what it makes, such as a loaded policy, may be used at any time, so it never ends
_open_jobs = 0
_in_use: ContextVar[Code | None] = ContextVar("in_use", default=None)


def live_code() -> Code:
    """The code of `using_code`, or else of the job, or else as it is on the disk."""
    global _outside_jobs
    if code := _in_use.get() or Code.of_the_job:
        return code
    if _outside_jobs.sources.is_stale():
        _outside_jobs.leave_sys_path()
        _outside_jobs = Code(Sources())
    return _outside_jobs


@contextmanager
def holding_code() -> Iterator[None]:
    """Read the user's files anew for a job, in which no later edit takes effect. Jobs that overlap share them."""
    global _open_jobs
    if _open_jobs:
        _open_jobs += 1
    else:
        hold_for_good(Sources())
    try:
        yield
    finally:
        _open_jobs -= 1
        if Code.of_the_job and not _open_jobs:
            Code.of_the_job.end_job()


def read_code_anew() -> None:
    """Inside a job that outlasts the user's edits: let go of the code so far, so that the files are read again."""
    if Code.of_the_job:
        Code.of_the_job.end_job()
    Code.of_the_job = Code(Sources())


def hold_for_good(sources: Sources) -> None:
    """Begin a job with this text. A worker calls it with the trainer's, and never ends the job."""
    global _open_jobs
    _outside_jobs.leave_sys_path()
    Code.of_the_job = Code(sources)
    _open_jobs += 1


@contextmanager
def using_code(files: Files) -> Iterator[None]:
    """Inside this block, the live code has these versions of the files."""
    code = live_code()
    if any(code.sources.read(path) != text for path, text in files.items()):
        code = _kept_code(tuple(files.items()))
    token = _in_use.set(code)
    try:
        yield
    finally:
        _in_use.reset(token)
        if code is not Code.of_the_job:
            code.leave_sys_path()


@cache
def _kept_code(files: tuple[tuple[Path, bytes], ...]) -> Code:
    return Code(Sources(dict(files)), shares=False)
