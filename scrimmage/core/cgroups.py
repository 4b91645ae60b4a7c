"""The limits that Linux's control groups put on this process, as in a container or a cluster's job. Both versions."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

_ROOT = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")


def cpu_quotas() -> list[float]:
    """The CPU quotas of this process's groups, in cores."""
    pairs = [_numbers_in(group / "cpu.max") for group in _groups("")]
    for group in _groups("cpu"):
        pairs.append(_numbers_in(group / "cpu.cfs_quota_us") + _numbers_in(group / "cpu.cfs_period_us"))
    return [pair[0] / pair[1] for pair in pairs if len(pair) == 2]


def ram_limits() -> list[int]:
    """The RAM limits of this process's groups, in bytes."""
    files = [group / "memory.max" for group in _groups("")]
    files += [group / "memory.limit_in_bytes" for group in _groups("memory")]
    return [limit for file in files for limit in _numbers_in(file)]


def _groups(controller: str) -> list[Path]:
    """The folders of this process's group and of those above it, whose limits hold too. Version 2 has controller ""."""
    own = PurePosixPath()
    for line in _text_of(_OWN_GROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
    # A container may see its own group as the root. The other folders then do not exist.
    return [_ROOT / controller / group for group in (own, *own.parents)]


def _numbers_in(file: Path) -> list[int]:
    """The numbers in a file, without "max" and -1, which stand for no limit."""
    return [int(word) for word in _text_of(file).split() if word.isdecimal()]


def _text_of(file: Path) -> str:
    with suppress(OSError):
        return file.read_text("utf-8", "surrogateescape")
    return ""
