"""The files of a folder that RLBot v5 can run. It needs neither torch nor Scrimmage."""

import hashlib
import json
import os
import sys
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path

import tomlkit

from scrimmage.core.errors import UserError
from scrimmage.policies.network import Network
from scrimmage.porting.onnx_file import FixedRowsError, to_onnx
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.runtime.rlbot_start import ENVIRONMENT
from scrimmage.rocket_league.tools.rlbot_code import Files, requirements, scrimmage_code, users_code
from scrimmage.rocket_league.tools.rlbot_config import LOADOUT, LOGO, bob_toml, bot_config, loadout, logo, slug_of

_TEMPLATES = Path(__file__).with_name("templates")
_NOT_FOR_GIT = ("__pycache__/", f"/{ENVIRONMENT}/", "/bob_build/", "/build/", "/dist/", "/program/", "/python.txt")


def rlbot_files(network: Network, view: View, steps: int, out: Path, *, sample: bool) -> Files:
    """Every file of a new folder at `out`, whose name is the bot's.

    bot.py plays policy.onnx as settings.json says, and imports from code/, which also holds the user's own files.
    """
    if sample and network.role.action.kind != "discrete":
        raise UserError(f"--sample is for discrete actions, and this policy has {network.role.action}. Leave it out.")
    packages = requirements(view)
    view, own_code = users_code(view)
    settings = {
        "view": view.to_json(),
        "sample": sample,
        "state_size": sum(column.shape[0] for column in network.state_columns.values()),
    }
    policy = _policy(network, with_mask=view.role.masked)
    name = out.name.encode(errors="replace").decode()  # a folder's name need not be text
    agent_id = _agent_id(out, policy, json.dumps(settings).encode(), *own_code.values())
    config = bot_config(name, agent_id, view, steps, _weights_of_the_actor(network))

    editable = {
        "bot.py": _template("rlbot_bot.py"),
        "run_bot.sh": _template("rlbot_run.sh"),
        "run_bot.cmd": _template("rlbot_run.cmd").replace(b"\n", b"\r\n"),  # cmd misses labels otherwise
        "bot.spec": _template("rlbot_bot.spec"),
        "bob.toml": bob_toml(name),
        ".gitignore": _lines(_NOT_FOR_GIT),
        ".gitattributes": _lines(["* -text"]),  # or git would change the scripts' line endings
        LOADOUT: loadout(view.hitbox),
    }
    code = {f"code/{path}": data for path, data in (own_code | scrimmage_code()).items()}
    written = {  # by which the next export knows what the user has changed
        "editable": {path: text_hash(data) for path, data in editable.items()},
        "config": config,
        "requirements": packages,
        "code": [f"code/{path}" for path in own_code],
    }
    others = {
        LOGO: logo(agent_id),
        "bot.toml": tomlkit.dumps(config).encode(),
        "requirements.txt": _lines(packages),
        "python.txt": os.fsencode(sys.executable + os.linesep),
        "policy.onnx": policy,
        "settings.json": json.dumps({"agent_id": agent_id} | settings | {"written": written}, indent=1).encode(),
    }
    return editable | code | others


def text_hash(text: bytes) -> str:
    """A hash that stays the same when an editor or git changes the line endings."""
    return hashlib.sha256("\n".join(text.decode("utf-8-sig", "replace").splitlines()).encode() + b"\n").hexdigest()


def _policy(network: Network, *, with_mask: bool) -> bytes:
    try:
        return to_onnx(network, with_mask=with_mask)
    except FixedRowsError:  # a bot needs only one
        return to_onnx(network, with_mask=with_mask, is_for_one_row=True)


def _agent_id(out: Path, *contents: bytes) -> str:
    """The bot's id, such as scrimmage/my-bot/3f9a61c2. RLBot may swap the cars of bots that share one.

    The folder's path alone would not do: a copy of the folder keeps the id, and the next export is another bot.
    """
    version = hashlib.sha256(b"\0".join([os.fsencode(out), *contents])).hexdigest()[:8]
    return f"scrimmage/{slug_of(out.name)}/{version}"


def _weights_of_the_actor(network: Network) -> int:
    actor = deepcopy(network)
    actor.drop_critic()
    return sum(each.numel() for each in actor.parameters())


def _template(name: str) -> bytes:
    return (_TEMPLATES / f"{name}.txt").read_bytes().replace(b"\r\n", b"\n")


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
