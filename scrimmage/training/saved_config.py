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
from scrimmage.checkpoints.kept_code import stand_in_for_missing_files, warn_of_edits
from scrimmage.checkpoints.locating import Locator, recorded_origin
from scrimmage.checkpoints.migrations import migrate_config, migrate_lone_config, migrate_references
from scrimmage.checkpoints.named import code_in_config, convert_config
from scrimmage.checkpoints.rookie import NOT_A_RUN, means_rookie
from scrimmage.checkpoints.stages import entered_by, stage_number
from scrimmage.config.layers import Layer, combine, flattened, merged, read_layer, without_none
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.games import built_in
from scrimmage.training.run_folder import RunFolder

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
        """The same, but an import has not trained here, so its game is the one that its config.toml names now."""
        if checkpoint.manifest.reason == "import" and RunFolder(checkpoint.run_dir).config_file.is_file():
            return cls.of_run(checkpoint.run_dir, checkpoint)
        return cls.of_checkpoint(checkpoint)

    @classmethod
    def of_run(cls, run_dir: Path, checkpoint: Checkpoint | None) -> "SavedConfig":
        """The run's config.toml, or failing that the checkpoint's copy."""
        folder = RunFolder(run_dir)
        if not folder.config_file.is_file():
            if means_rookie(run_dir.name, run_dir):
                raise UserError(NOT_A_RUN)
            if checkpoint is None:
                raise UserError(
                    f"{run_dir} holds no run to resume. Give the folder that has config.toml and checkpoints/."
                )
            return cls.of_checkpoint(checkpoint)
        locator = Locator(run_dir, recorded_origin(run_dir))
        try:
            layer = read_layer(folder.config_file)
        except UserError as error:
            way_out = " Or delete it, to go on with the checkpoint's config." if checkpoint else ""
            raise UserError(f"{error}{way_out}") from None
        layer = replace(layer, values=convert_config(_migrated(layer.values, checkpoint), locator))
        if checkpoint is not None:
            layer = replace(layer, values=_mended(layer, checkpoint))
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
        """The config for playing, at the checkpoint's stage. It warns if the game's code has changed since."""
        config = self.with_changes(None, overrides, used=("game", "stages"))
        config = without_stages(config, self.checkpoint, overrides)
        if self.checkpoint is not None:
            warn_of_edits(code_in_config(config.model_dump(mode="json", include={"game"})).values(), self.checkpoint)
        return config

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
            saved = self.of_checkpoint(self.checkpoint).layer
            in_checkpoint = trust.needing_trust(saved.values)
            with suppress(UserError):  # validating spells a reference as `names` has it, if the config is still valid
                in_checkpoint = trust.needing_trust(combine([saved]).model_dump(mode="json"))
        trust.require_trust(names, self.run_dir, self.checkpoint, in_checkpoint)


def without_stages(config: RunConfig, checkpoint: Checkpoint | None, overrides: Mapping[str, Any]) -> RunConfig:
    """The config of the stage that the run had reached. The user's keys win over the stages' too."""
    if not config.stages:
        return config
    entered = entered_by(checkpoint) if checkpoint else []
    values = config.at_stage(stage_number(entered, list(config.stages))).model_dump(mode="json", exclude={"stages"})
    if table := config.game.built_in:
        values["game"][built_in.NAME] |= table.keys_for_spaces_of(config.recipe.stages.built_in)
    others = {key: value for key, value in overrides.items() if not key.startswith("stages")}
    return combine([Layer(values, Path.cwd(), "stage")], others)


def _migrated(values: State, checkpoint: Checkpoint | None) -> State:
    """The values of a config.toml, which does not say what format it has."""
    if checkpoint is None:
        return migrate_lone_config(values)
    values = migrate_config(migrate_references(values), checkpoint.manifest.format)
    table = built_in.table_in(values)
    saved = built_in.table_in(checkpoint.config) or {}
    for key in built_in.table_keys().kept_by_a_run:
        if table is not None and key in saved:
            table.setdefault(key, saved[key])
    return values


def _mended(layer: Layer, checkpoint: Checkpoint) -> State:
    """The file's values, with what they lack through no wish of the user's taken from the checkpoint."""
    saved = checkpoint.config
    values = _with_nulls_of(saved, layer.values)
    mended = _with_lost_end(saved, values, layer) if _LAST_TABLE not in values else values
    # Whatever has become of the file, a missing line must not delete checkpoints.
    if isinstance(mended.get("checkpoint", {}), dict):
        keeping = {key: value for key, value in saved["checkpoint"].items() if key.startswith(("keep_", "best_"))}
        mended = mended | {"checkpoint": without_none(keeping) | mended.get("checkpoint", {})}

    had = dict(flattened(values))
    defaults = dict(flattened(RunConfig().model_dump(mode="json")))
    restored = [key for key, value in flattened(mended) if value != had.get(key, defaults.get(key))]
    if restored:
        tables = dict.fromkeys(key if key.partition(".")[0] in values else key.partition(".")[0] for key in restored)
        log.warning(
            "%s may have been cut short, so these keep the checkpoint's values: %s. For a default, use --set KEY=none.",
            layer.folder / layer.file,
            ", ".join(tables),
        )
    return mended


def _with_lost_end(saved: State, values: State, layer: Layer) -> State:
    """Fill in a file that was cut short: its last line, the rest of its last table, and all that came after."""
    filled = _with_last_table_filled(saved, values, is_line_cut=not layer.text.endswith("\n"))
    return merged([replace(layer, values=without_none(saved)), replace(layer, values=filled)])


def _with_last_table_filled(saved: State, values: State, *, is_line_cut: bool) -> State:
    """Scrimmage writes keys in the checkpoint's order. So a last table that is the start of the saved one was cut."""
    last_key = next(reversed(values), "")
    last_value = values.get(last_key)
    saved_value = saved.get(last_key)
    if isinstance(last_value, dict) and isinstance(saved_value, dict):
        table = _with_last_table_filled(saved_value, last_value, is_line_cut=is_line_cut)
        is_same_table = list(table) == list(without_none(saved_value))[: len(table)]
        is_same_table &= table.get("kind") in (None, saved_value.get("kind"))
        return values | {last_key: without_none(saved_value) | table if is_same_table else table}
    if is_line_cut and last_key and json.dumps(saved_value).startswith(json.dumps(last_value).removesuffix(".0")):
        return values | {last_key: saved_value}  # 5, where 50 was written
    return values


def _with_nulls_of(saved: Any, values: Any, key: str = "") -> Any:
    """Format 1 left the nulls in `kwargs` out of config.toml. Its checkpoints have them."""
    if key == "kwargs" and isinstance(saved, dict) and without_none(saved) == values:
        return saved
    if isinstance(saved, dict) and isinstance(values, dict) and key != "kwargs":
        return {name: _with_nulls_of(saved.get(name), child, name) for name, child in values.items()}
    return values
