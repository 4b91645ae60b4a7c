"""Moves a user's RLGym env into the built-in game, so that guests can play in it.

The env itself cannot run a second view. It is refused if the built-in game would not play it exactly as it is.
"""

import gc
import inspect
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import GameSpec
from scrimmage.games.adapters.rlgym_sim import SimEnv
from scrimmage.games.config import GameConfig
from scrimmage.games.factory import GameRecipe, blamed_on_the_game
from scrimmage.games.generators import seed_python_and_numpy
from scrimmage.games.roles import DEFAULT_ROLE
from scrimmage.rocket_league.parts.factory import engine_delay
from scrimmage.rocket_league.parts.kinds import ENV_PARTS
from scrimmage.rocket_league.physics.geometry import GOAL_LINE, MOST_CARS_A_TEAM, TICKS_PER_SECOND
from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim
from scrimmage.rocket_league.players.comparing import are_equivalent, definition
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.digests import digest
from scrimmage.rocket_league.rlgym.game_states import team_sizes
from scrimmage.rocket_league.rlgym.stock_envs import actions_for, new_env, padding_of, profiled_by
from scrimmage.usercode.references import resolve

_NOT_PLAY = ("render", "close")
_KEPT_KEYS = {"mirror", "copy_shared_parts", "outlier_factor", "shared"}
_CHECKED_KEYS = {"factory", "kwargs", "masks", "max_seats"}  # by what they do. Any other key of [game] is refused
_STEP_COUNTS = (0, *(10**power for power in range(3, 12)))  # a mutator may change the teams as training goes on
_STARTS_DRAWN = 50  # at each of those
_STEPS_PLAYED = 100
_ENVS_DRAWN = 8


class CannotHostError(UserError):
    """The built-in game would change this env. The message is a phrase that says how."""


def as_built_in(recipe: GameRecipe, spec: GameSpec, views: list[View]) -> GameRecipe:
    """The same game in the built-in arenas. `spec` and `views`, by stage, are the env's own."""
    _check_config(recipe, spec)
    games = recipe.stages.games
    tables = []
    providers = []
    for game, view in zip(games, views, strict=True):
        assert game.factory is not None
        factory = partial(_made_without_callbacks, resolve(game.factory, "game.factory"))
        with blamed_on_the_game(), new_env(game, factory) as (env, has_drawn):
            providers.append(digest(env.shared_info_provider))
            if definition(view) != definition(views[0]):
                _check_stage(env, view, views[0], has_the_same_provider=providers[-1] == providers[0])
            _check_env(env)
            if has_drawn and _envs_differ(game, factory):
                raise CannotHostError("its factory draws its parts' settings at random, so that its envs differ")
            _check_endings(env, view)
            tables.append(_table(env, view))
    first, *later = (
        GameConfig.model_validate(game.model_dump(include=_KEPT_KEYS) | {"rocket_league": table})
        for game, table in zip(games, tables, strict=True)
    )
    hosted = recipe.model_copy(update={"game": first, "later_games": tuple(later), "role_patterns": {}})

    own, new = spec.roles[DEFAULT_ROLE], hosted.probe().roles[DEFAULT_ROLE]
    if own.extra_columns:
        raise CannotHostError(f"it gives columns of its own ({', '.join(own.extra_columns)})")
    if own.masked != new.masked:
        raise CannotHostError(f'game.masks is "{recipe.game.masks}"')
    if not own.fits(new):
        raise CannotHostError(f"it declares {own}, and its parts give {new}")
    return hosted


def _table(env: Any, view: View) -> dict[str, Any]:
    part = view.observation._asdict()
    conditions = {"terminated": env.termination_cond, "truncated": env.truncation_cond}
    return {
        "simulator": "rocketsim",  # as in the env's own engine
        "teams": _teams(env, view),
        "observation": part,
        "actions": part,
        "shared_info": part if view.shared_info else None,
        "tick_skip": view.tick_skip,
        "action_delay": view.action_delay,
        "hitboxes": [view.hitbox],
        "max_seconds": 0,
        "no_touch_seconds": 0,
        "rewards": {"env": part},
        "starts": {"env": part},
        "endings": {
            name: part | {"truncates": name == "truncated"} for name, each in conditions.items() if each is not None
        },
    }


