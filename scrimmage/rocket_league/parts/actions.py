"""How a policy's actions become a car's controls: by a table, or one number for each control."""

from functools import cache
from typing import Any, Protocol

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace
from scrimmage.core.state import Array
from scrimmage.rocket_league.arrays import AnyArray, Constants, device_of, floats, namespace_of, take
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.columns import CONTROLS
from scrimmage.rocket_league.physics.geometry import SECOND_JUMP_SECONDS
from scrimmage.rocket_league.physics.rocketsim_library import load_rocketsim

ACTIONS = 90
AXES = 5  # the first five controls run from -1 to 1, and the rest are buttons
MIRRORED = np.array([1, -1, 1, -1, -1, 1, 1, 1], np.float32)  # what the mirror does to each control

_ON_ITS_ROOF_HEIGHT = 100  # below this, a jump can still turn a car over
_MOST_ROWS = 4096
_JUMP = CONTROLS.index("jump")
_STICK = slice(CONTROLS.index("pitch"), _JUMP)
_RELEASE_TICK = 6  # one tick later, a car that has jumped is off the ground
_IMPORTANCE = np.array([1, 1, 0.9, 0.9, 0.9, 4, 2, 0.5], np.float32)  # weights for `distances`


class Actions(Protocol):
    """A fixed mapping from actions, [..., width], to controls, [..., 8], and back. `nearest` takes only numpy."""

    space: ActionSpace

    def controls_of(self, actions: AnyArray) -> AnyArray:
        """What a car does for each action."""

    def nearest(self, controls: Array) -> Array:
        """The action that comes closest to each row of controls."""


class Table:
    """Each action is a row of controls."""

    def __init__(self, rows: Any) -> None:
        try:
            self.rows = np.array(rows, np.float32)
        except (TypeError, ValueError):
            self.rows = np.zeros(0, np.float32)
        has_shape = self.rows.ndim == 2 and self.rows.shape[1] == len(CONTROLS) and 0 < len(self.rows) <= _MOST_ROWS
        if not has_shape or not (np.abs(self.rows) <= 1).all():
            raise UserError(
                f"game.rocket_league.actions gave no table of controls. That is 1 to {_MOST_ROWS} rows, each with "
                f"8 numbers from -1 to 1: {', '.join(CONTROLS)}."
            )
        self.space = ActionSpace.discrete(len(self.rows))
        self.masks_by_situation = _masks_by_situation(self.rows)
        self._constants = Constants()

    def controls_of(self, actions: AnyArray) -> AnyArray:
        return self._look_up(self.rows, actions)

    def nearest(self, controls: Array) -> Array:
        actions: Array = distances(controls, self.rows).argmin(axis=-1)[..., None]
        return actions

    def mask(self, state: ArenaState) -> AnyArray:
        """The action mask, [arenas, cars, rows].

        It rules out boost with an empty tank, a jump with none left, and air control on the ground.
        """
        has_boost = (state.boost > 0) | (state.is_boosting > 0)
        jumps = state.on_ground + state.has_flip + state.is_jumping
        if not state.is_standard:
            jumps += state.mutator("unlimited_flips")[:, None] * (state.air_time_since_jump < SECOND_JUMP_SECONDS)
        can_turn_over = state.position[..., 2] < _ON_ITS_ROOF_HEIGHT
        can_jump = (jumps > 0) | can_turn_over
        return mask_by_situation(state, self.masks_by_situation, has_boost, can_jump)

    def _look_up(self, table: Array, actions: AnyArray) -> AnyArray:
        return take(self._constants.on(device_of(actions), table), actions[..., 0], axis=0)


class TableWithFlips(Table):
    """A row with a jump and a direction lets go of the button for one tick, so from the ground it is a whole flip."""

    def controls_by_tick(self, actions: AnyArray, ticks: int) -> AnyArray:
        """[..., 1] -> [..., ticks, 8]"""
        by_tick = self.rows[:, None].repeat(ticks, axis=1)
        if ticks > _RELEASE_TICK:
            has_direction = self.rows[:, _STICK].any(axis=1)
            by_tick[has_direction, _RELEASE_TICK, _JUMP] = 0
        return self._look_up(by_tick, actions)


class Continuous:
    """A number from -1 to 1 for each control. A button is pressed above 0."""

    space = ActionSpace("continuous", (8,), (), (-1.0,) * 8, (1.0,) * 8)

    def controls_of(self, actions: AnyArray) -> AnyArray:
        controls = floats(actions).clip(-1, 1)
        controls[..., AXES:] = controls[..., AXES:] > 0
        return controls

    def nearest(self, controls: Array) -> Array:
        actions = controls.copy()
        actions[..., AXES:] = 2 * controls[..., AXES:] - 1
        return actions


