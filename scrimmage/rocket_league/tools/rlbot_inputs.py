"""Finds out whether a view reads what an exported bot is not told, and would get as 0 in the real game.

The view is shown the same random moments with and without those values.
"""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array
from scrimmage.games.generators import global_generators_restored
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.actions import AXES, random_actions
from scrimmage.rocket_league.parts.random_states import random_states
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.setups import CAR, Setup
from scrimmage.rocket_league.players.adapter import ViewAdapter
from scrimmage.rocket_league.players.guests import finder_for
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.game_states import game_state_of

_CONTROLS = "other cars' controls"
_COUNTS = {"bumps": ("bumps",), "demolitions": ("demolitions",), "pickups of pads": ("big_pads", "small_pads")}
_UNKNOWN = (_CONTROLS, *_COUNTS)
_THE_ARENA = np.ones(1, np.bool_)


def refuse_unknown_inputs(view: View) -> None:
    """Raise UserError if the bot's observation, mask or controls depend on a value that RLBot does not give it."""
    *_, moments = random_states(ArenaState(1, view.trial_team_size))
    play = partial(_play, view, moments)
    with global_generators_restored(), np.errstate(all="ignore"):
        true = play(())
        if _agreement(true, play(_UNKNOWN)).all():
            return
        repeats = _agreement(true, play(())).all(axis=0)  # a part may add noise from a generator of its own
        read = [name for name in _UNKNOWN if (repeats & ~_agreement(true, play([name]))).any()]
    if read:
        raise UserError(
            f"This bot reads {' and '.join(read)}, which would always be 0 in RLBot. Take them out of its observation "
            f"({view.observation.function}) and of any part that passes them on, and train it on or distil it."
        )


def _agreement(first: Array, second: Array) -> Array:
    agrees: Array = np.isclose(first, second, equal_nan=True)
    return agrees


def _play(view: View, moments: ArenaState, hidden: Collection[str]) -> Array:
    """[moments, numbers]: what the first car sees and does, if each row of `moments` follows the one before."""
    state = ArenaState(1, len(moments.team) // 2)
    adapter = ViewAdapter(view, state, finder_for(view))
    role = adapter.loaded_view.role
    every_car = np.ones(state.present.shape, np.bool_)
    results = np.full((len(moments.ticks), role.obs.size + role.mask_width + state.controls.shape[2]), np.nan)
    for number, result in enumerate(results):
        state.remember(_THE_ARENA)
        _show(state, moments, number, hidden)
        state.ticks[0] = number * view.tick_skip
        adapter.seed(0, number)
        actions = random_actions(role.action, len(state.team), np.random.default_rng(number))
        actions[1:] *= _CONTROLS not in hidden  # a parser may note them for the observation
        with suppress(Exception):  # a user's part may fail in any way in a moment that no game has
            seen = adapter.observe(every_car, np.array([number == 0]), lambda _: _game_state(state))
            result[: -state.controls.shape[2]] = np.concatenate([seen["obs"][0], seen["mask"][0]])
            result[-state.controls.shape[2] :] = adapter.controls(actions, every_car)[0, -1]
    return results


def _show(state: ArenaState, moments: ArenaState, number: int, hidden: Collection[str]) -> None:
    for block in ("world", "cars", "controls"):
        getattr(state, block)[0] = getattr(moments, block)[number]
    state.controls[0, :, AXES:] = state.controls[0, :, AXES:] > 0
    if _CONTROLS in hidden:
        state.controls[0, 1:] = 0
    for name in _COUNTS.keys() & hidden:
        for count in _COUNTS[name]:
            getattr(state, count)[:] = 0


def _game_state(state: ArenaState) -> object:
    cars = np.zeros(len(state.team), CAR)
    cars["team"] = state.team
    for field in ("position", "velocity", "angular_velocity", "boost", "respawn_timer"):
        cars[field] = getattr(state, field)[0]
    cars["axes"] = np.stack([state.forward[0], state.right[0], state.up[0]], axis=2)
    cars["wheels_with_contact"] = state.on_ground[0, :, None]
    cars["bump_timer"] = state.bumps[0]
    cars["bump_victim"] = np.arange(len(cars))[::-1]
    ball = np.stack([state.ball_position[0], state.ball_velocity[0], state.ball_angular_velocity[0]])
    return game_state_of(Setup(Physics(), ball, cars, state.pad_timers[0].copy()), state, 0)
