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
    run_dir: Path
    config: RunConfig
    checkpoint: Checkpoint | None

    def announce(self) -> None:
        if self.checkpoint is None:
            note = " Its earlier attempt left no checkpoint." if (self.run_dir / "config.toml").exists() else ""
            log.info("Starting a new run in %s.%s", self.run_dir, note)
            return
        manifest = self.checkpoint.manifest
        steps, pending = f"{manifest.steps:,}", f"{manifest.pending_steps:,}"
        log.info("Resuming from %s at %s steps, %s of them pending.", self.checkpoint.path, steps, pending)
        for change in self.changes():
            log.info("Changed %s", change)

    def changes(self) -> list[str]:
        return differences(combine([stored_layer(self.checkpoint)]), self.config) if self.checkpoint else []


def plan_start(
    run_dir: Path, given: Layer | None, overrides: Mapping[str, Any] | None = None, origin: str | Path | None = None
) -> Start:
    """The saved config holds, except for what is `given` now. Call this while holding the folder's lock."""
    store = CheckpointStore(run_dir)
    checkpoint = store.newest_good() if origin is None else _chosen_checkpoint(store, origin)
    if checkpoint is None and store.recorded_run_id():
        raise UserError(
            f"The run in {run_dir} has saved before, but none of its checkpoints is in {store.folder}. "
            "Put them back, or start again in another run folder."
        )
    layers = [given] if given else []
    if checkpoint is not None or given is None:
        if (run_dir / "config.toml").is_file():
            layers.insert(0, read_layer(run_dir / "config.toml"))
        elif checkpoint is not None:
            layers.insert(0, stored_layer(checkpoint))
        else:
            raise UserError(f"{run_dir} holds no run to resume. Give the folder that has config.toml and checkpoints/.")
    if checkpoint is None:
        return Start(run_dir, new_config(layers, overrides), None)
    config, before = combine(layers, overrides), checkpoint.manifest.config.get("warm_start") or {"bot": ""}
    if config.warm_start and Path(config.warm_start.bot).name != Path(before["bot"]).name:
        raise UserError(f"warm_start begins a new run, and {run_dir} holds one already. Give a new --run-dir.")
    return Start(run_dir, config, checkpoint)


def new_config(layers: list[Layer], overrides: Mapping[str, Any] | None) -> RunConfig:
    config = combine(layers, overrides)
    if config.warm_start is None:
        return config
    return combine([_policy_layer(Path(config.warm_start.bot), config), *layers], overrides)


def _policy_layer(bot: Path, config: RunConfig) -> Layer:
    """The other bot's network, so that a warm start need not spell it out again."""
    try:
        saved = find_checkpoint(bot, "policy").manifest.config
    except UserError as error:
        raise UserError(f"warm_start.bot: {error}") from None
    roles = {name: {"policy": role["policy"]} for name, role in saved["roles"].items() if name in config.roles}
    return Layer({"policy": saved["policy"], "roles": roles}, Path.cwd(), bot.name)


def stored_layer(checkpoint: Checkpoint) -> Layer:
    return Layer(checkpoint.manifest.config, Path.cwd(), checkpoint.path.name)


def _chosen_checkpoint(store: CheckpointStore, origin: str | Path) -> Checkpoint:
    """By its path, its name or its step count."""
    text, paths = str(origin), store.paths()
    for path in reversed(paths):
        has_steps = text.isdecimal() and int(path.name.partition("-")[0]) == int(text)
        if has_steps or path in (store.folder / text, store.run_dir / text) or path.resolve() == Path(text).resolve():
            checkpoint = Checkpoint.open(path)
            checkpoint.verify()
            return checkpoint
    newest = ", ".join(path.name for path in paths[-5:]) or "none"
    raise UserError(
        f"{origin} is not in {store.folder}. The newest there: {newest}. "
        "To use a checkpoint that was set aside, move it back first."
    )