def _teams(env: Any, view: View) -> list[str]:
    """The value of `teams`. The env's mutator makes the cars, so this only gives them room.

    No sample shows the rarest teams. So if the user's code makes the cars, there is room for all that they could be.
    """
    mutators = _mutators(env.state_mutator)
    is_fixed = all(map(_is_rlgyms, mutators))
    drawn = {team_sizes(env.state), *([] if is_fixed else _drawn_teams(env, view))}
    blue, orange = max(sorted(drawn), key=max)
    if max(blue, orange) > MOST_CARS_A_TEAM:
        raise CannotHostError(f"some of its episodes are {blue}v{orange}, and a team can have at most four cars")
    if len(drawn) == 1 and _is_rlgyms(mutators[0]):  # empty slots would slow a guest's view
        return [f"{max(blue, orange)}v{min(blue, orange)}"]
    room = padding_of(env) if _is_rlgyms(env.obs_builder) else None  # a larger team would change the observation's size
    room = max(blue, orange, min(room or MOST_CARS_A_TEAM, MOST_CARS_A_TEAM))
    return [f"{room}v{room}", "1v0"]


def _drawn_teams(env: Any, view: View) -> list[tuple[int, int]]:
    drawn = []
    for steps in _STEP_COUNTS * _STARTS_DRAWN:
        if env.shared_info_provider is not None:
            env.shared_info = env.shared_info_provider.create(env.shared_info)
        env.shared_info.update(view.shared, steps=steps)
        state = env.transition_engine.create_base_state()
        env.state_mutator.apply(state, env.shared_info)
        drawn.append(team_sizes(state))
    return drawn


def _mutators(mutator: Any) -> list[Any]:
    """The mutators inside a `MutatorSequence`, in their order. Any other mutator is a list of one."""
    inner = getattr(mutator, "mutators", ()) if _is_rlgyms(mutator) else ()
    return [each for child in inner for each in _mutators(child)] or [mutator]


def _is_rlgyms(part: Any) -> bool:
    return type(part).__module__.startswith("rlgym.")


def _check_config(recipe: GameRecipe, spec: GameSpec) -> None:
    for key, field in GameConfig.model_fields.items():
        if key not in _KEPT_KEYS | _CHECKED_KEYS and getattr(recipe.game, key) != field.default:
            raise CannotHostError(f"game.{key} is set")
    if spec.max_seats > 2 * MOST_CARS_A_TEAM:
        raise CannotHostError(f"it has {spec.max_seats} seats, and a team can have at most four cars")
    if list(spec.roles) != [DEFAULT_ROLE]:
        raise CannotHostError(f"it has roles ({', '.join(spec.roles)})")


def _check_stage(env: Any, view: View, first: View, *, has_the_same_provider: bool) -> None:
    """Refuse a stage that changes the observation, the actions or the provider. The built-in game keeps the first."""
    provider = env.shared_info_provider
    if not has_the_same_provider:
        raise CannotHostError("a stage's game.kwargs change its provider (a stage can set game.shared in their place)")
    rebuilt = [env.state_mutator, env.reward_fn, env.termination_cond, env.truncation_cond]
    if provider is not None and _refers_to(rebuilt, [provider]):
        raise CannotHostError("a stage's game.kwargs rebuild a part that holds its provider (game.shared would not)")
    if not are_equivalent(view, first):
        raise CannotHostError("a stage's game.kwargs change its observation or its actions")


def _envs_differ(game: GameConfig, factory: Callable[..., Any]) -> bool:
    """Whether the seed changes the parts. The built-in game makes those of every arena with the same seed."""

    def parts(seed: int) -> object:
        with new_env(game, factory, seed) as (env, _):
            if env.agents:  # the factory has reset it, and a part may remember that start
                seed_python_and_numpy(0)
                env.reset()
            return digest([engine_delay(env), *(getattr(env, name) for name in ENV_PARTS)])

    first = parts(0)
    return parts(0) == first and any(parts(seed) != first for seed in range(1, _ENVS_DRAWN))


def _check_env(env: Any) -> None:
    """Refuse a new env unless it is plain RLGym with a plain engine, and its parts work without either."""
    if isinstance(env, SimEnv):
        raise CannotHostError("it is an env of rlgym_sim, and not of RLGym v2")
    sim = load_rocketsim()
    from rlgym.api import RLGym
    from rlgym.rocket_league.sim import RocketSimEngine

    engine = env.transition_engine
    for what, made, kind in (("it", env, RLGym), ("its engine", engine, RocketSimEngine)):
        if not isinstance(made, kind):
            raise CannotHostError(f"{what} is a {type(made).__name__}, and no plain {kind.__name__}")
        if changed := _replaced_methods(made, kind):
            raise CannotHostError(f"{what} has its own {' and '.join(changed)}")
    arena = engine._arena
    if arena.game_mode != sim.GameMode.SOCCAR or round(arena.tick_rate) != TICKS_PER_SECOND:
        raise CannotHostError("its engine plays another game mode or tick rate")
    if _refers_to([getattr(env, name) for name in ENV_PARTS], [env, engine, arena, arena.ball]):
        raise CannotHostError("one of its parts holds the env or its engine")
    provided = env.shared_info_provider.create({}) if env.shared_info_provider is not None else {}
    keys = env.shared_info.keys() - provided.keys()
    if keys and env.agents:  # the factory has reset it, and the next reset may write the same keys
        env.shared_info = provided
        with suppress(KeyError):
            env.reset()
        keys -= env.shared_info.keys()
    if keys:
        raise CannotHostError(f"its factory, and no provider, puts {min(keys, key=str)!r} into shared_info")


