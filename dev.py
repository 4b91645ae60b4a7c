"""Runs Scrimmage from this checkout. The first use makes `.venv`, with the versions in constraints.txt.

python dev.py demo [TRAIN OPTIONS]    train a Rocket League bot to reach the ball
python dev.py scrimmage ...           any `scrimmage` command
python dev.py test [PYTEST OPTIONS]   run the tests; --quick for fewer, --slow and --stand-in for the rest
python dev.py lint                    run ruff, mypy and import-linter
python dev.py bench NAME [OPTIONS]    run benchmarks/NAME.py
python dev.py gpu                     with an NVIDIA card: run the CUDA tests, and then the GPU benchmark
python dev.py windows [OPTIONS]       on Linux: run the tests with Windows' Python under Wine; see --help
python dev.py packaging CHECK         try installing in other ways and with other versions; see --help
"""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

from scrimmage.core.nvidia import find_card

ROOT = Path(__file__).resolve().parent
ON_WINDOWS = os.name == "nt"
# Windows refuses paths of 260 characters, and the files of torch and the other packages lie up to this deep in a venv.
LONGEST_VENV_ON_WINDOWS = 259 - 190


def venv_folder():
    if not ON_WINDOWS or len(str(ROOT / ".venv")) <= LONGEST_VENV_ON_WINDOWS or (ROOT / ".venv/Scripts").exists():
        return ROOT / ".venv"
    return Path.home() / ".scrimmage" / hashlib.sha256(bytes(ROOT)).hexdigest()[:8]


VENV = venv_folder()
PYTHON = VENV / ("Scripts/python.exe" if ON_WINDOWS else "bin/python")


def install(extra):
    """Install the project with an extra, unless that was done for these very requirements."""
    if not (3, 11) <= sys.version_info[:2] <= (3, 12) and not PYTHON.exists():
        sys.exit("RLGym's Rocket League needs numpy 1, so run this with Python 3.11 or 3.12.")
    if not PYTHON.with_stem("pip").exists():
        venv.create(VENV, with_pip=True)
    install_torch_for_the_card()
    requirements = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = VENV / f".installed-{extra}-{hashlib.sha256(requirements + bytes(ROOT)).hexdigest()[:12]}"
    if stamp.exists():
        return
    print(f"Installing into {VENV}. This takes a minute or two.", flush=True)
    target = f".[{extra}]" if extra else "."
    if not pip("install", "--quiet", "--constraint", "constraints.txt", "--editable", target):
        sys.exit("The installation failed; pip's message is above.")
    spell_the_checkout_in_ascii()
    stamp.touch()


def install_torch_for_the_card():
    """PyPI's torch has no CUDA on Windows, and on Linux none for older cards and drivers."""
    card = find_card()
    if card is None or card.is_too_old:
        return
    stamp = VENV / ".installed-torch"
    wanted = " ".join(card.pip_arguments)
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing torch with CUDA for the {card.name}. That is a download of a few GB.", flush=True)
    if pip(*card.pip_arguments):
        stamp.write_text(wanted)
    else:
        print("That failed; pip's message is above. Going on without it, and trying again next time.", flush=True)


def spell_the_checkout_in_ascii():
    """pip notes the checkout's path in UTF-8, and Python 3.11 reads that note in Windows' code page."""
    for note in VENV.glob("[Ll]ib/**/site-packages/*scrimmage.pth"):
        if not note.read_bytes().isascii():
            note.write_text(f"import sys; sys.path.append({str(ROOT)!a})\n")


def pip(*arguments):
    """Whether it succeeded."""
    return subprocess.run([PYTHON, "-m", "pip", *arguments], cwd=ROOT).returncode == 0


def python(*arguments, cwd=ROOT):
    if not ON_WINDOWS:  # take this process's place, so that signals reach the trainer
        os.chdir(cwd)
        os.execv(PYTHON, [PYTHON, *arguments])
    for name in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(name, lambda *_: None)  # it reaches the child too, which needs time to save
    sys.exit(subprocess.run([PYTHON, *arguments], cwd=cwd).returncode)


def main(command="", *rest):
    sys.stdout.reconfigure(errors="backslashreplace")  # a path may not fit the code page of a log file
    if command in ("demo", "scrimmage"):
        install("rlbot" if rest[:1] == ("export",) else "")
        python("-m", "scrimmage", *(["train", "rocket_1v1"] if command == "demo" else []), *rest, cwd=Path.cwd())
    elif command == "test":
        install("test")
        python("-m", "pytest", "--numprocesses=logical", "--maxprocesses=4", "--dist=worksteal", *rest)
    elif command == "bench" and rest:
        install("bench")
        python("-m", f"benchmarks.{rest[0]}", *rest[1:])
    elif command == "gpu":
        install("test")
        python("-m", "tools.gpu", *rest)
    elif command == "windows":  # it has a Python and packages of its own
        os.execv(sys.executable, [sys.executable, ROOT / "tools" / "windows_checks.py", *rest])
    elif command == "packaging":
        install("rlbot,tools" if rest[:1] == ("rlbot",) else "tools")
        python(ROOT / "tools" / "packaging_checks.py", *rest, cwd=Path.cwd())
    elif command == "lint":
        install("tools")
        checks = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])
        sys.exit(max(subprocess.run([PYTHON.with_name(tool), *more], cwd=ROOT).returncode for tool, *more in checks))
    else:
        print(__doc__)
        sys.exit(0 if command in ("-h", "--help") else 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
