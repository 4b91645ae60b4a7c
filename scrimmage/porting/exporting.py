"""Writes a bot out, as ONNX or for RLBot."""

import json
import logging
import re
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
from scrimmage.porting.onnx_file import to_onnx
from scrimmage.porting.rlbot_code import Files
from scrimmage.porting.rlbot_folder import LOADOUT, fingerprint, is_unedited_loadout, rlbot_files
from scrimmage.rocket_league.players.company import Company
from scrimmage.rocket_league.players.view import View
from scrimmage.training.views import HOW_TO_NAME_A_VIEW, view_of, with_room_for

log = logging.getLogger(__name__)

# The scripts of releases whose settings.json does not say which it came with.
_EARLIER_SCRIPTS = (
    "87a29386995fadac66fabba7a9ad11bf65c5fa23609ee2532d6982d5d07f3422",
    "3dbafe8fe94685891ca40673424548432cb5d39ffe1772bdc8cd5850d14e9e38",
)
_FIXES_IT_LACKS = (
    "it reads the boost pads' timers backwards; it never moves if there is no countdown; and it stops if there are "
    "more cars than it was trained with"
)


def export_onnx(network: Network, out: Path, *, with_mask: bool) -> None:
    """Write a policy as one ONNX file. It takes an action mask if its game had one, or if `with_mask` is set."""
    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise UserError(f"--out {out} should name a file that ends in .onnx. For an RLBot folder, add --rlbot.")
    data = to_onnx(network, with_mask=with_mask or network.role.masked)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, data)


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
    view, roomier = with_room_for(3, view, bot)
    assert roomier is not None
    _try_out(view)
    files = rlbot_files(rebuild(roomier.networks["exported"]), view, steps, out.resolve().name, sample=sample)
    for name, data in _with_the_users_edits(files, out).items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out / name, data)


def _try_out(view: View) -> None:
    """Play it for a moment, so that a view that does not fit the policy shows here and not in RLBot."""
    size = min(view.usual_team_size, 3)
    game = GameConfig.model_validate({"rocket_league": {"teams": [f"{size}v{size}"]}})
    GameRecipe(game=game, role_patterns={}, company=Company({"the bot": view})).probe()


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
        _check_can_play((out / "bot.py").read_bytes(), files, out)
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
    return fingerprint((out / "bot.py").read_bytes()) not in (written, *_EARLIER_SCRIPTS)


def _check_can_play(script: bytes, files: Files, out: Path) -> None:
    if b"rlbot_pilot" in script:
        return  # all that matters is in code/
    settings = json.loads(files["settings.json"])
    way_out = "Rename it, export again, and move your edits to the new one."
    lacks_memory = settings["state_size"] and b"state_size" not in script
    if "action_delay" not in settings or lacks_memory:
        raise UserError(f"{out / 'bot.py'} is an edited earlier script, which cannot play this bot. {way_out}")
    log.warning("%s is edited, so it is kept. It lacks fixes: %s. %s", out / "bot.py", _FIXES_IT_LACKS, way_out)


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
