"""What this machine has and lacks, for a bug report. It works even where torch cannot be loaded."""

import platform
import sys
from pathlib import Path

import psutil

from scrimmage.core.cores import usable_cores
from scrimmage.core.errors import UserError
from scrimmage.core.nvidia import find_card
from scrimmage.core.packages import NO_RLGYM_LEARN, how_to_install, version_of, wrong_versions
from scrimmage.core.ram import ram_limit
from scrimmage.core.state import State

_ESSENTIAL = ("torch", "numpy", "pydantic", "safetensors", "rlgym", "gymnasium")
# By extra: what it is for, and its packages.
_EXTRAS = {
    "pettingzoo": ("PettingZoo's games", ["pettingzoo", "mpe2"]),
    "onnx": ("export", ["onnx", "onnxruntime", "onnxscript"]),
    "rlbot": ("playing in RLBot", ["rlbot"]),
    "ray": ("many machines", ["ray"]),
    "replays": ("starts from replays", ["subtr-actor-py"]),
    "tensorboard": ("TensorBoard's logs", ["tensorboard"]),
    "wandb": ("wandb's logs", ["wandb"]),
    "optuna": ("tune", ["optuna"]),
    "cma": ("CMA-ES", ["cma"]),
}


def diagnose() -> State:
    """The versions, the cores and the devices; `problems` to fix; and optional parts that are `missing`."""
    problems: list[str] = []
    card = find_card()
    extras = [package for _, packages in _EXTRAS.values() for package in packages]
    versions = {name: version_of(name) for name in (*_ESSENTIAL, "rocketsim", "warp-lang", "rlgym-learn", *extras)}
    problems += [f"{name} is not installed. Install Scrimmage again." for name in _ESSENTIAL if not versions[name]]
    problems += wrong_versions(_EXTRAS).values()
    gpu = _gpu(problems)
    has_the_game = versions["rocketsim"] and versions["warp-lang"]
    return {
        "scrimmage": version_of("scrimmage"),
        "folder": str(Path(__file__).parents[1]),
        "python": f"{platform.python_version()}, {sys.executable}",
        "system": platform.platform(),
        "cores": {"usable": usable_cores(), "physical": psutil.cpu_count(logical=False)},
        "memory_gb": round(ram_limit() / 1e9, 1),
        "nvidia_card": card and f"{card.name}, driver {card.driver}, compute capability {card.capability}",
        "gpu": gpu,
        "rocket_league": _where_the_game_plays(gpu, problems) if has_the_game else "is not installed whole",
        "packages": {name: version for name, version in versions.items() if version},
        "problems": problems,
        "missing": _missing(versions),
    }


def _gpu(problems: list[str]) -> str:
    """A description of the GPU that torch can use. Any problem is added to `problems`."""
    try:
        from scrimmage.devices.gpus import NoGpu, find_gpu
    except (ImportError, OSError) as error:
        fix = "Install it again."
        if sys.platform == "win32":
            fix = "Install the Microsoft Visual C++ Redistributable, or else torch again."
        problems.append(f"torch cannot be loaded ({error}). {fix}")
        return "unknown"
    gpu = find_gpu()
    if not isinstance(gpu, NoGpu):
        return f"{gpu.device} ({gpu.name})"
    if gpu.fix:
        problems.append(f"The GPU goes unused, because {gpu.cause}. {gpu.fix}")
    return f"none, because {gpu.cause}"


def _where_the_game_plays(gpu: str, problems: list[str]) -> str:
    from scrimmage.rocket_league.physics.warp_library import check_device

    has_cuda = gpu.startswith("cuda")
    try:
        check_device("cuda:0" if has_cuda else "cpu")
    except UserError as error:
        problems.append(str(error))
        return "cannot play on a card; see the problem below"
    return "can play on the card" if has_cuda else "plays on the CPU, since torch has no NVIDIA card"


def _missing(versions: dict[str, str | None]) -> dict[str, str]:
    """How to get each optional part that is not here."""
    missing = {}
    if not versions["rocketsim"] and sys.version_info < (3, 13):
        missing["Rocket League"] = "Install Scrimmage again."
    elif not versions["rocketsim"]:
        missing["Rocket League"] = "It needs Python 3.11 or 3.12. Install Scrimmage with one of those."
    elif not versions["warp-lang"]:
        missing["Rocket League's fast physics"] = "Install Scrimmage again, or: pip install warp-lang"
    if not versions["rlgym-learn"]:
        missing["rlgym-learn"] = NO_RLGYM_LEARN
    for extra, (purpose, packages) in _EXTRAS.items():
        if not all(versions[package] for package in packages):
            missing[purpose] = how_to_install(extra)
    return missing
