"""The first files of a new bot. A recipe has its preset's comments, and a bare game its keys' descriptions."""

from collections.abc import Sequence
from pathlib import Path

import tomlkit
from pydantic import BaseModel
from tomlkit.items import Table

from scrimmage.config.layers import presets
from scrimmage.config.run import RunConfig
from scrimmage.config.toml_items import toml_item
from scrimmage.core.errors import UserError
from scrimmage.core.settings import subtables
from scrimmage.core.state import State

_DEFAULT = object()  # stands for a key's default, which is shown commented out
_EXAMPLE = 2  # shown in place of a default of None, which TOML cannot write

Tables = dict[str, State]  # by dotted name; "" is the top level

_PRESETS = {"1v1": "rocket_1v1_match", "2v2": "rocket_2v2_match", "rookie": "rocket_1v1_onward"}
_REWARDS_HEADER = "[game.rocket_league.rewards]\n"
_OWN_REWARD = '# high_touch = { weight = 1, function = "game.py:high_touch" }\n'

# The other choices of --game are bare kickoffs. They learn alike, and differ in how the game is built.
_LEARNING: Tables = {
    "": {"total_steps": "2M", "seed": _DEFAULT},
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
_GAMES: dict[str, Tables] = {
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
    """Write bot.toml and game.py into `folder`, and return the path of bot.toml. `game` is a choice of --game."""
    if game in _PRESETS:
        config = _with_own_reward(_PRESETS[game])
        template = "game_match.py.txt"
    else:
        config = _commented_config(_GAMES[game] | _LEARNING)
        template = f"game_{game}.py.txt"
    files = {
        folder / "bot.toml": config,
        folder / "game.py": (Path(__file__).parents[1] / "templates" / template).read_text("utf-8"),
    }
    in_the_way = [folder] if folder.is_file() else [path for path in files if path.exists()]
    if in_the_way:
        raise UserError(f"{in_the_way[0]} exists already, and is left alone. Give another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, "utf-8")
    return folder / "bot.toml"


def _with_own_reward(preset: str) -> str:
    """The preset as it is written, with its comments, and a line that turns on the reward of game.py."""
    text = presets()[preset].read_text("utf-8")
    return text.replace(_REWARDS_HEADER, _REWARDS_HEADER + _OWN_REWARD)


def _commented_config(tables: Tables) -> str:
    document = tomlkit.document()
    document.add(tomlkit.comment("scrimmage train bot.toml"))
    document.add(tomlkit.comment('Counts may be written "50k" or "2M". A list of [step, value] points is a schedule.'))
    document.add(tomlkit.nl())
    _add_keys(document, RunConfig, tables[""])
    for dotted_name, values in tables.items():
        if not dotted_name:
            continue
        path = dotted_name.split(".")
        model = _model_at(path)
        table = _add_table(document, path)
        table.add(tomlkit.comment(str(model.__doc__)))
        table.add(tomlkit.nl())
        _add_keys(table, model, values)
    return document.as_string()


def _model_at(path: Sequence[str]) -> type[BaseModel]:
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
            shown = toml_item(_EXAMPLE if default is None else default, inline=True)
            table.add(tomlkit.comment(f"{key} = {shown.as_string()}"))
        else:
            table.add(key, toml_item(value, inline=True))
