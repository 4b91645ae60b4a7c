"""Decides where a run starts: from which checkpoint, and with which config."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.store import CheckpointStore, find_checkpoint
from scrimmage.config.layers import Layer, combine, differences, read_layer
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    """Where training begins: the folder, the config, and the checkpoint to go on from, or None for a new run."""

    run_dir: Path
    config: RunConfig
    checkpoint: Checkpoint | None

    def announce(self) -> None:
        """Tell the user whether this is a new run or a resume, and what has changed."""
        if self.checkpoint is None:
            note = " Its earlier attempt left no checkpoint." if (self.run_dir / "config.toml").exists() else ""
            log.info("Starting a new run in %s.%s", self.run_dir, note)
            return
        manifest = self.checkpoint.manifest
        steps = f"{manifest.steps:,}"
        pending = f"{manifest.pending_steps:,}"
        log.info("Resuming from %s at %s steps, %s of them pending.", self.checkpoint.path, steps, pending)
        for change in self.changes():
            log.info("Changed %s", change)

    def changes(self) -> list[str]:
        """A line for each key that differs from the checkpoint's config."""
        if self.checkpoint is None:
            return []
        saved = combine([stored_layer(self.checkpoint)])
        return differences(saved, self.config)


def plan_start(
    run_dir: Path, given: Layer | None, overrides: Mapping[str, Any] | None = None, origin: str | Path | None = None
) -> Start:
    """Choose the checkpoint and the config. Call this while holding the folder's lock.

    The saved config holds, except for what is `given` or overridden now.
    `origin` names a checkpoint to go on from, in place of the newest good one.
    """
    store = CheckpointStore(run_dir)
    checkpoint = store.newest_good() if origin is None else _chosen_checkpoint(store, origin)
    if checkpoint is None and store.recorded_run_id():
        raise UserError(
            f"The run in {run_dir} has saved before, but none of its checkpoints is in {store.folder}. "
            "Put them back, or start again in another run folder."
        )
    layers = []
    # Without a checkpoint, a given config starts afresh, whatever an earlier attempt left in the folder.
    if checkpoint is not None or given is None:
        layers.append(_saved_layer(run_dir, checkpoint))
    if given is not None:
        layers.append(given)

    if checkpoint is None:
        return Start(run_dir, new_config(layers, overrides), None)
    config = combine(layers, overrides)
    if _has_a_new_warm_start(config, checkpoint):
        raise UserError(f"warm_start begins a new run, and {run_dir} holds one already. Give a new --run-dir.")
    return Start(run_dir, config, checkpoint)


def new_config(layers: list[Layer], overrides: Mapping[str, Any] | None) -> RunConfig:
    """The config of a new run. With a warm start, the other bot's [policy] goes under all the layers."""
    config = combine(layers, overrides)
    if config.warm_start is None:
        return config
    policy_layer = _policy_layer(Path(config.warm_start.bot), config)
    return combine([policy_layer, *layers], overrides)


def _saved_layer(run_dir: Path, checkpoint: Checkpoint | None) -> Layer:
    """The run's config.toml, which the user may have edited, or failing that the checkpoint's copy."""
    if (run_dir / "config.toml").is_file():
        return read_layer(run_dir / "config.toml")
    if checkpoint is not None:
        return stored_layer(checkpoint)
    raise UserError(f"{run_dir} holds no run to resume. Give the folder that has config.toml and checkpoints/.")


def _has_a_new_warm_start(config: RunConfig, checkpoint: Checkpoint) -> bool:
    """Only the bots' names are compared, since their folders may have moved."""
    if config.warm_start is None:
        return False
    saved = checkpoint.manifest.config.get("warm_start")
    saved_bot = saved["bot"] if saved else ""
    return Path(config.warm_start.bot).name != Path(saved_bot).name


def _policy_layer(bot: Path, config: RunConfig) -> Layer:
    """The other bot's network, so that a warm start need not spell it out again."""
    try:
        saved = find_checkpoint(bot, "policy").manifest.config
    except UserError as error:
        raise UserError(f"warm_start.bot: {error}") from None
    roles = {name: {"policy": role["policy"]} for name, role in saved["roles"].items() if name in config.roles}
    return Layer({"policy": saved["policy"], "roles": roles}, Path.cwd(), bot.name)


def stored_layer(checkpoint: Checkpoint) -> Layer:
    """The config that the checkpoint was saved with."""
    return Layer(checkpoint.manifest.config, Path.cwd(), checkpoint.path.name)


def _chosen_checkpoint(store: CheckpointStore, origin: str | Path) -> Checkpoint:
    """The checkpoint that the user means by a path, a name or a step count."""
    paths = store.paths()
    for path in reversed(paths):
        if _is_meant_by(str(origin), path, store):
            checkpoint = Checkpoint.open(path)
            checkpoint.verify()
            return checkpoint
    newest = ", ".join(path.name for path in paths[-5:]) or "none"
    raise UserError(
        f"{origin} is not in {store.folder}. The newest there: {newest}. "
        "To use a checkpoint that was set aside, move it back first."
    )


def _is_meant_by(origin: str, path: Path, store: CheckpointStore) -> bool:
    steps = int(path.name.partition("-")[0])
    if origin.isdecimal() and int(origin) == steps:
        return True
    if path in (store.folder / origin, store.run_dir / origin):
        return True
    return path.resolve() == Path(origin).resolve()
