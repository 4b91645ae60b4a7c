"""The files that describe a bot to RLBot and to the botpack: bot.toml, bob.toml, the loadout and the logo."""

import colorsys
import hashlib
import re
import struct
import zlib

import numpy as np
import tomlkit

from scrimmage.core.state import State
from scrimmage.rocket_league.physics.geometry import COLOURS
from scrimmage.rocket_league.players.view import View

LOADOUT = "loadout.toml"
LOGO = "logo.png"
CAR_IDS = {"octane": 23, "dominus": 403, "plank": 1691, "breakout": 22, "hybrid": 31, "merc": 30}

_LOGO_PIXELS = 256


def slug_of(name: str) -> str:
    """The name in letters that are safe in an id or a path, such as my-bot."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "bot"


def bot_config(name: str, agent_id: str, view: View, steps: int, weights: int) -> State:
    """The tables of bot.toml. RLBot runs the commands through a shell, in the folder, so they hold no name or path."""
    settings = {
        "name": name,
        "agent_id": agent_id,
        "loadout_file": LOADOUT,
        "logo_file": LOGO,
        "run_command": r".\run_bot.cmd",
        "run_command_linux": "sh run_bot.sh",
    }
    details = {
        "description": "Exported from Scrimmage" + (f", after {steps:,} steps of training." if steps else "."),
        "fun_fact": f"Its network has {weights:,} weights, and decides once in {view.tick_skip} ticks.",
        "source_link": "Not published yet",
        "developer": "A user of Scrimmage",
        "language": "Python",
        "tags": ["1v1", "teamplay"] if view.usual_team_size > 1 else ["1v1"],
    }
    return {"settings": settings, "details": details}


def bob_toml(name: str) -> bytes:
    """The config of bob, the program that builds the botpack."""
    builder = {"builder_type": "pyinstaller", "entry_file": "bot.spec"}
    build = {"project_name": slug_of(name), "bot_configs": ["bot.toml"], "builder_config": builder}
    return tomlkit.dumps({"config": [build]}).encode()


def loadout(hitbox: str) -> bytes:
    return tomlkit.dumps({f"{team}_loadout": {"car_id": CAR_IDS[hitbox]} for team in COLOURS}).encode()


def logo(agent_id: str) -> bytes:
    """A PNG with a symmetric pattern, whose squares and colour come from the id."""
    seed = hashlib.sha256(agent_id.encode()).digest()
    half = np.frombuffer(seed, np.uint8, 18).reshape(6, 3) % 2
    squares = np.pad(np.hstack([half, half[:, ::-1]]), 1)
    pixels = squares.repeat(_LOGO_PIXELS // len(squares), axis=0).repeat(_LOGO_PIXELS // len(squares), axis=1)
    colour = [round(255 * each) for each in colorsys.hsv_to_rgb(seed[-1] / 256, 0.65, 0.95)]
    chunks = {
        b"IHDR": struct.pack(">2I5B", _LOGO_PIXELS, _LOGO_PIXELS, 8, 3, 0, 0, 0),  # a byte a pixel, from a palette
        b"PLTE": bytes([24, 28, 36, *colour]),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