def _replaced_methods(made: Any, kind: type) -> list[str]:
    """The methods and properties of RLGym's class that a subclass or an assignment has replaced."""
    replaced = []
    for name, original in vars(kind).items():
        if isinstance(original, FunctionType | property) and not name.startswith("__") and name not in _NOT_PLAY:
            found = inspect.getattr_static(made, name)
            code = getattr(getattr(found, "fget", found), "__code__", None)
            if code is None or code.co_filename != inspect.getfile(kind):
                replaced.append(name)
    return replaced


def _made_without_callbacks(factory: Callable[..., Any], /, **kwargs: Any) -> Any:
    """Call the factory. An arena does not tell which callbacks it has, so the calls that set them are watched."""
    callbacks = []

    def watch(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and type(function.__self__).__name__ == "Arena":
            is_rlgyms = frame.f_globals.get("__name__", "").startswith("rlgym.")
            if function.__name__.endswith("_callback") and not is_rlgyms:
                callbacks.append(function.__name__)

    with profiled_by(watch):
        env = factory(**kwargs)
    if callbacks:
        raise CannotHostError(f"its engine's arena has callbacks ({callbacks[0]})")
    return env


def _refers_to(parts: list[Any], targets: list[Any]) -> bool:
    """Whether a part holds a target: through attributes, containers or closures, but not through a module's names."""
    seen: set[int] = set()
    level = parts
    while level:
        if any(node is target for node in level for target in targets):
            return True
        seen.update(map(id, level))
        found = []
        for node in level:
            if isinstance(node, FunctionType):
                found += [node.__closure__, node.__defaults__]
            elif isinstance(node, type):
                found += vars(node).values() if "<locals>" in node.__qualname__ else ()
            elif not isinstance(node, ModuleType):
                found += gc.get_referents(node)
        level = list({id(node): node for node in found if id(node) not in seen}.values())
    return False


def _check_endings(env: Any, view: View) -> None:
    """Refuse an env unless, as in the built-in game, a goal terminates, and an episode ends for all cars at once."""
    rng = np.random.default_rng(0)

    def reset(change: Callable[[Any], None] | None = None) -> None:
        env.shared_info.update(view.shared)
        env.reset()
        env.shared_info.update(view.shared)
        if change is not None:
            state = deepcopy(env.state)
            change(state)
            env.transition_engine.set_state(state, env.shared_info)

    def step() -> tuple[bool, bool]:
        _, _, terminated, truncated = env.step(actions_for(env, rng))
        is_done = {terminated[agent] or truncated[agent] for agent in terminated}
        if len(is_done) > 1:
            raise CannotHostError("its episodes end for some cars sooner than for others")
        return all(terminated.values()), is_done.pop()

    for side in (1, -1):
        reset(partial(_score, side))
        is_terminated, _ = step()
        if not is_terminated:
            raise CannotHostError("a goal does not terminate its episodes")
    if all(map(_is_a_ready_ending, [env.termination_cond, env.truncation_cond])):
        return
    for change in (None, _demolish, _touch):  # random play would not come to these
        reset(change)
        for _ in range(_STEPS_PLAYED):
            _, is_over = step()
            if is_over:
                break


def _score(side: int, state: Any) -> None:
    state.ball.position = np.array([0, side * (GOAL_LINE + 200), 200], np.float32)
    state.ball.linear_velocity = np.array([0, side * 100, 0], np.float32)


def _demolish(state: Any) -> None:
    next(iter(state.cars.values())).demo_respawn_timer = 2.0


def _touch(state: Any) -> None:
    above = np.array([0, 0, 125], np.float32)
    state.ball.position = next(iter(state.cars.values())).physics.position + above
    state.ball.linear_velocity = -4 * above


def _is_a_ready_ending(condition: Any) -> bool:
    inner = getattr(condition, "conditions", ())  # of `AnyCondition` and `AllCondition`
    return condition is None or (_is_rlgyms(condition) and all(map(_is_a_ready_ending, inner)))
