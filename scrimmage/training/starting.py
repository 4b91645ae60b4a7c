"""Decides where a run starts: from which checkpoint, and with which config."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.named import READY_PLAYERS, is_script
from scrimmage.checkpoints.snapshots import steps_of
from scrimmage.checkpoints.store import CheckpointStore, find_checkpoint, read_whole
from scrimmage.config.layers import Layer, combine, merged
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.schema import lookup, split_key
from scrimmage.core.spaces import GameSpec
from scrimmage.training.changes import Changes, keys_left_out, say_how_to_go_back
from scrimmage.training.saved_config import SavedConfig, config_of
from scrimmage.training.stretching import effects_of_a_new_total
from scrimmage.training.vector_defaults import is_chosen_by_a_run

log = logging.getLogger(__name__)

_MOST_LISTED = 8


class Start(NamedTuple):
    """Where training begins: the folder, the config, and the checkpoint to go on from, or None for a new run."""

    run_dir: Path
    config: RunConfig
    checkpoint: Checkpoint | None
    file: str = ""  # the name of the config file that a resume was given
    left_out: Sequence[str] = ()  # the keys that this file lacks, which keep their saved values

    @property
    def pending_steps(self) -> int:
        return self.checkpoint.manifest.pending_steps if self.checkpoint else 0

    def announce(self, spec: GameSpec, changes: Changes) -> None:
        """Tell the user whether this is a new run or a resume, and what has changed."""
        if self.checkpoint is None:
            note = " Its earlier attempt left no checkpoint." if (self.run_dir / "config.toml").exists() else ""
            log.info("Starting a new run in %s.%s", self.run_dir, note)
            return
        has_chosen_keys = spec.vector_games or self.config.coordinator.games
        if keys := [key for key in self.left_out if not (has_chosen_keys and is_chosen_by_a_run(key))]:
            log.warning(
                "%s leaves out what the run has saved, and that stays: %s. To turn one off or restore its default, "
                "add --set %s=none.",
                self.file or "The config",
                ", ".join(keys[:_MOST_LISTED]) + (", ..." if len(keys) > _MOST_LISTED else ""),
                keys[0],
            )
        manifest = self.checkpoint.manifest
        steps = f"{manifest.steps:,}"
        pending = f"{manifest.pending_steps:,}"
        log.info("Resuming from %s at %s steps, %s of them pending.", self.checkpoint.path, steps, pending)
        for line in changes.lines:
            log.info("Changed %s", line)
        for line in effects_of_a_new_total(config_of(self.checkpoint), self.config, self.checkpoint):
            log.info("%s", line)


def plan_start(
    run_dir: Path, given: Layer | None, overrides: Mapping[str, Any] | None = None, origin: str | Path | None = None
) -> Start:
    """Choose the checkpoint and the config. Call this while holding the folder's lock.

    The saved config holds, except for what is `given` or overridden now.
    `origin` names a checkpoint to go on from, in place of the newest good one.
    """
    overrides = overrides or {}
    store = CheckpointStore(run_dir)
    checkpoint = store.newest_good() if origin is None else _chosen_checkpoint(store, origin)
    if checkpoint is None and store.recorded_run_id():
        raise UserError(
            f"The run in {run_dir} has saved before, but none of its checkpoints is in {store.folder}. "
            "Put them back, or start again in another run folder."
        )
    if checkpoint is None:
        # A given config starts afresh, whatever an earlier attempt left in the folder.
        if given is not None:
            return Start(run_dir, new_config([given], overrides), None)
        saved = SavedConfig.of_run(run_dir, None)
        saved.admit_code(combine([saved.layer], overrides), merged([], overrides), used=None)
        return Start(run_dir, new_config([saved.layer], overrides), None)

    config = SavedConfig.of_run(run_dir, checkpoint).with_changes(given, overrides)
    if _has_a_new_warm_start(config, checkpoint):
        raise UserError(f"warm_start begins a new run, and {run_dir} holds one already. Give a new --run-dir.")
    _refuse_what_a_stage_overrules(overrides, config, checkpoint)
    _refuse_an_overruled_rate(overrides, config, checkpoint)
    if origin is not None:
        say_how_to_go_back(checkpoint, config, overrides)
    if given is not None and checkpoint.manifest.reason != "import":
        return Start(run_dir, config, checkpoint, given.file, keys_left_out(given, config, overrides))
    return Start(run_dir, config, checkpoint)


def new_config(layers: list[Layer], overrides: Mapping[str, Any]) -> RunConfig:
    """The config of a new run. With a warm start, the other bot's [policy] goes under all the layers."""
    config = combine(layers, overrides)
    if config.warm_start is None:
        return config
    bot = Path(config.warm_start.bot)
    if config.warm_start.bot in READY_PLAYERS or is_script(config.warm_start.bot) or bot.suffix.lower() == ".pt":
        return config  # such a player has no [policy] to inherit
    try:
        saved = SavedConfig.of_checkpoint(read_whole(lambda: find_checkpoint(bot, "policy")))
    except UserError as error:
        raise UserError(f"warm_start.bot: {error}") from None
    values = saved.layer.values
    roles = {name: {"policy": role["policy"]} for name, role in values["roles"].items() if name in config.roles}
    config = combine([Layer({"policy": values["policy"], "roles": roles}, Path.cwd(), bot.name), *layers], overrides)
    saved.admit_code(config, merged(layers, overrides), used=("policy", "roles"))
    return config


def _has_a_new_warm_start(config: RunConfig, checkpoint: Checkpoint) -> bool:
    """Whether `warm_start.bot` has changed. Only the names are compared, since the folders may have moved."""
    if config.warm_start is None:
        return False
    saved = checkpoint.config.get("warm_start")
    saved_bot = saved["bot"] if saved else ""
    return Path(config.warm_start.bot).name != Path(saved_bot).name


def _refuse_what_a_stage_overrules(overrides: Mapping[str, Any], config: RunConfig, checkpoint: Checkpoint) -> None:
    """Refuse a `--set` of a key that a stage has set. The saved value may pass, so an old command can run again."""
    number = config.stage_number(checkpoint.entered_stages)
    if not (number and overrides):
        return
    asked = config.model_dump(mode="json")
    in_effect = config.at_stage(number).model_dump(mode="json")
    for key, stage in config.overruled_by_stages(overrides, number).items():
        path = split_key(key)
        if lookup(asked, path) not in (lookup(in_effect, path), lookup(checkpoint.config, path)):
            raise UserError(
                f"{key} would have no effect, because the stage {stage} has set it. Set stages.{stage}.set.{key}."
            )


def _refuse_an_overruled_rate(overrides: Mapping[str, Any], config: RunConfig, checkpoint: Checkpoint) -> None:
    """Refuse a new `lr` while `actor_lr` and `critic_lr` are both set, since it is only their default."""
    asked = config.model_dump(mode="json")
    for key in overrides:
        path = split_key(key)
        if path[-2:] != ("learner", "lr") or lookup(asked, path) == lookup(checkpoint.config, path):
            continue
        if all(lookup(asked, (*path[:-1], rate)) is not None for rate in ("actor_lr", "critic_lr")):
            raise UserError(
                f"{key} would have no effect, because actor_lr and critic_lr are both set. "
                "Change those, or set them to none."
            )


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
    if origin.isdecimal() and int(origin) == steps_of(path.name):
        return True
    if path in (store.folder / origin, store.run_dir / origin):
        return True
    return path.resolve() == Path(origin).resolve()
