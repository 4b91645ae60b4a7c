"""Trust. The one rule: code that a run names runs only if this user put it there, or has said --trust.

A checkpoint is signed by the user who saves it, so it is known wherever it is moved. config.toml is open to edits,
so the names in it are remembered outside the run. Everything that a run names goes through `require_trust`.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from scrimmage.checkpoints import home
from scrimmage.checkpoints.locating import recorded_origin, relative_path
from scrimmage.checkpoints.named import code_in_config, is_script
from scrimmage.checkpoints.refusal import refusal
from scrimmage.core.schema import join_key, leaves
from scrimmage.core.state import State
from scrimmage.games.built_in import HARMLESS_CODE
from scrimmage.usercode.references import file_of

if TYPE_CHECKING:
    from scrimmage.checkpoints.format import Checkpoint

Names = Mapping[str, str]  # references to code, each under the key that holds it

_is_granted = ContextVar("is_granted", default=False)


@contextmanager
def trusting(trust: bool) -> Iterator[None]:
    """With `trust`, every run that is opened inside this block is trusted, from now on."""
    token = _is_granted.set(trust or _is_granted.get())
    try:
        yield
    finally:
        _is_granted.reset(token)


def is_granted() -> bool:
    """Whether this command has --trust."""
    return _is_granted.get()


def needing_trust(config: State) -> dict[str, str]:
    """The code that a config names, and the cluster that it would send code to and take objects from."""
    names = code_in_config(config)
    for path, value in leaves(config):  # a function may load what its arguments name, as `make_vec` does
        if "kwargs" in path and isinstance(value, str) and is_script(value):
            names[join_key(path)] = value
    coordinator = config.get("coordinator")
    if isinstance(coordinator, dict) and coordinator.get("address") not in (None, "auto"):
        names["coordinator.address"] = coordinator["address"]
    return names


def require_trust(names: Names, run_dir: Path, checkpoint: "Checkpoint | None", in_checkpoint: Names) -> None:
    """Raise UserError unless all of `names` may run. `in_checkpoint` has those that the checkpoint itself holds."""
    vouched = in_checkpoint if checkpoint is not None and is_trusted(checkpoint) else {}
    origin = recorded_origin(run_dir)
    unknown = {
        key: reference
        for key, reference in names.items()
        if vouched.get(key) != reference and reference not in HARMLESS_CODE
        if home.recall("trusted", _record(run_dir, origin, key, reference)) is None
    }
    if _is_granted.get():
        remember_names(unknown, run_dir, origin)
    elif unknown:
        raise refusal(unknown, run_dir, checkpoint, is_edited=checkpoint is not None and is_trusted(checkpoint))


def is_trusted(checkpoint: "Checkpoint") -> bool:
    """Whether this user has saved the checkpoint, or trusted its run."""
    if checkpoint.manifest.signature == home.sign(checkpoint.content_hash):
        return True
    if _is_granted.get():
        _remember_checkpoints(checkpoint)
        return True
    return home.recall("trusted", checkpoint.manifest_hash) is not None


def remember_names(names: Names, run_dir: Path, origin: str | None) -> None:
    """From now on, this run's config.toml may hold these names."""
    for key, reference in names.items():
        home.remember("trusted", _record(run_dir, origin, key, reference))


def _record(run_dir: Path, origin: str | None, key: str, reference: str) -> str:
    """The key under which one trusted name is remembered. With an origin, it survives a move of the project."""
    if file_of(reference):
        reference = relative_path(run_dir, reference)
    run = [origin] if origin else str(run_dir.resolve())
    return json.dumps([run, key, reference])


def _remember_checkpoints(checkpoint: "Checkpoint") -> None:
    """Trust all of the run's checkpoints as they are now, but none that is added or changed later."""
    home.remember("trusted", checkpoint.manifest_hash)
    for manifest in checkpoint.run_dir.glob("checkpoints/*/manifest.json"):
        with suppress(OSError):
            home.remember("trusted", hashlib.sha256(manifest.read_bytes()).hexdigest())
