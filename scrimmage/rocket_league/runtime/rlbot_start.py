"""What run_bot.cmd and run_bot.sh run, in the bot's folder. It needs only Python's own library.

With no argument it starts the bot. `install` installs its packages, and `build` builds a program that needs no Python.
"""

import errno
import logging
import os
import re
import runpy
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

log = logging.getLogger(__name__)

ENVIRONMENT = "bot-env"  # the folder's own virtual environment, for a PC whose Python lacks the packages

_PYTHON = Path(ENVIRONMENT, "Scripts/python.exe" if os.name == "nt" else "bin/python")
_INSTALLED = Path(ENVIRONMENT, "installed.txt")  # the requirements at the last installation that was finished
_REQUIREMENTS = Path("requirements.txt")
_FOR_A_BUILD = ("pyinstaller>=6.10", "tomlkit")
_UNUSED_OFFSET = 1 << 30  # Windows lets nobody else read a locked byte


class InstallError(Exception):
    """Its message is for the user."""


def main(command: str = "start") -> int:
    """The exit status."""
    try:
        if command == "start":
            return _start()
        if command == "install":
            _install()
            return 0
        if command == "build":
            _install(*_FOR_A_BUILD)
            return _run(_PYTHON, "-P", Path(__file__).with_name("rlbot_build.py"))
        log.error("There is no command %r. Give install, build, or nothing to start the bot.", command)
    except InstallError as error:
        log.error("%s", error)
    return 1


def unmet(requirements: bytes) -> list[str]:
    """The lines of a requirements.txt that this Python does not meet, or that only pip can judge."""
    lines = [
        re.sub(r"(^|\s)#.*", "", line).strip() for line in requirements.decode("utf-8-sig", "replace").splitlines()
    ]
    return [line for line in lines if line and not _is_met(line, [""])]


def _is_met(line: str, extras: Iterable[str]) -> bool:
    try:
        from packaging.requirements import Requirement  # onnxruntime needs it too

        wanted = Requirement(line)
        if wanted.marker and not any(wanted.marker.evaluate({"extra": extra}) for extra in extras):
            return True
        package = metadata.distribution(wanted.name)
    except (ImportError, ValueError):
        return False
    of_its_extras = (package.requires or []) if wanted.extras else []
    has_the_version = wanted.specifier.contains(package.version, prereleases=True)
    return has_the_version and all(_is_met(each, wanted.extras) for each in of_its_extras)


def _start() -> int:
    if _is_in_the_environment():
        _install()
    elif unmet(_REQUIREMENTS.read_bytes()):
        try:
            _install()
            return _run(_PYTHON, "bot.py")
        except InstallError as error:
            if not find_spec("rlbot"):
                raise
            log.warning("%s Trying the packages of %s.", error, sys.executable)
    sys.path.insert(0, str(Path.cwd()))
    runpy.run_path("bot.py", run_name="__main__")
    return 0


def _is_in_the_environment() -> bool:
    return Path(sys.prefix).resolve() == Path(ENVIRONMENT).resolve()


def _install(*more: str) -> None:
    """Bring the folder's environment up to date."""
    wanted = _REQUIREMENTS.read_bytes()
    with _one_at_a_time():
        if not _is_in_the_environment() and not _has_pip():
            _make_the_environment()
        if not more and _INSTALLED.is_file() and _INSTALLED.read_bytes() == wanted:
            return
        log.info("Installing the bot's packages into %s. This takes a minute, once.", Path(ENVIRONMENT).resolve())
        pip = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check")
        if _run(_PYTHON, *pip, "--requirement", _REQUIREMENTS, *more):
            raise InstallError("pip could not install requirements.txt; its message is above. It needs the internet.")
        _INSTALLED.write_bytes(wanted)


def _has_pip() -> bool:
    """False too for an environment that has come from another PC, or is half made."""
    try:
        return subprocess.run([_PYTHON.absolute(), "-c", "import pip"], capture_output=True).returncode == 0
    except OSError:
        return False


def _make_the_environment() -> None:
    if _run(Path(sys.executable), "-m", "venv", "--clear", ENVIRONMENT):
        raise InstallError(
            f"{sys.executable} could not make {Path(ENVIRONMENT).resolve()}. The folder must be writable, and Debian "
            "and Ubuntu need the package python3-venv."
        )


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Hold a lock on this file, since RLBot starts a process for each of the bot's cars, all at once."""
    with Path(__file__).open("rb", buffering=0) as file:
        if sys.platform == "win32":
            import msvcrt

            file.seek(_UNUSED_OFFSET)
            while True:
                try:
                    msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
                    break
                except OSError as error:
                    if error.errno != errno.EDEADLOCK:  # which means that it has waited for 10 s
                        raise
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _run(python: Path, *arguments: str | Path) -> int:
    return subprocess.run([python.absolute(), *arguments]).returncode


if __name__ == "__main__":
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    sys.exit(main(*sys.argv[1:2]))
