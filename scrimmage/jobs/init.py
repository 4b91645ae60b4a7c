"""The first files of a new bot. The config's comments are its keys' own descriptions."""

from pathlib import Path

import tomlkit
from pydantic import BaseModel
from tomlkit.items import Table

from scrimmage.config.run import RunConfig
from scrimmage.config.toml_items import toml_item
from scrimmage.core.errors import UserError
from scrimmage.core.settings import subtables
from scrimmage.core.state import State

_DEFAULT = object()  # stands for a key's default, which is shown commented out
_EXAMPLE = 2  # shown in place of a default of None, which TOML cannot write

# What bot.toml sets. Tables are listed by their dotted names.
_TOP_LEVEL: State = {"total_steps": "2M", "seed": _DEFAULT}
_LEARNING: dict[str, State] = {
    "coordinator": {"workers": _DEFAULT},
    "policy": {"hidden": [256, 256], "normalize_observations": _DEFAULT},
    "learner": {
        "kind": "ppo",
        "steps_per_iteration": 8192,
        "batch_size": 1024,
        "epochs": 2,
        "lr": [[0, 1e-3], ["2M", 3e-4]],
        "gamma": 0.98,
        "entropy_coef": _DEFAULT,
    },
    "league": {"past": _DEFAULT, "snapshot_every_steps": "200k"},
    "checkpoint": {"every_steps": "250k", "keep_last": _DEFAULT},
}
_GAMES: dict[str, dict[str, State]] = {
    "rlgym": {"game": {"factory": "game.py:build", "shared": {"touch_weight": [[0, 1], ["2M", 0.2]]}}},
    "arrays": {
        "game.rocket_league": {"teams": ["1v1"], "max_seconds": 10, "mask_actions": _DEFAULT},
        "game.rocket_league.rewards": {
            "goal": 10,
            "touch": [[0, 1], ["2M", 0.2]],
            "chase": {"weight": 0.1, "function": "game.py:chase"},
        },
    },
}


def init(folder: Path, game: str) -> Path:
    """Write bot.toml and game.py into `folder`, and return the path of bot.toml. `game` is "rlgym" or "arrays"."""
    template = Path(__file__).parents[1] / "templates" / f"game_{game}.py.txt"
    files = {
        folder / "bot.toml": _commented_config(_GAMES[game] | _LEARNING),
        folder / "game.py": template.read_text("utf-8"),
    }
    in_the_way = [folder] if folder.is_file() else [path for path in files if path.exists()]
    if in_the_way:
        raise UserError(f"{in_the_way[0]} exists already, and is left alone. Give another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, "utf-8")
    return folder / "bot.toml"


def _commented_config(tables: dict[str, State]) -> str:
    document = tomlkit.document()
    document.add(tomlkit.comment("scrimmage train bot.toml"))
    document.add(tomlkit.comment('Counts may be written "50k" or "2M". A list of [step, value] points is a schedule.'))
    document.add(tomlkit.nl())
    _add_keys(document, RunConfig, _TOP_LEVEL)
    for dotted_name, values in tables.items():
        path = dotted_name.split(".")
        model = _model_at(path)
        table = _add_table(document, path)
        table.add(tomlkit.comment(str(model.__doc__)))
        table.add(tomlkit.nl())
        _add_keys(table, model, values)
    return document.as_string()


def _model_at(path: list[str]) -> type[BaseModel]:
    """The class that describes a table. Where there are several kinds, the first."""
    model: type[BaseModel] = RunConfig
    for name in path:
        model = subtables(model.model_fields[name].annotation)[0]
    return model


def _add_table(document: tomlkit.TOMLDocument, path: list[str]) -> Table:
    """Add an empty table. Missing tables above it are added too, without headers of their own."""
    parent: tomlkit.TOMLDocument | Table = document
    for name in path[:-1]:
        parent = parent.setdefault(name, tomlkit.table(is_super_table=True))
    table = tomlkit.table()
    parent.add(path[-1], table)
    if len(parent) > 1:
        table.trivia.indent = "\n"  # a blank line above the header, which tomlkit leaves out after a comment
    return table


def _add_keys(table: tomlkit.TOMLDocument | Table, model: type[BaseModel], values: State) -> None:
    """Add each key under its description. Keys that the user names, such as rewards, have none."""
    for key, value in values.items():
        if key in model.model_fields:
            table.add(tomlkit.comment(str(model.model_fields[key].description)))
        if value is _DEFAULT:
            default = model.model_fields[key].default
            shown = toml_item(_EXAMPLE if default is None else default)
            table.add(tomlkit.comment(f"{key} = {shown.as_string()}"))
        else:
            table.add(key, toml_item(value, inline=True))
