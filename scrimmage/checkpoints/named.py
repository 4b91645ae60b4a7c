"""Where configs and saved states name code or other bots. Paths are full in memory, and relative in a run."""

import json
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import cache
from typing import Any

from scrimmage.checkpoints.rookie import BUILT_IN_ROOKIE, ROOKIE
from scrimmage.core.state import State
from scrimmage.games import built_in
from scrimmage.usercode.references import file_of

Convert = Callable[[str], str]  # from one spelling of a path to another

_OF_A_ROLE = ("policy.module", "learner.factory", "learner.novelty.behavior")
_IN_ANY_STAGE = (built_in.TABLE, f"stages.*.set.{built_in.TABLE}")
# These may also name a run or a checkpoint.
PLAYER_KEYS = (
    "league.opponents.*",
    "league.opponents.*.player",
    "evaluation.opponents.*",
    "tune.opponent",
    "warm_start.bot",
)
READY_PLAYERS = ("random", built_in.SCRIPTED_PLAYER)  # they have no weights
NAMED_PLAYERS = (*READY_PLAYERS, ROOKIE)  # all that need no path


@cache
def code_keys() -> tuple[str, ...]:
    """Every key that can name code, but for players."""
    return (
        "callbacks.*",
        "game.factory",
        "game.team",
        "game.winner",
        *_parts(),
        *(f"{part}.function" for part in _parts()),
        *(f"{table}.*.function" for table in _of_the_built_in_game(built_in.table_keys().weighted)),
        "warm_start.inputs",
        *_OF_A_ROLE,
        *(f"roles.*.{key}" for key in _OF_A_ROLE),
    )


def _parts() -> list[str]:
    """Each of these is a function, or a table with one."""
    return _of_the_built_in_game(built_in.table_keys().parts)


def _of_the_built_in_game(keys: tuple[str, ...]) -> list[str]:
    return [f"{table}.{key}" for table in _IN_ANY_STAGE for key in keys]


def is_script(player: str) -> bool:
    """Whether a player is a function, "file.py:name" or "module:name". One letter before the colon is a drive."""
    return re.fullmatch(r"(.+\.py|[\w.]{2,}):[A-Za-z_]\w*", player) is not None


def code_in_config(config: State) -> dict[str, str]:
    """By dotted key: each reference to code in a config's values."""
    names = {}
    for pattern in code_keys():
        is_spelled_out = pattern.removesuffix(".function") in _parts()  # it has one key, however it is written
        for key, table, name in _texts_at(config, pattern):
            if ":" in table[name]:
                names[key.removesuffix(".function") if is_spelled_out else key] = table[name]
    for pattern in PLAYER_KEYS:
        for key, table, name in _texts_at(config, pattern):
            if is_script(table[name]):
                names[key.removesuffix(".player") if pattern.endswith(".player") else key] = table[name]
    for key, table, name in _texts_at(config, "game.gymnasium"):
        if ":" in table[name]:  # Gymnasium imports the module before the colon
            names[key] = table[name]
    return names


def convert_config(config: State, convert: Convert) -> State:
    """A copy of a config's values, with each path converted."""
    config = deepcopy(config)
    for pattern in code_keys():
        for _, table, name in _texts_at(config, pattern):
            table[name] = _convert_reference(table[name], convert)
    for pattern in PLAYER_KEYS:
        for _, table, name in _texts_at(config, pattern):
            table[name] = _convert_player(table[name], convert)
    for pattern in _of_the_built_in_game(built_in.table_keys().files):
        for _, table, name in _texts_at(config, pattern):
            table[name] = convert(table[name])
    return config


def convert_part(part: str, state: State, convert: Convert) -> State:
    """A checkpoint's part, with each path converted. It shares its arrays with `state`."""
    if part == "views":
        opponents = {
            _convert_player(player, convert): entrant | {"view": _convert_view(entrant["view"], convert)}
            for player, entrant in state["opponents"].items()
        }
        return {"opponents": opponents, "teacher": _convert_view(state["teacher"], convert)}
    if part != "league":
        return convert_networks(state, convert)
    copies = {_convert_player(player, convert): name for player, name in state["copies"].items()}
    fixed = {name: _convert_player(player, convert) for name, player in state["ratings"]["fixed"].items()}
    return state | {"copies": copies, "ratings": state["ratings"] | {"fixed": fixed}}


def convert_networks(state: State, convert: Convert) -> State:
    """The same for any state that holds saved networks and teachers, however deep."""
    if _is_a_network(state):
        module = state["config"]["module"]
        return state | {"config": state["config"] | {"module": module and _convert_reference(module, convert)}}
    state = {key: convert_networks(each, convert) if isinstance(each, dict) else each for key, each in state.items()}
    if _is_a_teacher(state) and isinstance(state["inputs"], str):
        state["inputs"] = _convert_reference(state["inputs"], convert)
    return state


def _is_a_network(state: State) -> bool:
    return state.keys() >= {"role", "config", "weights", "obs_moments"}


def _is_a_teacher(state: State) -> bool:
    return state.keys() >= {"network", "inputs", "pupil_obs_size"}


def _convert_view(view: State | None, convert: Convert) -> State | None:
    if view is None:
        return None
    specs = {key: view[key] for key in ("observation", "actions", "shared_info") if view[key]}
    specs = {key: spec | {"function": _convert_reference(spec["function"], convert)} for key, spec in specs.items()}
    return view | specs | {"code": {_convert_reference(name, convert): text for name, text in view["code"].items()}}


def _convert_reference(text: str, convert: Convert) -> str:
    if file_of(text) is None:
        return text
    path, _, name = text.rpartition(":")
    return f"{convert(path)}:{name}"


def _convert_player(text: str, convert: Convert) -> str:
    if text.lower() in (*NAMED_PLAYERS, BUILT_IN_ROOKIE):
        return text
    return _convert_reference(text, convert) if is_script(text) else convert(text)


def _texts_at(node: Any, pattern: str, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each text that a dotted pattern leads to: its key, the table or list that holds it, and its place there."""
    first, _, rest = pattern.partition(".")
    if isinstance(node, dict):
        names: list[Any] = [name for name in node if first in ("*", name)]
    else:
        names = list(range(len(node))) if isinstance(node, list) and first == "*" else []
    for name in names:
        # With quotes, no name can spell another entry's key, and so hide that entry.
        key = prefix + (json.dumps(name) if re.search(r'[."]', str(name)) else str(name))
        if rest:
            yield from _texts_at(node[name], rest, f"{key}.")
        elif isinstance(node[name], str):
            yield key, node, name
