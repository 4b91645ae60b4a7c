"""What a program must know besides the network, to play a Rocket League bot's bare ONNX file."""

import json

from scrimmage.config.layers import combine
from scrimmage.league.players import SavedBot
from scrimmage.rocket_league.game.stages import table_of
from scrimmage.rocket_league.parts.factory import PartSpec
from scrimmage.rocket_league.players.view import View
from scrimmage.training.saved_config import SavedConfig, without_stages

MIRROR_RULE = (
    "This bot is mirrored. While its car is at x < 0 (blue) or x > 0 (orange), give it the observation and the mask "
    "of the state's mirror image in x, and negate the steer, yaw and roll of its action."
)


def onnx_notes(bot: SavedBot) -> dict[str, str]:
    """Entries for the file's metadata. There are none for another game."""
    view = _view_without_code(bot)
    if view is None:
        return {}
    settings = {key: getattr(view, key) for key in ("zero_padding", "tick_skip", "action_delay", "hitbox")}
    parts = {"observation": _described(view.observation), "actions": _described(view.actions)}
    mirror = {"mirror": "true", "mirror_rule": MIRROR_RULE} if view.mirror else {}
    return {"rocket_league": json.dumps(parts | settings)} | mirror


def _view_without_code(bot: SavedBot) -> View | None:
    """From the config alone, so that none of the user's code runs."""
    if bot.view or bot.checkpoint is None:
        return View.from_json(bot.view) if bot.view else None
    game = without_stages(combine([SavedConfig.for_playing(bot.checkpoint).layer]), bot.checkpoint, {}).game
    table = table_of(game)
    return table.view(table.largest_team) if table else None


def _described(part: PartSpec) -> dict[str, object]:
    """Of a user's part only the name, since the rest may hold this machine's paths."""
    return {"function": part.function.rpartition("/")[2]} if ":" in part.function else part._asdict()
