"""Makes the vector env, for a run or for any other trainer."""

from numbers import Integral
from typing import Any

import torch
from pydantic import ValidationError

from scrimmage.config.run import RunConfig
from scrimmage.config.shares import has_a_share, timed_values
from scrimmage.core.errors import UserError
from scrimmage.core.schema import join_key
from scrimmage.core.settings import explain
from scrimmage.devices import cuda
from scrimmage.games.built_in import NAME, TABLE
from scrimmage.games.config import GameConfig
from scrimmage.games.factory import GameRecipe
from scrimmage.games.generators import global_generators_restored
from scrimmage.games.roles import DEFAULT_ROLE
from scrimmage.rocket_league.game.config import RocketLeagueConfig
from scrimmage.rocket_league.game.game import RocketLeague, make_batch
from scrimmage.rocket_league.game.host_arenas import HostArenas
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.physics import warp_library
from scrimmage.rocket_league.players.guests import ExtraViews
from scrimmage.rocket_league.vector.env import RocketLeagueEnv
from scrimmage.rocket_league.vector.on_device import DeviceEnv
from scrimmage.rocket_league.vector.on_host import HostEnv


def make_vec(num_envs: int, device: str | torch.device = "cpu", **keys: Any) -> RocketLeagueEnv:
    """The built-in game as a Gymnasium `VectorEnv` with tensors on `device`. `keys` are as in [game.rocket_league]."""
    if not isinstance(num_envs, Integral) or isinstance(num_envs, bool) or num_envs < 1:
        raise UserError(f"num_envs = {num_envs!r}: should be the number of games, 1 or more.")
    device = _checked(device)
    try:
        config = RocketLeagueConfig.model_validate(keys)
    except ValidationError as error:
        raise UserError(explain(error, RocketLeagueConfig, TABLE, RunConfig)) from None
    for path, schedule in timed_values(config.model_dump(mode="json"), ("game", NAME)):
        if has_a_share(schedule):
            raise UserError(
                f"{join_key(path)} has a share of total_steps, which only a training run has. "
                'Write a step count such as "10M" in place of each share.'
            )
    stages = RocketLeagueStages([GameConfig(rocket_league=config)])
    spec = RocketLeague(stages).spec
    with global_generators_restored():
        if why := _why_on_the_host(stages):
            return HostEnv(stages, spec, int(num_envs), device, why)
        return DeviceEnv(stages, spec, int(num_envs), device, is_in_a_run=False)


def make_for_a_run(recipe: GameRecipe, games: int, device: torch.device) -> DeviceEnv:
    """The env of a training run, which has found no `host_reason`, and must call its `follow` and `renew`."""
    stages = RocketLeagueStages(recipe.stages.games)
    return DeviceEnv(stages, make_batch(recipe).spec, games, _checked(device), is_in_a_run=True)


def host_reason(recipe: GameRecipe) -> str:
    """Why this game cannot play on a GPU, as part of a sentence. Empty if it can."""
    extra_views = ExtraViews.of(recipe)
    if extra_views.guests:
        names = dict.fromkeys(name.removeprefix(f"{DEFAULT_ROLE} of ") for name in extra_views.guests)
        return f"{' and '.join(names)} must see the game through another view than the run's"
    if extra_views.teacher:
        return "the teacher of the warm start has another view than the game's own"
    return _why_on_the_host(RocketLeagueStages(recipe.stages.games))


def card_fault(device: torch.device) -> str:
    """Why the physics cannot run on this device, and the fix. Empty if it can."""
    return warp_library.why_it_cannot_use(f"cuda:{device.index or 0}") if device.type == "cuda" else ""


def _why_on_the_host(stages: RocketLeagueStages) -> str:
    if stages.rocket_leagues[0].simulator == "rocketsim":
        return f'{TABLE}.simulator is "rocketsim", which runs only on a CPU'
    with global_generators_restored():
        arenas = HostArenas(stages, 1, {}, None)
    names = dict.fromkeys(f"{TABLE}.{part.name}" for rules in arenas.rules for part in rules.rlgym_parts)
    return f"RLGym's parts run only on a CPU, one arena at a time ({', '.join(names)})" if names else ""


def _checked(device: str | torch.device) -> torch.device:
    """The device with its index, as `tensor.device` has it."""
    fix = 'Use "cpu", or "cuda" with an NVIDIA card'
    try:
        named = torch.device(device)
    except (RuntimeError, TypeError):
        raise UserError(f"device = {device!r} is no device. {fix}.") from None
    if named.type not in ("cpu", "cuda", cuda.DEVICE.type):
        raise UserError(f"The built-in game's physics cannot run on {named.type}. {fix}.")
    try:
        return torch.empty(0, device=named).device
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"torch cannot use {named}: {error}. {fix}, and see `scrimmage doctor`.") from None
