"""Reads and checks the attributes of a vector env: its size, teams, autoreset mode and optional methods."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from scrimmage.core.errors import UserError
from scrimmage.games.config import GameConfig
from scrimmage.games.masks import find_mask_method

_MOST_SEATS = 4096
_DECLARE_A_MODE = 'metadata["autoreset_mode"] to AutoresetMode.NEXT_STEP or AutoresetMode.SAME_STEP'


def is_vector_env(made: Any) -> bool:
    """Whether the object is a vector env. It need not derive from Gymnasium's class."""
    return _derives_from(made, "VectorEnv") or all(_has(made, name) for name in ("num_envs", "single_action_space"))


@dataclass(frozen=True)
class Declared:
    """A vector env's attributes, once they have been checked."""

    games: int
    teams: tuple[int, ...]  # by seat
    has_seat_axis: bool  # it has `teams`, so its arrays are [games, seats, ...]
    is_same_step: bool
    saves_state: bool
    why_not_capturable: str  # a clause for a message; empty if the env is capturable
    transforms_rewards: bool  # a wrapper may turn a reward of 0 into another
    built_in: Any  # the env of `make_vec`, if it is one or wraps one; or else None

    @property
    def seats(self) -> int:
        return len(self.teams)

    @property
    def is_capturable(self) -> bool:
        return not self.why_not_capturable


def read_declared(env: Any) -> Declared:
    """The env's attributes. Raises UserError if one is missing or wrong."""
    for name in ("num_envs", "single_observation_space", "single_action_space"):
        if getattr(env, name, None) is None:
            raise UserError(f"The vector env has no {name}. Set it in the env's __init__.")
    if not _is_whole_number(env.num_envs) or env.num_envs < 1:
        raise UserError(f"The vector env's num_envs is {env.num_envs!r}. Set it to the number of games, 1 or more.")
    teams = _read_teams(env)
    layers = _layers(env)
    return Declared(
        games=int(env.num_envs),
        teams=teams or (0,),
        has_seat_axis=teams is not None,
        is_same_step=_is_same_step(env),
        saves_state=_saves_state(env),
        why_not_capturable=_why_not_capturable(env),
        transforms_rewards=any(_derives_from(layer, "VectorRewardWrapper") for layer in layers),
        built_in=layers[-1] if _derives_from(layers[-1], "RocketLeagueEnv") else None,
    )


def refuse_unused_keys(config: GameConfig, declared: Declared) -> None:
    """Raise UserError if [game] has a key that a vector env cannot obey."""
    fixes = {
        "team": "give the env an attribute `teams`, with a team number for each seat",
        "winner": 'return the winning teams as info["winner"]',
        "shared": "pass constants in game.kwargs, and let the env count its steps for what changes",
    }
    for key, fix in fixes.items():
        if getattr(config, key):
            raise UserError(f"game.{key} does not work with a vector env. Remove it, and {fix}.")
    if config.max_seats not in (None, declared.seats):
        raise UserError(
            f"game.max_seats is {config.max_seats}, but a vector env's seats are fixed by its `teams`, "
            f"and this one has {declared.seats}. Remove game.max_seats."
        )


def find_masks_method(env: Any) -> Callable[[], Any] | None:
    """The `action_masks` of the vector env, or of the single envs in one of Gymnasium's, which gives a list by game."""
    if own := find_mask_method(env):
        return own
    inner = _layers(env)[-1]
    if _all_single_envs_have(inner, "action_masks"):
        return lambda: list(inner.call("action_masks"))
    return None


def _all_single_envs_have(env: Any, name: str) -> bool:
    """Whether it is a SyncVectorEnv or an AsyncVectorEnv whose envs all have this attribute."""
    holds_single_envs = _derives_from(env, "SyncVectorEnv") or _derives_from(env, "AsyncVectorEnv")
    return holds_single_envs and all(env.call("has_wrapper_attr", name))


def _read_teams(env: Any) -> tuple[int, ...] | None:
    given = next((layer.teams for layer in _layers(env) if _has(layer, "teams")), None)
    if given is None:
        return None
    teams = given.tolist() if hasattr(given, "tolist") else given
    is_a_row = isinstance(teams, list | tuple | range) and 0 < len(teams) <= _MOST_SEATS
    if not is_a_row or not all(map(_is_whole_number, teams)) or set(teams) != set(range(len(set(teams)))):
        raise UserError(
            f"The vector env's teams is {given!r}. Give a team number for each seat, "
            "counted from 0 with none left out, such as (0, 0, 1, 1)."
        )
    return tuple(map(int, teams))


def _is_same_step(env: Any) -> bool:
    metadata = getattr(env, "metadata", None)
    mode = metadata.get("autoreset_mode") if isinstance(metadata, Mapping) else None
    if mode is None:
        raise UserError(f"The vector env does not declare its autoreset mode. Set its {_DECLARE_A_MODE}.")
    name = getattr(mode, "value", mode)
    if name not in ("NextStep", "SameStep"):
        raise UserError(
            f"The vector env's autoreset mode is {mode!r}, but its games must reset themselves when they end. "
            f"Let them, and set its {_DECLARE_A_MODE}."
        )
    return bool(name == "SameStep")


def _saves_state(env: Any) -> bool:
    """Whether the env can save its state. A wrapper may have state too, so only the outermost env's methods count."""
    saves, loads = _has(env, "state_dict"), _has(env, "load_state_dict")
    if saves != loads:
        raise UserError("The vector env has only one of state_dict and load_state_dict. Give it both, or neither.")
    return saves


def _why_not_capturable(env: Any) -> str:
    """Empty if the env's step can be a CUDA graph. Only the outermost env counts, since a wrapper has a step too."""
    says_so = [_has(layer, "is_capturable") and layer.is_capturable for layer in _layers(env)]
    if says_so[0]:
        return ""
    if any(says_so):
        return f"the env's wrapper {type(env).__name__} does not set is_capturable = True"
    return "the env does not set is_capturable = True"


def _layers(env: Any) -> list[Any]:
    """The env, and the vector envs that it wraps, from the outside in."""
    layers = [env]
    while _has(layers[-1], "env") and is_vector_env(layers[-1].env):
        layers.append(layers[-1].env)
    return layers


def _has(env: Any, name: str) -> bool:
    """Whether it has the attribute itself. `hasattr` would also find one that a wrapper passes on."""
    return inspect.getattr_static(env, name, None) is not None


def _derives_from(env: Any, class_name: str) -> bool:
    return any(base.__name__ == class_name for base in type(env).__mro__)


def _is_whole_number(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
