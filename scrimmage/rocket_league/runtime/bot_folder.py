"""Reads an exported folder: its settings, and the parts in code/."""

import json
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from scrimmage.core.state import State
from scrimmage.rocket_league.physics.geometry import MOST_CARS_A_TEAM
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.runtime.driver import Bot, CarPolicy
from scrimmage.usercode.code import live_code


def read_settings(folder: Path) -> State:
    settings: State = json.loads((folder / "settings.json").read_bytes())
    return settings


def bot_in(folder: Path, policy: CarPolicy) -> Bot:
    """The folder's view with this policy, loaded for every team size, since there is no time for that in play."""
    bot = Bot(View.from_json(read_settings(folder)["view"]), policy, partial(_find, folder.resolve() / "code"))
    for team_size in range(1, MOST_CARS_A_TEAM + 1):
        bot.prepare(team_size)
    return bot


def _find(code: Path, reference: str, key: str) -> Any:
    """A file is imported as in training, so it may have any name, and gets the modules of its own folder."""
    location, _, name = reference.rpartition(":")
    module = live_code().import_file(code / location) if location.endswith(".py") else import_module(location)
    return getattr(module, name)
