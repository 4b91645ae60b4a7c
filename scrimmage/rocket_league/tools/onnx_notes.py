"""What a program must know besides the network, to play a Rocket League bot's bare ONNX file."""

import json

from scrimmage.league.players import SavedBot
from scrimmage.rocket_league.game.stages import table_of
from scrimmage.rocket_league.parts.factory import PartSpec
from scrimmage.rocket_league.players.saved_views import saved_game
from scrimmage.training.saved_config import SavedConfig

MIRROR_RULE = (
    "This bot is mirrored. While its car is at x < 0 (blue) or x > 0 (orange), give it the observation and the mask "
    "of the state's mirror image in x, and negate the steer, yaw and roll of its action."
)


def onnx_notes(bot: SavedBot) -> dict[str, str]:
    """Entries for the file's metadata, from the config alone, so that no user's code runs. Another game has none."""
    assert bot.checkpoint is not None
    table = table_of(saved_game(SavedConfig.for_playing(bot.checkpoint)))
    if table is None:
        return {}
    view = table.view(table.largest_team)
    settings = {key: getattr(view, key) for key in ("zero_padding", "tick_skip", "action_delay", "hitbox")}
    parts = {"observation": _described(view.observation), "actions": _described(view.actions)}
    mirror = {"mirror": "true", "mirror_rule": MIRROR_RULE} if view.mirror else {}
    return {"rocket_league": json.dumps(parts | settings)} | mirror


def _described(part: PartSpec) -> dict[str, object]:
    """A user's part is described by its name alone, since the rest may hold private paths."""
    return part._asdict() if part.is_ready else {"function": part.function.rpartition("/")[2]}