class MultiDiscrete:
    """A choice for each control: of `bins` even steps from -1 to 1 for an axis, and of two for a button."""

    def __init__(self, bins: int) -> None:
        if bins < 3 or bins % 2 == 0:
            raise UserError(f"game.rocket_league.actions has bins = {bins}. Use an odd number, 3 or more.")
        self._middle = bins // 2
        self.space = ActionSpace("multi_discrete", (8,), (bins,) * AXES + (2,) * 3, (0,) * 8)

    def controls_of(self, actions: AnyArray) -> AnyArray:
        xp = namespace_of(actions)
        controls = xp.astype(actions, xp.float32)
        controls[..., :AXES] = controls[..., :AXES] / self._middle - 1
        return controls

    def nearest(self, controls: Array) -> Array:
        actions = controls.copy()
        actions[..., :AXES] = (controls[..., :AXES] + 1) * self._middle
        whole: Array = np.rint(actions).astype(np.int32)
        return whole


@cache
def lookup(flips: bool = False) -> Table:
    """RLGym's `LookupTableAction`. `flips` is as for `compact`."""
    load_rocketsim()
    from rlgym.rocket_league.action_parsers import LookupTableAction

    return table(LookupTableAction.make_lookup_table(), flips)


def compact(flips: bool = True) -> Table:
    """28 actions. With `flips`, one action is a whole flip, which a bot learns much sooner than a sequence of three."""
    rows = []
    for steer in (-1, 0, 1):
        for throttle, boost in ((1, 0), (1, 1), (0, 0), (-1, 0)):
            rows.append(_row(throttle=throttle, steer=steer, yaw=steer, boost=boost))
    for side in (-1, 1):
        rows.append(_row(steer=side, yaw=side, handbrake=1))
    for pitch in (-1, 1):
        rows += [_row(pitch=pitch), _row(pitch=pitch, boost=1)]
    rows += [_row(roll=-1), _row(roll=1)]
    rows += [_row(jump=1), _row(jump=1, boost=1)]
    for pitch, roll in ((-1, 0), (-1, 1), (-1, -1), (0, 1), (0, -1), (1, 0)):
        rows.append(_row(jump=1, pitch=pitch, roll=roll))
    return table(rows, flips)


def table(rows: list[list[float]], flips: bool = False) -> Table:
    """A table that is written out in the config. `flips` is as for `compact`."""
    return TableWithFlips(rows) if flips else Table(rows)


def continuous() -> Continuous:
    """As rlgym_sim's `ContinuousAction`."""
    return Continuous()


def multi_discrete(bins: int = 3) -> MultiDiscrete:
    """As rlgym_sim's `DiscreteAction`."""
    return MultiDiscrete(bins)


def lookup_table() -> Array:
    """The controls of RLGym's 90 actions, [90, 8], in the order of `CONTROLS`."""
    return lookup().rows


def is_lookup(actions: object) -> bool:
    """Whether it is a table with RLGym's 90 rows, in their order."""
    return isinstance(actions, Table) and np.array_equal(actions.rows, lookup_table())


def distances(controls: Array, rows: Array) -> Array:
    """[..., 8] and [n, 8] -> [..., n]: the weighted L1 distance from the controls to each row."""
    distance: Array = np.abs(controls[..., None, :] - rows) @ _IMPORTANCE
    return distance


def random_actions(space: ActionSpace, count: int, rng: np.random.Generator) -> Array:
    """Uniformly drawn actions, [count, width]."""
    shape = (count, space.width)
    actions = rng.uniform(-1, 1, shape) if space.kind == "continuous" else rng.integers(space.choices or 2, size=shape)
    return np.asarray(actions, space.dtype)


def controls_pressed(rows: Array) -> dict[str, Array]:
    """By the name of a control: which of the rows use it."""
    return dict(zip(CONTROLS, rows.T != 0, strict=True))


def mask_by_situation(state: ArenaState, masks: Array, has_boost: AnyArray, can_jump: AnyArray) -> AnyArray:
    """Each car's row of `masks`, which are [on the ground, has boost, can jump, actions]."""
    xp = state.xp
    situation = tuple(xp.astype(each, xp.int64) for each in (state.on_ground, has_boost, can_jump))
    return state.constant(masks)[situation]


def _row(throttle: float = 1, **others: float) -> list[float]:
    return [throttle, *(others.get(control, 0) for control in CONTROLS[1:])]


def _masks_by_situation(rows: Array) -> Array:
    """[on the ground, has boost, can jump, rows]"""
    pressed = controls_pressed(rows)
    air_control = pressed["pitch"] | pressed["roll"]
    masks = np.ones((2, 2, 2, len(rows)), np.bool_)
    masks[1, :, :] &= pressed["jump"] | ~air_control
    masks[:, 0, :] &= ~pressed["boost"]
    masks[:, :, 0] &= ~pressed["jump"]
    masks[~masks.any(axis=3)] = True  # a small table may have nothing useful left
    return masks
