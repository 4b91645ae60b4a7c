"""The config that a run has saved: in a checkpoint, or in its config.toml, which the user or an accident may change."""

import json
import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scrimmage.checkpoints import trust
from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.included import refuse_to_resume
from scrimmage.checkpoints.kept_code import stand_in_for_missing_files
from scrimmage.checkpoints.locating import Locator, recorded_origin
from scrimmage.checkpoints.migrations import migrate_config_file, migrate_lone_config
from scrimmage.checkpoints.named import convert_config
from scrimmage.config.layers import Layer, combine, flattened, merged, read_layer
from scrimmage.config.merge import with_key, with_layer
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.schema import key_at, leaves, lookup, split_key
from scrimmage.core.settings import Mark
from scrimmage.core.state import State
from scrimmage.games import built_in

log = logging.getLogger(__name__)

_LAST_TABLE = "roles"  # every release writes it, even if it is empty, at the end of config.toml


@dataclass(frozen=True)
class SavedConfig:
    """A run's config as a layer with full paths, and what is needed to judge the code that it names."""

    layer: Layer
    checkpoint: Checkpoint | None
    run_dir: Path

    @classmethod
    def of_checkpoint(cls, checkpoint: Checkpoint) -> "SavedConfig":
        """The config that the checkpoint was saved with."""
        return cls(Layer(checkpoint.config, Path.cwd(), checkpoint.path.name), checkpoint, checkpoint.run_dir)

    @classmethod
    def for_playing(cls, checkpoint: Checkpoint) -> "SavedConfig":
        """The checkpoint's config. An import has not trained here, so it gets the one that its config.toml has now."""
        if checkpoint.manifest.reason == "import" and (checkpoint.run_dir / "config.toml").is_file():
            return cls.of_run(checkpoint.run_dir, checkpoint)
        return cls.of_checkpoint(checkpoint)

    @classmethod
    def of_run(cls, run_dir: Path, checkpoint: Checkpoint | None) -> "SavedConfig":
        """The run's config.toml, or failing that the checkpoint's copy."""
        file = run_dir / "config.toml"
        if not file.is_file():
            refuse_to_resume(run_dir.name, run_dir)
            if checkpoint is None:
                raise UserError(
                    f"{run_dir} holds no run to resume. Give the folder that has config.toml and checkpoints/."
                )
            return cls.of_checkpoint(checkpoint)
        locator = Locator(run_dir, recorded_origin(run_dir))
        try:
            layer = read_layer(file)
        except UserError as error:
            way_out = " Or delete it, to go on with the checkpoint's config." if checkpoint else ""
            raise UserError(f"{error}{way_out}") from None
        layer = replace(layer, values=convert_config(_migrated(layer.values, checkpoint), locator))
        if checkpoint is not None:
            layer = replace(layer, values=_completed(layer, checkpoint.config))
        return cls(layer, checkpoint, run_dir)

    def with_changes(
        self, given: Layer | None, overrides: Mapping[str, Any] | None, used: Collection[str] | None = None
    ) -> RunConfig:
        """The config, with the user's keys on top. It is refused if it still names code of a run that is not trusted.

        `used` names the tables whose code will run. By default that is all of them.
        """
        users_layers = [given] if given else []
        config = combine([self.layer, *users_layers], overrides)
        self.admit_code(config, merged(users_layers, overrides), used)
        return config

    def with_its_game(self, overrides: Mapping[str, Any]) -> RunConfig:
        """The config for playing, at the checkpoint's stage."""
        config = self.with_changes(None, overrides, used=("game", "stages"))
        return without_stages(config, self.checkpoint, overrides)

    def admit_code(self, config: RunConfig, users_values: State, used: Collection[str] | None) -> None:
        """Make the code that `config` has from this run, and not from `users_values`, ready to be imported.

        It is refused unless the run is trusted. If its files are gone, the run's own copies stand in.
        """
        running = trust.needing_trust(config.model_dump(mode="json", include=None if used is None else set(used)))
        users_keys = trust.needing_trust(users_values).keys()
        self.require_trust({key: text for key, text in running.items() if key not in users_keys})
        if self.checkpoint is not None and trust.is_trusted(self.checkpoint):
            stand_in_for_missing_files(running.values(), self.checkpoint)

    def require_trust(self, names: Mapping[str, str]) -> None:
        """Raise UserError unless the code that the run has under these keys may run."""
        in_checkpoint: dict[str, str] = {}
        if self.checkpoint is not None and names:
            in_checkpoint = trust.needing_trust(self.checkpoint.config)
            with suppress(UserError):  # validating spells a reference as `names` has it, if the config is still valid
                in_checkpoint = trust.needing_trust(config_of(self.checkpoint).model_dump(mode="json"))
        trust.require_trust(names, self.run_dir, self.checkpoint, in_checkpoint)


