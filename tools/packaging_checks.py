"""Checks that the package installs as its metadata says.

python dev.py packaging resolve    it resolves, with every extra, for Windows, macOS and Linux on Python 3.11 and 3.12;
                                   and with no extra on 3.14.1
python dev.py packaging install    installed elsewhere, from a wheel and from the last commit's git URL, it trains
python dev.py packaging rlbot      `veteran`'s RLBot folder plays a match against a mock server: as it is exported,
                                   as on another PC, and built into a program
python dev.py packaging lowest [PYTEST OPTIONS]
                                   the quick tests, or the ones named, pass with each stated lowest version
                                   (on Linux, that torch is a download of 3 GB)
"""

import os
import re
import shutil
import site
import subprocess
import sys
import tempfile
import tomllib
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
USERS_EXTRAS = [name for name in PROJECT["optional-dependencies"] if name not in ("test", "tools", "bench")]
PLATFORMS = ("x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-manylinux_2_28")
PURE_PYTHON = ("rlgym", "rlgym-api", "rlgym-rocket-league")  # they have no wheels, and need no compiler


def run(*command, cwd=ROOT, **options):
    result = subprocess.run(command, cwd=cwd, text=True, **options)
    if result.returncode:
        sys.exit(f"This failed: {' '.join(map(str, command))}")
    return result.stdout


def uv(*arguments, **options):
    return run(sys.executable, "-m", "uv", "--quiet", *arguments, **options)


def new_python(folder):
    """That of a new virtual environment."""
    uv("venv", "--clear", "--python", sys.executable, folder)
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def resolve():
    """Only wheels count, since users have no compilers. Both the newest versions and dev.py's must resolve."""
    wanted = ["pyproject.toml", *(f"--extra={name}" for name in USERS_EXTRAS)]
    wheels_only = ["--only-binary=:all:", *(f"--no-binary={name}" for name in PURE_PYTHON)]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}  # RocketSim's and torch's oldest
    for platform in PLATFORMS:
        for python in ("3.11", "3.12"):
            target = [f"--python-platform={platform}", f"--python-version={python}"]
            for pins in ([], ["--constraint=constraints.txt"]):
                found = uv(
                    "pip", "compile", *wanted, *wheels_only, *target, *pins, env=environment, stdout=subprocess.PIPE
                )
                if "rocketsim==" not in found or ("rlgym-learn==" in found) == ("darwin" in platform):
                    sys.exit(f"For {platform}, RocketSim or rlgym-learn is not as it should be:\n{found}")
            print(f"It resolves for {platform}, Python {python}.")
        # uv ignores a package's upper limit on Python, which pip obeys. So look for the package that has one.
        target = [f"--python-platform={platform}", "--python-version=3.14.1"]
        found = uv("pip", "compile", "pyproject.toml", *wheels_only, *target, env=environment, stdout=subprocess.PIPE)
        if "rlgym-learn==" in found:
            sys.exit(f"For {platform}, pip would refuse rlgym-learn on Python 3.14.1.")
        print(f"It resolves for {platform}, Python 3.14.1.")


def install():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        uv("build", "--out-dir", folder, ROOT)  # by way of the source archive, as an index would serve it
        (wheel,) = folder.glob("*.whl")
        for name, source in {"wheel": wheel, "git": f"scrimmage @ git+{ROOT.as_uri()}"}.items():
            python = new_python(folder / name)
            install_beside_our_torch(python, source)
            project = folder / f"{name}-project"
            project.mkdir()
            scrimmage = python.with_stem("scrimmage")
            short = ["--set", "total_steps=2000", "learner.steps_per_iteration=1000", "learner.batch_size=500"]
            run(scrimmage, "init", cwd=project)
            run(scrimmage, "train", "bot.toml", *short, cwd=project)
            run(scrimmage, "inspect", "veteran", cwd=project)
            run(scrimmage, "inspect", "rookie", cwd=project)  # init has shown that the presets came along
            run(scrimmage, "report", "runs/bot", cwd=project)
            print(f"Installed from {name}, it trains.")


def install_beside_our_torch(python, source):
    """torch may be a download of gigabytes, so the new environment borrows that one package from this one."""
    home = python.parents[1]
    (home / "excluded.txt").write_text("torch\n")
    torchs_needs = ["filelock", "fsspec", "jinja2", "networkx", "setuptools", "sympy", "typing-extensions"]
    uv("pip", "install", "--python", python, "--excludes", home / "excluded.txt", source, *torchs_needs)
    (packages,) = home.glob("[Ll]ib/**/site-packages")
    ours = Path(site.getsitepackages()[-1])
    for name in ("torch", "torchgen", "functorch"):
        (packages / name).symlink_to(ours / name)
    for extra in [*ours.glob("torch-*.dist-info"), *ours.glob("nvidia")]:
        (packages / extra.name).symlink_to(extra)
    print(f"Installed {source}, with torch {version('torch')}.", flush=True)


def rlbot(seconds="300"):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "Zoë's bot")
        script = [folder / "run_bot.cmd"] if os.name == "nt" else ["sh", folder / "run_bot.sh"]

        def play(what, where):
            print(f"{what}:", flush=True)
            run(sys.executable, "-m", "tests.porting.rlbot_server", where, seconds)

        run(sys.executable, "-m", "scrimmage", "export", "veteran", "--rlbot", "--out", folder)
        play("From the folder", folder)
        python = new_python(Path(scratch, "bare"))
        (folder / "python.txt").write_bytes(os.fsencode(f"{python}{os.linesep}"))
        play("With a Python that has no packages", folder)
        run(*script, "build")
        program = (folder / "program").rename(Path(scratch, "the program"))
        shutil.rmtree(folder)
        play("From the built program", program)


def lowest(*options):
    names = [name for name in USERS_EXTRAS if name != "rlbot"]  # it asks for a newer psutil
    extras = [PROJECT["optional-dependencies"][name] for name in names]
    stated = [requirement for group in (PROJECT["dependencies"], *extras) for requirement in group]
    pins = [f"{match[1]}=={match[2]}" for each in stated if (match := re.match(r"([\w-]+)>=([\d.]+)", each))]
    folder = ROOT / ".venv-lowest"
    python = new_python(folder)
    uv("pip", "install", "--python", python, "--editable", f".[{','.join(names)}]", *pins)
    (folder / "pins.txt").write_text("\n".join(pins))  # the tests' own packages ask for newer ones
    uv("pip", "install", "--python", python, "--editable", ".[test]", "--overrides", folder / "pins.txt")
    print("Testing with", ", ".join(pins), flush=True)
    run(python, "-m", "pytest", "--numprocesses=logical", "--maxprocesses=4", *(options or ["--quick"]))


def main(check="", *options):
    checks = {"resolve": resolve, "install": install, "rlbot": rlbot, "lowest": lowest}
    if check not in checks:
        print(__doc__)
        sys.exit(0 if check in ("-h", "--help") else 2)
    checks[check](*options)


if __name__ == "__main__":
    main(*sys.argv[1:])
