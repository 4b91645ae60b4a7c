"""From format 2 to format 3: Rocket League's modules have moved, and its physics has become a choice."""

import re
from typing import Any

from scrimmage.checkpoints.migrations.context import Context
from scrimmage.core.state import State

_OLD_PACKAGE = "scrimmage.games.rocket_league"
# The modules that a config, a saved network or a user's file had reason to name.
_IN_ROCKET_LEAGUE = {
    "actions": "parts.actions",
    "car_frame": "parts.observations.car_frame",
    "chaser": "players.chaser",
    "drills": "parts.starts.drills",
    "endings": "parts.endings",
    "events": "game.events",
    "foresight": "parts.observations.foresight",
    "geometry": "physics.geometry",
    "interception": "parts.observations.interception",
    "mechanics": "parts.rewards.mechanics",
    "mirror": "parts.mirror",
    "necto": "players.necto",
    "observations": "parts.observations.default",
    "potentials": "parts.rewards.potentials",
    "replay_states": "parts.starts.replay_states",
    "rewards": "parts.rewards.basic",
    "starts": "parts.starts.basic",
    "state": "game.state",
    "stock": "rlgym.stock",
}
MOVED = {
    **{f"{_OLD_PACKAGE}.{old}": f"scrimmage.rocket_league.{new}" for old, new in _IN_ROCKET_LEAGUE.items()},
    "scrimmage.policies.yardsticks": "scrimmage.rocket_league.players.yardsticks",
    "scrimmage.spaces": "scrimmage.core.spaces",
}
_OLD_MODULE = re.compile(rf"\b({'|'.join(map(re.escape, MOVED))})\b")
_IMPORT_FROM_THE_PACKAGE = re.compile(rf"from {re.escape(_OLD_PACKAGE)} import (\([\w\s,]*\)|[\w ,]+)")


def migrate_config(config: State) -> State:
    """A copy. Every run before format 3 played in RocketSim."""
    migrated: State = with_new_paths(config)
    game = migrated.get("game")
    if isinstance(game, dict) and isinstance(game.get("rocket_league"), dict):
        game["rocket_league"].setdefault("simulator", "rocketsim")
    return migrated


def rename_modules(part: State, context: Context) -> None:
    part.update(with_new_paths(part))


def with_new_paths(node: Any) -> Any:
    """A copy that shares its arrays. References are renamed, as keys too, and so are the imports in kept code."""
    if isinstance(node, str):
        module, _, name = node.rpartition(":")
        return f"{MOVED[module]}:{name}" if module in MOVED else node
    if isinstance(node, list):
        return [with_new_paths(each) for each in node]
    if not isinstance(node, dict):
        return node
    if node.keys() == {"entry", "files"} and isinstance(node["files"], dict):
        return node | {"files": {name: with_new_imports(text) for name, text in node["files"].items()}}
    return {with_new_paths(key): with_new_paths(each) for key, each in node.items()}


def with_new_imports(source: str) -> str:
    """The text of a user's file, with the moved modules renamed in it."""
    source = _IMPORT_FROM_THE_PACKAGE.sub(_import_each_module, source)
    return _OLD_MODULE.sub(lambda match: MOVED[match[1]], source)


def _import_each_module(statement: re.Match[str]) -> str:
    """Split `from PACKAGE import a, b`, since those modules are now in different packages."""
    names = [name.split() for name in statement[1].strip("()").split(",") if name.strip()]
    return "; ".join(f"import {_OLD_PACKAGE}.{words[0]} as {words[-1]}" for words in names)
