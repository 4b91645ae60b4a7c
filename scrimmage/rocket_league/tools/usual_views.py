"""What `import` assumes that a bot of GigaLearn or RLGymPPO_CPP sees and does, since its files do not say."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.state import State
from scrimmage.porting.cpp_trainers import GIGALEARN, RLGYM_PPO_CPP
from scrimmage.porting.importing import UsualView
from scrimmage.rocket_league.game.stages import table_of
from scrimmage.rocket_league.parts.calling import TABLE

# By trainer: its usual keys, and its ready observations with their sizes for teams of one, two and three.
_USUAL: dict[str, tuple[State, dict[str, tuple[int, ...]]]] = {
    GIGALEARN.name: (
        {"tick_skip": 8, "action_delay": 7, "mask_actions": "gigalearn"},
        {"gigalearn_advanced": (109, 167, 225), "gigalearn_default": (89, 127, 165)},
    ),
    RLGYM_PPO_CPP.name: ({"tick_skip": 8, "action_delay": 7}, {"gigalearn_default": (89, 127, 165)}),
}


def usual_view(trainer: str, inputs: int, overrides: Mapping[str, Any]) -> UsualView:
    """The trainer's defaults, and its observation of this size. The user's keys go on top."""
    keys, observations = _USUAL[trainer]
    if any(key.startswith("game.factory") for key in overrides):
        return UsualView({}, lambda config: "that of your env")
    names_an_observation = any(key.startswith(f"{TABLE}.observation") for key in overrides)
    for name, sizes in observations.items():
        if inputs in sizes:
            size = sizes.index(inputs) + 1
            keys = keys | {"observation": name, "teams": [f"{size}v{size}"], "zero_padding": size}
    if "observation" not in keys and not names_an_observation:
        if any(key.startswith(TABLE) for key in overrides):
            raise UserError(f"This bot's observation is {_unknown(trainer, inputs)}")
        return UsualView({}, lambda config: _unknown(trainer, inputs))
    return UsualView({"rocket_league": keys}, partial(_assumed, trainer))


def _unknown(trainer: str, inputs: int) -> str:
    return (
        f"unknown, as none of {trainer}'s own observations has {inputs} inputs. Write the bot's observation as a "
        f"function, and import into a new folder with --set {TABLE}.observation=file.py:name. "
        "docs/gigalearn.md says how."
    )


def _assumed(trainer: str, config: RunConfig) -> str:
    game = table_of(config.game)
    assert game is not None
    view = game.view(game.largest_team)
    name = view.observation.function
    if name == "gigalearn_advanced" and view.observation.kwargs.get("opposite_pad_timers", True):
        name += " (with opposite_pad_timers, which some forks have fixed)"
    return (
        f"observation = {name}, teams = {', '.join(game.teams)}, tick_skip = {game.tick_skip}, "
        f"action_delay = {game.action_delay}, mask_actions = {str(game.mask_actions).lower()}, "
        f"hitboxes = {view.hitbox}. The files do not say these, so what you have not set is assumed from the bot's "
        f"size and {trainer}'s defaults. If one is wrong, import into a new folder with --set {TABLE}.KEY=VALUE."
    )
