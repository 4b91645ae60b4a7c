"""The files of a folder that RLBot v5 can run. It needs neither torch nor Scrimmage."""

import json
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomlkit

from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.references import pack, resolve
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import State
from scrimmage.games.adapters.rlgym import is_rocket_league
from scrimmage.games.factory import blamed_on_the_game
from scrimmage.games.generators import global_generators_restored
from scrimmage.policies.network import Network
from scrimmage.policies.snapshots import rebuild, with_slots_of
from scrimmage.porting.onnx_file import to_onnx

_PACKAGE = Path(__file__).parents[1]

# The few of Scrimmage's modules that the bot imports. They are copied into its folder.
_ROCKET_MODULES = (
    *("actions", "car_frame", "events", "from_rlgym", "geometry", "memory", "observations", "physics", "prediction"),
    *("simulator", "starts", "state", "stock"),
)
_MODULES = (
    "core/columns",
    "core/errors",
    "core/spaces",
    "core/state",
    "games/masks",
    "rocket_league/__init__",
    "spaces/__init__",
    *(f"games/rocket_league/{name}" for name in _ROCKET_MODULES),
)
# These packages get an empty __init__.py, so that importing them pulls in nothing more.
_EMPTY_PACKAGES = ("scrimmage", "scrimmage/core", "scrimmage/games", "scrimmage/games/rocket_league")

_RLGYM_ENV_PARTS = ("obs_builder", "action_parser", "transition_engine", "shared_info")

Files = dict[str, bytes]  # contents, by relative path


def rlbot_files(network: Network, config: RunConfig, steps: int, name: str, *, sample: bool) -> Files:
    """Every file of the folder for a bot called `name`. The game's schedules are frozen at `steps`.

    bot.py plays policy.onnx as settings.json says, and imports from code/, which also holds the user's own files.
    """
    if not config.game.has_source:
        raise UserError("This bot records no game. Name it, as in --set game.factory=my_env.py:build.")
    if sample and network.role.action.kind != "discrete":
        raise UserError(f"--sample is for discrete actions, and this policy has {network.role.action}. Leave it out.")
    role = _matching_role(network, config)
    network = rebuild(with_slots_of(role, network.snapshot()))
    agent_id = _agent_id(name)

    if config.game.rocket_league:
        settings, user_code = _built_in_game_settings(config)
    else:
        settings, user_code = _rlgym_env_settings(config)
    settings |= {
        "agent_id": agent_id,
        "spaces": role.to_json(),
        "shared": config.game.shared_values(steps),
        "sample": sample,
        "state_size": sum(column.shape[0] for column in network.state_columns.values()),
    }

    files = {
        "bot.py": (_PACKAGE / "templates" / "rlbot_bot.py.txt").read_bytes(),
        "bot.toml": _bot_toml(name, agent_id, steps).encode(),
        "settings.json": json.dumps(settings, indent=1).encode(),
        "requirements.txt": f"onnxruntime\nrlgym[rl-sim]=={version('rlgym')}\nrlgym-rlbot~=0.3.0\n".encode(),
        "policy.onnx": to_onnx(network, with_mask=role.masked),
    }
    code = user_code | _scrimmage_code()
    for path, data in code.items():
        files[f"code/{path}"] = data
    return files


def _matching_role(network: Network, config: RunConfig) -> RoleSpec:
    """The first of the game's roles whose observations and actions the network fits."""
    roles = list(config.recipe.probe().roles.values())
    for role in roles:
        if role.fits(RoleSpec.from_json(with_slots_of(role, network.snapshot())["role"])):
            return role
    raise UserError(f"The bot takes {network.role}, but this game has {roles[0]}. Name the game it learned.")


def _agent_id(name: str) -> str:
    """The id by which RLBot knows the bot, such as scrimmage/my-bot."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return f"scrimmage/{slug or 'bot'}"


def _bot_toml(name: str, agent_id: str, steps: int) -> str:
    """The file that tells RLBot what the bot is called and how to start it."""
    settings = {
        "name": name,
        "agent_id": agent_id,
        "run_command": "python bot.py",
        "run_command_linux": "python3 bot.py",
    }
    details = {"description": f"Trained with Scrimmage for {steps:,} steps.", "language": "Python"}
    return tomlkit.dumps({"settings": settings, "details": details})


def _scrimmage_code() -> Files:
    code = {}
    for module in _MODULES:
        code[f"scrimmage/{module}.py"] = (_PACKAGE / f"{module}.py").read_bytes()
    for package in _EMPTY_PACKAGES:
        code[f"{package}/__init__.py"] = b""
    return code


def _built_in_game_settings(config: RunConfig) -> tuple[State, Files]:
    """The settings for a bot of the built-in Rocket League, and the files of its own observation function, if any."""
    game = config.game.rocket_league
    assert game is not None
    padding = game.zero_padding or game.largest_team
    is_plain = game.observation is None or (isinstance(game.observation, str) and ":" in game.observation)
    if not is_plain or game.actions or game.mirror or game.action_delay > 1:
        raise UserError("The RLBot export cannot play this observation, these actions, a mirror or a longer delay yet.")
    if isinstance(game.observation, str):
        observation, user_code = _bundle(game.observation)
        team_size = game.largest_team
    else:
        observation = "scrimmage.rocket_league:default_obs"
        user_code = {}
        team_size = padding
    settings = {
        "observation": observation,
        "team_size": team_size,
        "zero_padding": padding,
        "tick_skip": game.tick_skip,
        "action_delay": int(game.action_delay),
    }
    return settings, user_code


def _rlgym_env_settings(config: RunConfig) -> tuple[State, Files]:
    """The settings for a bot of an RLGym env, and the files of the env's factory. Any other game is refused."""
    game = config.game
    if game.factory:
        with global_generators_restored(), blamed_on_the_game():
            build_env = resolve(game.factory, "game.factory")
            env = build_env(**game.kwargs)
            if _is_plain_rocket_league_env(env, game.shared_values(0)):
                action_delay = getattr(env.transition_engine, "_rlbot_delay", True)
                factory, user_code = _bundle(game.factory)
                settings = {"factory": factory, "kwargs": game.kwargs, "action_delay": int(action_delay)}
                return settings, user_code
    raise UserError("RLBot needs the built-in Rocket League, or a plain RLGym env of it. Export this bot as ONNX.")


def _is_plain_rocket_league_env(env: Any, shared: Mapping[str, Any]) -> bool:
    """Whether the bot can take this env's parts to play with. An RLGym env is reset and closed to find out."""
    if not all(hasattr(env, part) for part in _RLGYM_ENV_PARTS):
        return False
    env.shared_info.update(shared)
    env.reset()
    env.close()
    return is_rocket_league(env)


def _bundle(reference: str) -> tuple[str, Files]:
    """Turn "file.py:name" into "module:name", and collect the files that it needs. A module's name needs none."""
    if ".py:" not in reference:
        return reference, {}
    relative, files = pack(reference)
    module_reference = relative.replace(".py:", ":").replace("/", ".")
    return module_reference, files
