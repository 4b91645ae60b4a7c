"""Writes a bot's folder for RLBot, or brings it up to date."""

import json
import logging
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from scrimmage.checkpoints.durable import write_atomically
from scrimmage.core.errors import UserError
from scrimmage.games.config import GameConfig
from scrimmage.games.factory import GameRecipe
from scrimmage.league.players import SavedBot
from scrimmage.policies.network import Network
from scrimmage.policies.snapshots import rebuild
from scrimmage.rocket_league.physics.geometry import MOST_CARS_A_TEAM
from scrimmage.rocket_league.players.guests import ExtraViews
from scrimmage.rocket_league.players.saved_views import HOW_TO_NAME_A_VIEW, view_of, with_room_for
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.runtime.rlbot_pilot import Pilot
from scrimmage.rocket_league.tools.rlbot_code import Files
from scrimmage.rocket_league.tools.rlbot_folder import LOADOUT, fingerprint, is_unedited_loadout, rlbot_files

log = logging.getLogger(__name__)


def export_rlbot(network: Network, bot: SavedBot, out: Path, overrides: Mapping[str, Any], *, sample: bool) -> None:
    """Write a folder that RLBot can run, with one of the bot's networks and its view.

    An earlier export in `out` is brought up to date, and keeps what the user has edited.
    """
    if not _can_export_to(out):
        raise UserError(f"{out} holds other files. Give --out a new folder.")
    assert bot.checkpoint is not None
    steps = bot.checkpoint.manifest.steps
    bot = bot._replace(networks={"exported": network.snapshot()})
    view = view_of(bot, overrides)
    if view is None:
        raise UserError(
            "RLBot needs the built-in Rocket League or a plain RLGym env of it, and this bot records no game of that "
            f"kind. {HOW_TO_NAME_A_VIEW} Or export it as ONNX."
        )
    view, roomier = with_room_for(MOST_CARS_A_TEAM, view, bot)
    assert roomier is not None
    _trial_run(view)
    files = rlbot_files(rebuild(roomier.networks["exported"]), view, steps, out.resolve().name, sample=sample)
    files = _with_the_users_edits(files, out)
    shutil.rmtree(out / "code" / "scrimmage", ignore_errors=True)  # an earlier export may have had other modules
    for name, data in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out / name, data)


def _trial_run(view: View) -> None:
    """Play the view briefly, so that a view that does not fit the policy fails here and not in RLBot."""
    size = min(view.usual_team_size, MOST_CARS_A_TEAM)
    game = GameConfig.model_validate({"rocket_league": {"simulator": "rocketsim", "teams": [f"{size}v{size}"]}})
    ExtraViews({"the bot": view}).added_to(GameRecipe(game=game, role_patterns={})).probe()


def _can_export_to(out: Path) -> bool:
    """Whether `out` is new, an empty folder, or an earlier export."""
    if not out.exists():
        return True
    if out.is_file():
        return False
    is_earlier_export = (out / "settings.json").is_file() and (out / "policy.onnx").is_file()
    return is_earlier_export or not any(out.iterdir())


def _with_the_users_edits(files: Files, out: Path) -> Files:
    """The files to write. Those that users edit are left alone, or only added to."""
    files = dict(files)
    if (out / "bot.py").is_file() and _is_edited(out):
        _check_can_play(out / "bot.py")
        del files["bot.py"]
    if (out / LOADOUT).is_file() and not is_unedited_loadout((out / LOADOUT).read_bytes()):
        del files[LOADOUT]
    if (out / "bot.toml").is_file():
        files["bot.toml"] = _with_a_loadout(out / "bot.toml")
    if (out / "requirements.txt").is_file():
        files["requirements.txt"] = _with_missing_lines(
            (out / "requirements.txt").read_bytes(), files["requirements.txt"]
        )
    return files


def _is_edited(out: Path) -> bool:
    written = None
    with suppress(ValueError, AttributeError):
        written = json.loads((out / "settings.json").read_bytes()).get("script")
    return fingerprint((out / "bot.py").read_bytes()) != written


def _check_can_play(script: Path) -> None:
    if Pilot.__module__.encode() not in script.read_bytes():
        raise UserError(
            f"{script} is edited, and does not import Pilot from {Pilot.__module__}, so it cannot play this bot. "
            "Correct its import. Or rename it, export again, and move your edits to the new one."
        )


def _with_a_loadout(bot_toml: Path) -> bytes:
    text = bot_toml.read_bytes()
    try:
        document = tomlkit.parse(text.decode("utf-8-sig"))
        if "loadout_file" in document["settings"]:
            return text
        document["settings"]["loadout_file"] = LOADOUT
    except (TOMLKitError, UnicodeDecodeError, TypeError):
        log.warning('%s cannot be read. Add loadout_file = "%s" to its [settings].', bot_toml, LOADOUT)
        return text
    return tomlkit.dumps(document).encode()


def _with_missing_lines(old: bytes, new: bytes) -> bytes:
    def package(line: bytes) -> bytes:
        return re.split(rb"[^\w.-]", line.strip().lstrip(b"\xef\xbb\xbf# "))[0].lower().replace(b"_", b"-")

    known = set(map(package, old.splitlines()))
    missing = [line for line in new.splitlines(keepends=True) if package(line) not in known]
    return old.rstrip(b"\r\n") + b"\n" + b"".join(missing) if missing else old
