"""Makes one of a user's RLGym envs of Rocket League, and describes it as a view."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from types import FrameType
from typing import Any

import numpy as np

from scrimmage.games.adapters.rlgym_sim import SimEnv, as_rlgym_v2
from scrimmage.games.config import GameConfig
from scrimmage.games.generators import global_generators_restored, seed_global_generators
from scrimmage.games.masks import as_row, find_mask, find_mask_method, legal_actions
from scrimmage.games.native_spaces import read_action_space
from scrimmage.rocket_league.parts.actions import random_actions
from scrimmage.rocket_league.parts.factory import PartSpec, engine_delay, is_an_env
from scrimmage.rocket_league.physics.mutators import HITBOXES
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.game_states import team_sizes
from scrimmage.rocket_league.rlgym.referee import is_rocket_league

_RESETS = 12  # to see which team sizes it usually plays
_ACTIONS_TRIED = 32
_STEPS_WATCHED = 8


@contextmanager
def new_env(game: GameConfig, factory: Callable[..., Any], seed: int = 0) -> Iterator[tuple[Any, bool]]:
    """An env with the global generators to itself, and whether it drew from them while it was made."""
    with global_generators_restored():
        seed_global_generators(seed)
        env = as_rlgym_v2(factory(**game.kwargs))
        next_numbers = random.random(), np.random.random()
        seed_global_generators(seed)
        try:
            yield env, next_numbers != (random.random(), np.random.random())
        finally:
            with suppress(Exception):
                env.close()


def view_of_env(env: Any, game: GameConfig, steps: int) -> View | None:
    """Its observation builder, action parser and provider, with their timing.

    None if it is no env of Rocket League, or if those parts are not all that its players see and do.
    """
    assert game.factory is not None
    if not is_an_env(env):
        return None
    shared = game.shared_values(steps)
    largest_team = 0
    for _ in range(_RESETS):
        env.shared_info.update(shared)
        env.reset()
        if not is_rocket_league(env):
            return None
        largest_team = max(largest_team, *team_sizes(env.state))
    hitbox = HITBOXES[next(iter(env.state.cars.values())).hitbox_type]
    tick_skips = _tick_skips(env)
    has_own_masks = game.masks != "off" and find_mask_method(env) is not None
    if len(tick_skips) > 1 or has_own_masks or not (isinstance(env, SimEnv) or _shows_its_parts(env)):
        return None

    spec = PartSpec(game.factory, game.kwargs)
    room = max(largest_team, padding_of(env) or 0)
    return View(
        observation=spec,
        actions=spec,
        team_size=room,
        zero_padding=room,
        tick_skip=tick_skips.pop(),
        action_delay=engine_delay(env),
        shared_info=spec if env.shared_info_provider is not None else None,
        hitbox=hitbox,
        usual_team_size=largest_team,
        shared=shared,
    )


def padding_of(env: Any) -> int | None:
    """The team size that its observation has room for, if it says so as `DefaultObs` does."""
    padding = getattr(env.obs_builder, "zero_padding", None)
    return padding if isinstance(padding, int) else None


def actions_for(env: Any, rng: np.random.Generator) -> dict[Any, Any]:
    """A random action for each car, as the env takes it. A parser may refuse one that its mask rules out."""
    actions = {}
    for agent in env.state.cars:
        space = read_action_space(env.action_space(agent))
        (action,) = random_actions(space, 1, rng)
        mask = find_mask(env.shared_info.get(agent, env.shared_info))
        mask = mask.get(agent) if isinstance(mask, dict) else mask
        if mask is not None and space.choices:
            with suppress(ValueError):  # the game reports a wrong mask, or ignores it
                is_legal = legal_actions(as_row(mask, space)[None], is_additive=True)[0]
                by_choice = np.split(is_legal, np.cumsum(space.choices)[:-1])
                action[:] = [(each * rng.random(len(each))).argmax() for each in by_choice]
        actions[agent] = np.atleast_1d(space.to_game(action))
    return actions


def _tick_skips(env: Any) -> set[int]:
    """The numbers of ticks that its actions last."""
    rng = np.random.default_rng(0)
    parser = env.action_parser
    parsed = [parser.parse_actions(actions_for(env, rng), env.state, env.shared_info) for _ in range(_ACTIONS_TRIED)]
    return {len(np.atleast_2d(controls)) for by_agent in parsed for controls in by_agent.values()}


def _shows_its_parts(env: Any) -> bool:
    """Whether actions reach its parser, and observations leave its builder, unchanged. A wrapper may change both."""
    from rlgym.api import RLGym

    if all(getattr(getattr(env, name), "__func__", None) is getattr(RLGym, name) for name in ("reset", "step")):
        return True
    rng = np.random.default_rng(0)
    for _ in range(_STEPS_WATCHED):
        with _watching(env.obs_builder.build_obs) as (built,):
            obs = env.reset()
        if not built or not _are_equal(obs, built[-1][1]):
            return False
        actions = actions_for(env, rng)
        with _watching(env.obs_builder.build_obs, env.action_parser.parse_actions) as (built, parsed):
            obs, *_ = env.step(deepcopy(actions))
        if not built or not _are_equal(obs, built[-1][1]) or not _are_equal([given for given, _ in parsed], [actions]):
            return False
    return True


@contextmanager
def _watching(*methods: Any) -> Iterator[list[list[tuple[Any, Any]]]]:
    """For each method, copies of each call's first argument and result. A part may be frozen, so none is patched."""
    calls: list[list[tuple[Any, Any]]] = [[] for _ in methods]
    running: dict[FrameType, Any] = {}  # for each call that has not returned: its list, and its first argument

    def watch(frame: FrameType, event: str, result: Any) -> None:
        if event == "return" and frame in running:
            its_calls, first = running.pop(frame)
            its_calls.append((first, deepcopy(result)))
        for method, its_calls in zip(methods, calls, strict=True):
            if event == "call" and frame.f_code is getattr(method, "__code__", None):
                names, rest, _, values = inspect.getargvalues(frame)
                given = [*(values[name] for name in names), *values.get(rest or "", ())]
                if not inspect.ismethod(method) or given.pop(0) is method.__self__:
                    running[frame] = its_calls, deepcopy(given[0] if given else None)

    with profiled_by(watch):
        yield calls


@contextmanager
def profiled_by(watch: Callable[[FrameType, str, Any], None]) -> Iterator[None]:
    """Python tells `watch` of each call and return in this block."""
    profiler = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(profiler if callable(profiler) else None)


def _are_equal(first: Any, second: Any) -> bool:
    """Whether nested dicts and lists of arrays are equal, as float32."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_are_equal(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_are_equal, first, second))
    if isinstance(first, dict) or isinstance(second, dict):
        return False
    return np.array_equal(np.asarray(first, np.float32), np.asarray(second, np.float32), equal_nan=True)
