"""Loads RocketSim with the collision meshes that RLGym ships."""

import sys
from contextlib import chdir, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from scrimmage.core.errors import UserError

REQUIREMENT = "rocketsim>=2.2,<3"


@cache
def load_rocketsim() -> Any:
    """The RocketSim module, ready to make arenas. Raises a UserError that says what to do if it is missing."""
    folder = meshes_folder()
    _require_its_version()
    import RocketSim

    with suppress(RuntimeError):  # an RLGym env in this process has done it already
        if str(folder).isascii():
            RocketSim.init(str(folder))
        else:  # on Windows it would misread the path, and find no meshes
            with chdir(folder.parent):
                RocketSim.init(folder.name)
    return RocketSim


def meshes_folder() -> Path:
    """Where RLGym keeps the arenas' shapes."""
    try:
        from rlgym.rocket_league import sim
    except ImportError as error:
        if sys.version_info >= (3, 13):
            fix = "It needs numpy 1, which does not run on this Python: use Python 3.11 or 3.12."
        else:
            fix = 'Install it: pip install "rlgym[rl-sim]".'
        raise UserError(f"Rocket League needs rlgym[rl-sim], which cannot be imported ({error}). {fix}") from None
    return Path(sim.__file__).with_name("collision_meshes")


def _require_its_version() -> None:
    """RLGym's own requirement admits older ones."""
    with suppress(metadata.PackageNotFoundError):  # a packed bot has no metadata
        version = metadata.version("rocketsim")
        if [int(number) for number in version.split(".")[:2]] < [2, 2]:
            raise UserError(
                f'Rocket League needs RocketSim 2.2, and this is {version}. Run: pip install "{REQUIREMENT}"'
            )
