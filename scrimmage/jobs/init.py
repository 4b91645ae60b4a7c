"""Writes the first files of a new bot, from a preset or from templates."""

import logging
from pathlib import Path

from scrimmage.config.layers import presets
from scrimmage.core.errors import UserError
from scrimmage.core.nvidia import find_card

log = logging.getLogger(__name__)

_PRESETS = {
    "1v1": "rocket_1v1_match",
    "gpu": "rocket_1v1_gpu",
    "2v2": "rocket_2v2_match",
    "teams": "rocket_teams",
    "rookie": "rocket_1v1_onward",
}
_REWARDS_HEADER = "[game.rocket_league.rewards]\n"
_OWN_REWARD = '# high_touch = { weight = 1, function = "game.py:high_touch" }\n'


def default_game() -> str:
    """The choice of --game that suits this machine."""
    card = find_card()
    if card is None:
        return "1v1"
    if cause := card.why_it_cannot_run_warp:
        log.info("Choosing the recipe for a CPU. The game cannot play on the %s, because %s.", card.name, cause)
        return "1v1"
    return "gpu"


def init(folder: Path, game: str) -> Path:
    """Write bot.toml and game.py into `folder`, and return the path of bot.toml. `game` is a choice of --game."""
    if game in _PRESETS:
        config = presets()[_PRESETS[game]].read_text("utf-8").replace(_REWARDS_HEADER, _REWARDS_HEADER + _OWN_REWARD)
        code = _template("game_match.py")
    else:  # the other choices learn alike, and differ only in how the game is built
        config = _template("bot.toml").replace("GAME_TABLES", _template(f"game_{game}.toml"))
        code = _template(f"game_{game}.py")
    files = {folder / "bot.toml": config, folder / "game.py": code}
    in_the_way = [folder] if folder.is_file() else [path for path in files if path.exists()]
    if in_the_way:
        raise UserError(f"{in_the_way[0]} exists already, and is left alone. Give another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, "utf-8")
    return folder / "bot.toml"


def _template(name: str) -> str:
    return (Path(__file__).parents[1] / "templates" / f"{name}.txt").read_text("utf-8")
