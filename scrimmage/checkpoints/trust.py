"""A run from elsewhere is data: the code that it names runs only once the user has trusted it.

Each checkpoint is signed by the machine that wrote it, so the user's own runs are known wherever they are moved.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from scrimmage.checkpoints import home
from scrimmage.checkpoints.format import MANIFEST, Checkpoint
from scrimmage.checkpoints.named import code_in_config, modules_in
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.games.built_in import HARMLESS_MODULES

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


def check_names(names: Mapping[str, str], checkpoint: Checkpoint | None, run_dir: Path) -> None:
    """Refuse the code that a run names, by config key, unless the run is trusted."""
    refused = {key: text for key, text in names.items() if text.rpartition(":")[0] not in HARMLESS_MODULES}
    if not is_trusted(checkpoint) and refused:
        raise _refusal(refused, checkpoint, run_dir)


def check_networks(state: State, checkpoint: Checkpoint) -> None:
    """Refuse the saved networks in a state of this checkpoint, if they are built by code that is not trusted."""
    modules = list(modules_in(state))
    if not is_trusted(checkpoint) and modules:
        raise _refusal({"policy.module": modules[0]}, checkpoint, checkpoint.run_dir)


def check_views(views: Iterable[State | None], checkpoint: Checkpoint) -> None:
    """The same for the views that a checkpoint keeps for other bots, with their code."""
    specs = [view[key] for view in views if view for key in ("observation", "actions", "shared_info") if view[key]]
    names = {f"another bot's view {number}": spec["function"] for number, spec in enumerate(specs, 1)}
    check_names({key: text for key, text in names.items() if ":" in text}, checkpoint, checkpoint.run_dir)


def _refusal(names: State, checkpoint: Checkpoint | None, run_dir: Path) -> UserError:
    """It names all of the run's code, since trust covers more than this command would run."""
    if checkpoint is not None:
        names = names | {key: text for key, text in code_in_config(checkpoint.config).items() if key not in names}
    copies = ", and the copies in the run's code/ folder" if (run_dir / "code").is_dir() else ""
    is_signed = checkpoint is not None and checkpoint.manifest.signature is not None
    whose = "was not saved by you on this machine" if is_signed else "has no signature that says who made it"
    lines = [f"  {key} = {text}" for key, text in names.items()]
    return UserError(
        "\n".join(
            [
                f"The run {run_dir} {whose}. It names this code, which can do anything that you can:",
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
