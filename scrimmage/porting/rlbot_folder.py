"""The files of a folder that RLBot v5 can run. It needs neither torch nor Scrimmage."""

import json
import re
from importlib.metadata import version
from pathlib import Path

import tomli_w

from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.references import resolve
from scrimmage.core.shipping import pack
from scrimmage.core.state import State
from scrimmage.games.adapters.rlgym import is_rocket_league
from scrimmage.games.factory import blamed_on_the_game, global_generators_restored
from scrimmage.policies.network import Network
from scrimmage.porting.onnx_file import to_onnx

_PACKAGE = Path(__file__).parents[1]
_ROCKET_MODULES = ("actions", "from_rlgym", "observations", "simulator", "starts", "state", "stock")
_MODULES = (
    "core/columns",
    "core/errors",
    "core/spaces",
    "core/state",
    "rocket_league/__init__",
    "spaces/__init__",
    *(f"games/rocket_league/{name}" for name in _ROCKET_MODULES),
)


def rlbot_files(network: Network, config: RunConfig, steps: int, name: str, *, sample: bool) -> dict[str, bytes]:
    if not config.game.has_source:
        raise UserError("This bot records no game. Name it, as in --set game.factory=my_env.py:build.")
    if sample and network.role.action.kind != "discrete":
        raise UserError(f"--sample is for discrete actions, and this policy has {network.role.action}. Leave it out.")
    roles = config.recipe.probe().roles.values()
    if (role := next((each for each in roles if each.fits(network.role)), None)) is None:
        raise UserError(
            f"The bot takes {network.role}, but this game has {next(iter(roles))}. Name the game it learned."
        )
    code: dict[str, bytes] = {}
    agent_id = f"scrimmage/{re.sub(r'[^a-z0-9]+', '-', name.lower()).strip('-') or 'bot'}"
    settings = _built_in(config, code) if config.game.rocket_league else _stock(config, code)
    settings |= {
        "agent_id": agent_id,
        "spaces": role.to_json(),
        "shared": config.game.shared_values(steps),
        "sample": sample,
    }
    commands = {"run_command": "python bot.py", "run_command_linux": "python3 bot.py"}
    description = {"description": f"Trained with Scrimmage for {steps:,} steps.", "language": "Python"}
    manifest = {"settings": {"name": name, "agent_id": agent_id, **commands}, "details": description}
    code |= {f"scrimmage/{module}.py": (_PACKAGE / f"{module}.py").read_bytes() for module in _MODULES}
    code |= {f"scrimmage/{package}__init__.py": b"" for package in ("", "core/", "games/", "games/rocket_league/")}
    return {
        "bot.py": (_PACKAGE / "templates" / "rlbot_bot.py.txt").read_bytes(),
        "bot.toml": tomli_w.dumps(manifest).encode(),
        "settings.json": json.dumps(settings, indent=1).encode(),
        "requirements.txt": f"onnxruntime\nrlgym[rl-sim]=={version('rlgym')}\nrlgym-rlbot~=0.3.0\n".encode(),
        "policy.onnx": to_onnx(network, with_mask=role.masked),
        **{f"code/{path}": data for path, data in code.items()},
    }


def _built_in(config: RunConfig, code: dict[str, bytes]) -> State:
    game = config.game.rocket_league
    assert game is not None
    padding = game.zero_padding or game.largest_team
    return {
        "observation": _shipped(game.observation, code) if game.observation else "scrimmage.rocket_league:default_obs",
        "team_size": game.largest_team if game.observation else padding,
        "zero_padding": padding,
        "tick_skip": game.tick_skip,
        "action_delay": int(game.action_delay),
    }


def _stock(config: RunConfig, code: dict[str, bytes]) -> State:
    game = config.game
    with global_generators_restored(), blamed_on_the_game():
        env = resolve(game.factory, "game.factory")(**game.kwargs) if game.factory else None
        if env is not None and all(
            hasattr(env, part) for part in ("obs_builder", "action_parser", "transition_engine", "shared_info")
        ):
            env.shared_info.update(game.shared_values(0))
            env.reset()
            env.close()
            if game.factory and is_rocket_league(env):
                delay = getattr(env.transition_engine, "_rlbot_delay", True)
                return {"factory": _shipped(game.factory, code), "kwargs": game.kwargs, "action_delay": int(delay)}
    raise UserError("RLBot needs the built-in Rocket League, or a plain RLGym env of it. Export this bot as ONNX.")


def _shipped(reference: str, code: dict[str, bytes]) -> str:
    """Adds the user's files to `code`, and returns "module:name"."""
    if ".py:" not in reference:
        return reference
    relative, files = pack(reference)
    code |= files
    return relative.replace(".py:", ":").replace("/", ".")