def config_of(checkpoint: Checkpoint) -> RunConfig:
    """The config that a checkpoint was saved with. Its code is not checked for trust."""
    return combine([SavedConfig.of_checkpoint(checkpoint).layer])


def without_stages(config: RunConfig, checkpoint: Checkpoint | None, overrides: Mapping[str, Any]) -> RunConfig:
    """The config of the stage that the run had reached. The user's keys win over the stages' too."""
    if not config.stages:
        return config
    entered = checkpoint.entered_stages if checkpoint else []
    values = config.at_stage(config.stage_number(entered)).model_dump(mode="json", exclude={"stages"})
    if table := config.game.built_in:
        values["game"][built_in.NAME] |= table.keys_for_spaces_of(config.recipe.stages.built_in)
    others = {key: value for key, value in overrides.items() if split_key(key)[0] != "stages"}
    return combine([Layer(values, Path.cwd(), "stage")], others)


def _migrated(values: State, checkpoint: Checkpoint | None) -> State:
    if checkpoint is None:
        return migrate_lone_config(values)
    return migrate_config_file(values, checkpoint.manifest.config, checkpoint.manifest.format)


def _completed(layer: Layer, saved: State) -> State:
    """The values of a config.toml. What it may have lost by accident comes from the checkpoint's config, `saved`."""
    values = layer.values
    if _LAST_TABLE not in values:
        values = with_layer(saved, _with_lost_end(values, saved, is_line_cut=not layer.text.endswith("\n")))
    for path, value in leaves(saved):
        if Mark.KEPT in key_at(path).marks and value is not None and lookup(values, path) is None:
            is_turned_off = lookup(values, path[:-1]) is None and key_at(path[:-1]).default is None
            values = values if is_turned_off else with_key(values, path, value)

    had = dict(flattened(RunConfig().model_dump(mode="json"))) | dict(flattened(layer.values))
    restored = [key.split(".") for key, value in flattened(values) if value != had.get(key)]
    if restored:
        log.warning(
            "%s may have been cut short, so these keep the checkpoint's values: %s. For a default, use --set KEY=none.",
            layer.folder / layer.file,
            ", ".join(dict.fromkeys(".".join(path if path[0] in layer.values else path[:1]) for path in restored)),
        )
    return values


def _with_lost_end(values: State, saved: State, *, is_line_cut: bool) -> State:
    """A file's values, with what a cut may have taken from its last table, and from its last number."""
    last_key = next(reversed(values), "")
    last = values.get(last_key)
    whole = saved.get(last_key)
    if isinstance(last, dict) and isinstance(whole, dict):
        last = _with_lost_end(last, whole, is_line_cut=is_line_cut)
        # Keys are written in the checkpoint's order, so a table that was cut is the start of the saved one.
        written = [name for name, value in whole.items() if value is not None]
        is_its_start = list(last) == written[: len(last)] and last.get("kind") in (None, whole.get("kind"))
        return values | {last_key: whole | last if is_its_start else last}
    if is_line_cut and last is not None and json.dumps(whole).startswith(json.dumps(last).removesuffix(".0")):
        return values | {last_key: whole}  # 5, where 50 was written
    return values
