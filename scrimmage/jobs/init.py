"""The first files of a new bot. The config's comments are its keys' own descriptions."""

import json
import re
from pathlib import Path

from pydantic import BaseModel

from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.settings import subtables
from scrimmage.core.state import State

_DEFAULT = object()  # shown, and commented out
_LEARNING: dict[str, State] = {
    "coordinator": {"workers": _DEFAULT},
    "policy": {"hidden": [256, 256], "normalize_observations": _DEFAULT},
    "learner": {
        **{"kind": "ppo", "steps_per_iteration": 8192, "batch_size": 1024, "epochs": 2},
        **{"lr": [[0, 1e-3], ["2M", 3e-4]], "gamma": 0.98, "entropy_coef": _DEFAULT},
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
    source = (Path(__file__).parents[1] / "templates" / f"game_{game}.py.txt").read_text("utf-8")
    files = {
        folder / "bot.toml": _commented({"": {"total_steps": "2M", "seed": _DEFAULT}} | _GAMES[game] | _LEARNING),
        folder / "game.py": source,
    }
    for path in files:
        if path.exists() or folder.is_file():
            raise UserError(
                f"{folder if folder.is_file() else path} exists already, and is left alone. Give another folder."
            )
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, "utf-8")
    return folder / "bot.toml"


def _commented(tables: dict[str, State]) -> str:
    lines = [
        "# scrimmage train bot.toml",
        '# Counts may be written "50k" or "2M". A list of [step, value] points is a schedule.',
    ]
    for path, values in tables.items():
        model: type[BaseModel] = RunConfig
        for name in path.split(".") if path else ():
            model = subtables(model.model_fields[name].annotation)[0]
        lines += ["", f"[{path}]", f"# {model.__doc__}", ""] if path else [""]
        for key, value in values.items():
            field = model.model_fields.get(key)
            lines += [f"# {field.description}"] if field else []
            is_default = field is not None and value is _DEFAULT
            shown = (2 if field.default is None else field.default) if field and is_default else value
            lines.append(f"{'# ' * is_default}{key} = {_toml(shown)}")
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    return re.sub(r'"(\w+)": ', r"\1 = ", json.dumps(value))
