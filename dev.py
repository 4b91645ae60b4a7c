"""Runs Scrimmage from this checkout. The first use makes `.venv`, with the versions in constraints.txt.

python dev.py demo [TRAIN OPTIONS]    train a Rocket League bot to reach the ball
python dev.py test [PYTEST OPTIONS]   run the tests; --quick for fewer, --slow for the rest
python dev.py lint                    run ruff, mypy and import-linter
python dev.py bench NAME [OPTIONS]    run benchmarks/NAME.py
python dev.py scrimmage ...           any `scrimmage` command
"""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extra):
    """Install the project with an extra, unless that was done for these very requirements."""
    if not (3, 11) <= sys.version_info[:2] <= (3, 12) and not PYTHON.exists():
        sys.exit("RLGym's Rocket League needs numpy 1, so run this with Python 3.11 or 3.12.")
    requirements = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = VENV / f".installed-{extra}-{hashlib.sha256(requirements + bytes(ROOT)).hexdigest()[:12]}"
    if stamp.exists():
        return
    print(f"Installing into {VENV}. This takes a minute or two.", flush=True)
    if not (VENV / ("Scripts/pip.exe" if os.name == "nt" else "bin/pip")).exists():
        venv.create(VENV, with_pip=True)
    target = f".[{extra}]" if extra else "."
    command = [PYTHON, "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", target]
    if subprocess.run(command, cwd=ROOT).returncode:
        sys.exit("The installation failed; pip's message is above.")
    stamp.touch()


def python(*arguments, cwd=ROOT):
    if os.name != "nt":  # take this process's place, so that signals reach the trainer
        os.chdir(cwd)
        os.execv(PYTHON, [PYTHON, *arguments])
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the child too, which needs time to save
    sys.exit(subprocess.run([PYTHON, *arguments], cwd=cwd).returncode)


def main(command="", *rest):
    if command in ("demo", "scrimmage"):
        install("")
        python("-m", "scrimmage", *(["train", "rocket_1v1"] if command == "demo" else []), *rest, cwd=Path.cwd())
    elif command == "test":
        install("test")
        python("-m", "pytest", "--numprocesses=logical", "--maxprocesses=4", "--dist=worksteal", *rest)
    elif command == "bench" and rest:
        install("bench")
        python("-m", f"benchmarks.{rest[0]}", *rest[1:])
    elif command == "lint":
        install("lint")
        checks = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])
        sys.exit(max(subprocess.run([PYTHON.with_name(tool), *more], cwd=ROOT).returncode for tool, *more in checks))
    else:
        print(__doc__)
        sys.exit(0 if command in ("-h", "--help") else 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
