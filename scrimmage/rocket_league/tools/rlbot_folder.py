"""The files of a folder that RLBot v5 can run. It needs neither torch nor Scrimmage."""

import hashlib
import json
import re
from dataclasses import replace
from pathlib import Path

import tomlkit

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import RoleSpec
from scrimmage.policies.network import Network
from scrimmage.porting.onnx_file import to_onnx
from scrimmage.rocket_league.parts.factory import PartSpec
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.tools.rlbot_code import Files, requirements, scrimmage_code, users_code

LOADOUT = "loadout.toml"

_CAR_IDS = {"octane": 23, "dominus": 403, "plank": 1691, "breakout": 22, "hybrid": 31, "merc": 30}


def rlbot_files(network: Network, view: View, steps: int, name: str, *, sample: bool) -> Files:
    """Every file of the folder for a bot called `name`.

    bot.py plays policy.onnx as settings.json says, and imports from code/, which also holds the user's own files.
    """
    if sample and network.role.action.kind != "discrete":
        raise UserError(f"--sample is for discrete actions, and this policy has {network.role.action}. Leave it out.")
    assert view.spaces is not None
    role = RoleSpec.from_json(view.spaces)
    agent_id = _agent_id(name)
    modules, own_code = users_code(view)
    specs = {key: getattr(view, key) for key in ("observation", "actions", "shared_info")}
    specs = {
        key: spec and PartSpec(modules.get(spec.function, spec.function), spec.kwargs) for key, spec in specs.items()
    }
    view = replace(view, code={}, **specs)

    script = (Path(__file__).parent / "templates" / "rlbot_bot.py.txt").read_bytes()
    settings = {
        "agent_id": agent_id,
        "view": view.to_json(),
        "spaces": role.to_json(),
        "sample": sample,
        "state_size": sum(column.shape[0] for column in network.state_columns.values()),
        "script": fingerprint(script),
    }
    files = {
        "bot.py": script,
        "bot.toml": _bot_toml(name, agent_id, steps).encode(),
        LOADOUT: _loadout(view.hitbox),
        "settings.json": json.dumps(settings, indent=1).encode(),
        "requirements.txt": "".join(f"{line}\n" for line in requirements(view, own_code)).encode(),
        "policy.onnx": to_onnx(network, with_mask=role.masked),
    }
    return files | {f"code/{path}": data for path, data in (own_code | scrimmage_code()).items()}


def fingerprint(script: bytes) -> str:
    """A hash that stays the same when an editor or git changes the line endings."""
    return hashlib.sha256("\n".join(script.decode("utf-8-sig", "replace").splitlines()).encode() + b"\n").hexdigest()


def is_unedited_loadout(text: bytes) -> bool:
    return fingerprint(text) in [fingerprint(_loadout(hitbox)) for hitbox in _CAR_IDS]


def _loadout(hitbox: str) -> bytes:
    return tomlkit.dumps({f"{team}_loadout": {"car_id": _CAR_IDS[hitbox]} for team in ("blue", "orange")}).encode()


def _agent_id(name: str) -> str:
    """The id by which RLBot knows the bot, such as scrimmage/my-bot."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return f"scrimmage/{slug or 'bot'}"


def _bot_toml(name: str, agent_id: str, steps: int) -> str:
    """The file that tells RLBot what the bot is called and how to start it."""
    settings = {
        "name": name,
        "agent_id": agent_id,
        "loadout_file": LOADOUT,
        "run_command": "python bot.py",
        "run_command_linux": "python3 bot.py",
    }
    details = {"description": f"Trained with Scrimmage for {steps:,} steps.", "language": "Python"}
    return tomlkit.dumps({"settings": settings, "details": details})
