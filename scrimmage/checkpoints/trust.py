"""A run from elsewhere is data: the code that it names runs only once the user has trusted it.

Each checkpoint is signed by the machine that wrote it, so the user's own runs are known wherever they are moved.
"""

import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path

from scrimmage.checkpoints import home
from scrimmage.checkpoints.format import MANIFEST, Checkpoint
from scrimmage.checkpoints.locating import Locator
from scrimmage.checkpoints.named import code_in_config, networks_in
from scrimmage.core.errors import UserError
from scrimmage.core.references import file_of
from scrimmage.core.sources import is_in_site_packages, is_in_standard_library
from scrimmage.core.state import State

# Modules whose functions do nothing but play.
_HARMLESS_MODULES = (
    "scrimmage.rocket_league",
    "scrimmage.rocket_league.parts.observations.default",
    "scrimmage.rocket_league.parts.rewards.basic",
    "scrimmage.rocket_league.parts.starts.basic",
    "scrimmage.rocket_league.players.chaser",
    "scrimmage.rocket_league.rlgym.stock",
)

_is_granted = ContextVar("is_granted", default=False)


@contextmanager
def trusting(trust: bool) -> Iterator[None]:
    """With `trust`, every run that is opened inside this block is trusted, from now on."""
    token = _is_granted.set(trust or _is_granted.get())
    try:
        yield
    finally:
        _is_granted.reset(token)


def is_trusted(checkpoint: Checkpoint | None) -> bool:
    """Whether this user has written the checkpoint, or trusted its run."""
    if checkpoint is None:
        return _is_granted.get()
    if checkpoint.manifest.signature == home.sign(checkpoint.content_hash):
        return True
    if _is_granted.get():
        _remember_as_trusted(checkpoint)
        return True
    return home.recall("trusted", checkpoint.manifest_hash) is not None


def check_names(names: Mapping[str, str], checkpoint: Checkpoint | None, locator: Locator) -> None:
    """Refuse what a run names, by config key, unless the run is trusted. `locator` has found the names' paths."""
    if is_trusted(checkpoint):
        return
    is_format_1 = locator.origin is None and (checkpoint is None or checkpoint.manifest.origin is None)
    refused = {key: text for key, text in names.items() if text.rpartition(":")[0] not in _HARMLESS_MODULES}
    if is_format_1:
        refused = {key: text for key, text in refused.items() if not _ran_unasked_in_format_1(key, text, locator)}
    if refused:
        raise _refusal(refused, checkpoint, locator, may_be_own=is_format_1)


def check_networks(state: State, checkpoint: Checkpoint) -> None:
    """Refuse the saved networks in a state of this checkpoint, if they are built by code that is not trusted."""
    networks = list(networks_in(state))
    if is_trusted(checkpoint):
        return
    for network in networks:
        module = network["config"]["module"]
        if network.get("code"):  # format 1 has none, so its rule does not apply
            raise _refusal({"policy.module": module}, checkpoint, checkpoint.locator, may_be_own=False)
        if module is not None:
            check_names({"policy.module": module}, checkpoint, checkpoint.locator)


def check_views(views: Iterable[State | None], checkpoint: Checkpoint) -> None:
    """The same for the views that a checkpoint keeps for other bots, with their code."""
    specs = [view[key] for view in views if view for key in ("observation", "actions", "shared_info") if view[key]]
    names = {f"another bot's view {number}": spec["function"] for number, spec in enumerate(specs, 1)}
    names = {
        key: text for key, text in names.items() if ":" in text and text.rpartition(":")[0] not in _HARMLESS_MODULES
    }
    if names and not is_trusted(checkpoint):
        raise _refusal(names, checkpoint, checkpoint.locator, may_be_own=False)


def _refusal(names: State, checkpoint: Checkpoint | None, locator: Locator, *, may_be_own: bool) -> UserError:
    """It names all of the run's code, since trust covers more than this command would run."""
    if checkpoint is not None:
        names = names | {key: text for key, text in code_in_config(checkpoint.config).items() if key not in names}
    copies = ", and the copies in the run's code/ folder" if (locator.run_dir / "code").is_dir() else ""
    if may_be_own:
        whose = "does not say who made it, and its code is not at a full path that it recorded"
    else:
        whose = "was not saved by you on this machine"
    lines = [f"  {key} = {text}" for key, text in names.items()]
    return UserError(
        "\n".join(
            [
                f"The run {locator.run_dir} {whose}. It names this code, which can do anything that you can:",
                *lines,
                f"Read that{copies}. If you trust it, add --trust (in Python, trust=True). Once is enough.",
            ]
        )
    )


def _remember_as_trusted(checkpoint: Checkpoint) -> None:
    """All of the run's checkpoints as they are now, but none that is added or changed later."""
    home.remember("trusted", checkpoint.manifest_hash)
    for manifest in checkpoint.run_dir.glob(f"checkpoints/*/{MANIFEST}"):
        with suppress(OSError):
            home.remember("trusted", hashlib.sha256(manifest.read_bytes()).hexdigest())


def _ran_unasked_in_format_1(key: str, text: str, locator: Locator) -> bool:
    """Format 1 has no signature. Its runs go on working with code that could not have come along with them."""
    if key == "coordinator.address":
        return True
    file = file_of(text)
    if file is not None:
        is_scrimmages = file.resolve().is_relative_to(Path(__file__).resolve().parents[1])
        return file in locator.found_as_recorded and not is_scrimmages and not is_in_standard_library(file.resolve())
    module, _, name = text.rpartition(":")
    if module == "__main__":  # the user's own script
        return getattr(getattr(sys.modules[module], name, None), "__module__", None) == module
    return _is_installed_apart(module, locator.run_dir)


def _is_installed_apart(module: str, run_dir: Path) -> bool:
    """Whether the module is in a package outside the standard library, which has not come along with the run."""
    top_name = module.partition(".")[0]
    if not top_name.isidentifier() or top_name in (*sys.stdlib_module_names, "scrimmage", "test"):
        return False
    spec = find_spec(top_name)
    places = [] if spec is None else list(spec.submodule_search_locations or [spec.origin or ""])
    if not places:
        return False
    installed_in = Path(places[0]).resolve().parent
    # A config takes a file in its own folder, or in the working directory, before an installed module.
    stem = module.replace(".", "/")
    for folder in {run_dir, Path.cwd().resolve()} - {installed_in}:
        if (folder / f"{stem}.py").exists() or (folder / stem / "__init__.py").exists():
            return False
    # Python puts the working directory first in sys.path unasked. An editable install comes later.
    places_in_path = [place for place, folder in enumerate(sys.path) if Path(folder).resolve() == installed_in]
    is_there_by_chance = places_in_path == [0] and run_dir.is_relative_to(installed_in)
    came_along = is_there_by_chance or installed_in.is_relative_to(run_dir)
    return is_in_site_packages(Path(places[0])) or not came_along
