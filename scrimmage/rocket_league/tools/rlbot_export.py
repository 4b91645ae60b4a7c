"""Writes a bot's folder for RLBot, or brings it up to date."""

import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.games.config import GameConfig
from scrimmage.games.factory import GameRecipe
from scrimmage.league.players import SavedBot
from scrimmage.policies.network import Network
from scrimmage.policies.snapshots import rebuild
from scrimmage.rocket_league.physics.geometry import MOST_CARS_A_TEAM
from scrimmage.rocket_league.players.guests import ExtraViews
from scrimmage.rocket_league.players.saved_views import HOW_TO_NAME_A_VIEW, view_of, with_room_for
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.runtime.rlbot_start import ENVIRONMENT, unmet
from scrimmage.rocket_league.tools.rlbot_edits import outdated_code, with_the_users_edits
from scrimmage.rocket_league.tools.rlbot_folder import rlbot_files
from scrimmage.rocket_league.tools.rlbot_inputs import refuse_unknown_inputs
from scrimmage.rocket_league.tools.rlbot_writing import SCRATCH, write_all

log = logging.getLogger(__name__)

_LOAD_THE_PARTS = """
import pathlib, sys, types
sys.path.insert(0, str(pathlib.Path("code").resolve()))
from scrimmage.rocket_league.runtime.rlbot_pilot import bot_in
bot_in(pathlib.Path(), types.SimpleNamespace(reset=lambda: None))
"""


def export_rlbot(network: Network, bot: SavedBot, out: Path, overrides: Mapping[str, Any], *, sample: bool) -> None:
    """Write a folder that RLBot can run, with one of the bot's networks and its view.

    An earlier export in `out` is brought up to date, and keeps what the user has edited or added.
    """
    out = out.resolve()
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
    view, bot = with_room_for(MOST_CARS_A_TEAM, view, bot)
    _trial_run(view)
    refuse_unknown_inputs(view)
    files = rlbot_files(rebuild(bot.networks["exported"]), view, steps, out, sample=sample)
    try:
        write_all(out, with_the_users_edits(files, out), outdated_code(files, out))
    except OSError as error:
        raise ScrimmageError(
            f"{out} could not be written, and is as it was: {error}. It needs free space on its disk, and no other "
            "program may have its files open."
        ) from None
    _say_what_is_missing(out, view)


def _trial_run(view: View) -> None:
    """Play the view briefly, so that a view that does not fit the policy fails here and not in RLBot."""
    size = view.trial_team_size
    game = GameConfig.model_validate({"rocket_league": {"simulator": "rocketsim", "teams": [f"{size}v{size}"]}})
    ExtraViews({"the bot": view}).added_to(GameRecipe(game=game, role_patterns={})).probe()


def _can_export_to(out: Path) -> bool:
    """Whether `out` is new, an empty folder, or an earlier export, which may have been killed."""
    if not out.exists():
        return True
    if out.is_file():
        return False
    is_earlier_export = (out / "settings.json").is_file() and (out / "policy.onnx").is_file()
    return is_earlier_export or (out / SCRATCH).is_dir() or not any(out.iterdir())


def _say_what_is_missing(out: Path, view: View) -> None:
    if missing := unmet((out / "requirements.txt").read_bytes()):
        command = f'"{out / "run_bot.cmd"}"' if os.name == "nt" else f"sh {shlex.quote(str(out / 'run_bot.sh'))}"
        log.warning(
            "This Python lacks %s. The bot's first start installs its packages into its %s, which needs the internet "
            "and takes a minute. To do that now, run: %s install",
            " and ".join(missing),
            ENVIRONMENT,
            command,
        )
    if not view.has_only_ready_parts and (error := _error_of_the_parts_in(out)):
        log.warning(
            "The bot cannot start yet, since its parts do not load from its folder: %s\nCopy the files that they need "
            "into %s. Of Scrimmage, they can import only the names of scrimmage.rocket_league that are for parts.",
            error,
            out / "code",
        )


def _error_of_the_parts_in(out: Path) -> str | None:
    """Why the parts do not load, or None. They are tried in a new process, which has only the folder's files."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [sys.executable, "-B", "-P", "-X", "utf8", "-c", _LOAD_THE_PARTS]
    done = subprocess.run(command, cwd=out, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    if not done.returncode:
        return None
    return done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {done.returncode}"
