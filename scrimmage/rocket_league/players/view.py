"""A view is a player's observation and action settings: what it sees, what its actions mean, and their timing."""

import time
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from array_api_compat import is_torch_array

from scrimmage.core.columns import Column, Columns
from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace, ObsSpace, Part, RoleSpec
from scrimmage.core.state import Array, State
from scrimmage.games.masks import MASK_KEYS, MaskRule
from scrimmage.rocket_league.arrays import AnyArray, copy, floats, namespace_of, rows_of
from scrimmage.rocket_league.parts import kinds, masks
from scrimmage.rocket_league.parts.actions import MIRRORED, Actions, Table, TableWithFlips, is_lookup
from scrimmage.rocket_league.parts.calling import TABLE, ArrayPart, leaves
from scrimmage.rocket_league.parts.factory import Parts, PartSpec
from scrimmage.rocket_league.parts.gigalearn_mask import gigalearn_mask
from scrimmage.rocket_league.parts.mirror import (
    MirroredState,
    Reflection,
    is_on_the_mirrored_half,
    mirrored_rows,
    reflection_of,
)
from scrimmage.rocket_league.parts.random_states import memory_from_other_parts
from scrimmage.rocket_league.physics.columns import CONTROLS
from scrimmage.rocket_league.physics.geometry import MOST_CARS_A_TEAM
from scrimmage.rocket_league.rlgym.env import ArenaEnv
from scrimmage.rocket_league.rlgym.parts import BridgedPart, Observation, Parser

ReadyMask = bool | Literal["gigalearn"]

_PART_KEYS = ("observation", "actions", "shared_info")
_READY_REFLECTIONS: dict[str, Reflection] = {}  # finding one takes 50 ms, and a ready observation's never changes


@dataclass(frozen=True)
class View:
    """A view as plain data. A field with no comment has the meaning of the same key in [game.rocket_league]."""

    observation: PartSpec
    actions: PartSpec
    team_size: int  # the slots of each team in the state that the observation is given
    zero_padding: int
    tick_skip: int = 8
    action_delay: int = 1
    mirror: bool = False
    mask_actions: ReadyMask = False
    shared_info: PartSpec | None = None
    columns: dict[str, PartSpec] = field(default_factory=dict)
    hitbox: str = "octane"
    usual_team_size: int = 1  # the largest team that the player has trained in
    masks: MaskRule = "auto"  # `game.masks`. It is not saved, as a policy's spaces say whether it obeys masks
    # Only a saved policy's view has these.
    shared: dict[str, float] = field(default_factory=dict)  # the shared values at the time of the save
    code: dict[str, State] = field(default_factory=dict)  # by reference: the saved text of the user's files
    spaces: State | None = None  # the policy's `RoleSpec`
    scripted_kickoff: bool = False  # Nexto's: see kickoff.py

    @property
    def parts(self) -> dict[str, PartSpec]:
        """Its observation, its actions and any provider of shared_info, by their keys."""
        return {key: spec for key in _PART_KEYS if (spec := getattr(self, key))}

    @property
    def has_only_ready_parts(self) -> bool:
        return all(spec.is_ready for spec in self.parts.values())

    @property
    def role(self) -> RoleSpec:
        """The spaces of the saved policy that this view belongs to."""
        assert self.spaces is not None
        return RoleSpec.from_json(self.spaces)

    @property
    def trial_team_size(self) -> int:
        """The team size at which it is tried out or judged: its usual one, as far as the built-in game has room."""
        return min(self.usual_team_size, MOST_CARS_A_TEAM)

    def slots_among(self, team_size: int) -> int:
        """The slots of each team in its own state, when it plays with teams of this size."""
        if not self.observation.is_ready:
            return self.team_size
        room: int = self.observation.kwargs.get("zero_padding") or self.zero_padding  # a ready observation pads itself
        return min(room, team_size)

    def with_part_of(self, other: "View", key: str) -> "View":
        """A saved policy's view, with one of its parts replaced by the other view's."""
        role = replace(self.role, action=other.role.action) if key == "actions" else self.role
        return replace(self, code=self.code | other.code, spaces=role.to_json(), **{key: getattr(other, key)})

    def to_json(self) -> State:
        """A saved policy's view as JSON values. Such a view has no `columns`."""
        fields = {name: value for name, value in asdict(self).items() if name != "masks"}
        return fields | {key: spec._asdict() for key, spec in self.parts.items()}

    @classmethod
    def from_json(cls, data: State) -> "View":
        specs: State = {key: PartSpec(**data[key]) for key in _PART_KEYS if data[key]}
        return cls(**data | specs)


class LoadedView:
    """A view with its parts loaded for one `ArenaState`. It computes observations, and turns actions into controls.

    If no `role` is given, the spaces are inferred from the first observation.
    """

    def __init__(self, view: View, parts: Parts, envs: list[ArenaEnv], role: RoleSpec | None = None) -> None:
        self.view = view
        self._state = parts.state
        self._envs = envs
        self._role = role
        self.observation = parts.load(kinds.OBSERVATION, view.observation, "observation")
        self._columns = {name: parts.load(kinds.COLUMN, spec, f"columns.{name}") for name, spec in view.columns.items()}
        self.repeats: int | None = None  # the ticks of an action, if a parser says so
        self.actions = self._load_actions(parts)
        self.parts: list[object] = [self.observation, self.actions]  # a `Bridge` steps any RLGym parts among these
        if view.shared_info:
            self.parts.append(parts.load(kinds.PROVIDER, view.shared_info, "shared_info"))
        if isinstance(self.observation, Observation) and role is not None:
            self.observation.set_space(role.obs)
        self._uses_rlgym = any(isinstance(part, BridgedPart) for part in self.parts)
        # With masks off, a mask is one more input. A saved policy's spaces say whether it was.
        self._sees_its_mask = view.masks == "off" or bool(
            role and any(_is_a_mask(each.path) for each in role.obs.parts)
        )
        self._empty_allows_all = view.masks == "additive" or view.spaces is not None
        self._must_check_memory = view.spaces is not None
        self._reflections: dict[str, Reflection] = {}  # by column
        # The mirror permutes and negates a ready observation. A user's function is called again, on the mirrored state.
        self._in_the_mirror: dict[str, ArrayPart] = {}
        if view.mirror:
            self._mirrored = MirroredState(self._state)
            specs = {"obs": view.observation} | view.columns
            for name, part in ({"obs": self.observation} | self._columns).items():
                if isinstance(part, ArrayPart) and not specs[name].is_ready:
                    self._in_the_mirror[name] = part
                    parts.mirrored = self._mirrored

    @property
    def role(self) -> RoleSpec:
        assert self._role is not None
        return self._role

    def live_state(self) -> State:
        return {"mirrored_memories": self._mirrored.state.memories} if self.view.mirror else {}

    def columns(self, is_active: AnyArray) -> Columns:
        """What each car sees, [arenas, cars, ...]. The caller has stepped RLGym's parts in the active arenas."""
        seen = self.observation(is_active)
        if self._must_check_memory and self._state.memories.is_sharing:
            self._must_check_memory = False
            self._refuse_memory_from_other_parts("a bot has no other parts outside its own game", "")
        columns = {"obs": self._flat(seen)}
        mask = self._mask_in(seen)
        for name, part in self._columns.items():
            columns[name] = self._by_car(part(is_active), f"columns.{name}")
        if self._role is None:
            self._role = self._describe(columns, has_a_mask=mask is not None)
        size = columns["obs"].shape[2]
        if size != self._role.obs.size:
            raise UserError(f"{TABLE}.observation gave {size} numbers, where {self._role.obs.size} are needed.")
        if mask is not None:
            columns["mask"] = mask
        if self.view.mirror:
            self._apply_mirror(columns, is_active)
        columns["mask"] = self._whole_mask(columns.get("mask"), is_active)
        return columns

    def controls(self, actions: AnyArray, is_acting: AnyArray, ticks: int) -> AnyArray:
        """Actions for the state that was seen last, [arenas, cars, width] -> [arenas, cars, 1 or `ticks`, 8]."""
        if isinstance(self.actions, Parser):
            return self._parsed(self.actions, actions, is_acting, ticks)  # it has the mirror inside
        if isinstance(self.actions, TableWithFlips):
            controls = self.actions.controls_by_tick(actions, ticks)
        else:
            controls = self.actions.controls_of(actions)[:, :, None]
        if self.view.mirror:
            state = self._state
            is_mirrored = is_on_the_mirrored_half(state)[..., None, None]
            controls = state.xp.where(is_mirrored, controls * state.constant(MIRRORED), controls)
        return controls

    def actions_for(self, controls: Array) -> Array:
        """The actions that come closest to these controls: [arenas, cars, 8] -> [arenas, cars, width]."""
        assert not isinstance(self.actions, Parser)
        if self.view.mirror:
            controls = np.where(is_on_the_mirrored_half(self._state)[..., None], controls * MIRRORED, controls)
        return self.actions.nearest(controls)

    def reflection(self, column: str) -> Reflection:
        """What the mirror does to this column."""
        if column not in self._reflections:
            part = self.observation if column == "obs" else self._columns[column]
            if not isinstance(part, ArrayPart):
                raise UserError(
                    f"The mirror needs an observation on arrays, and {TABLE}.observation is RLGym's. Port it."
                )
            spec = self.view.observation if column == "obs" else self.view.columns[column]
            if column == "obs" and not spec.is_ready:
                fix = f", or use {TABLE}.mirror = true in place of policy.symmetric"
                self._refuse_memory_from_other_parts("what the mirror does to it is unknown", fix)
            known = _READY_REFLECTIONS if spec.is_ready else {}
            identity = repr((spec, len(self._state.team), self._state.zero_padding, self._state.simulator))
            if identity not in known:
                key = f"{TABLE}.{part.name}"
                known[identity] = reflection_of(lambda state: flattened(part.function(state)), self._state, key)
            self._reflections[column] = known[identity]
        return self._reflections[column]

    def _apply_mirror(self, columns: Columns, is_active: AnyArray) -> None:
        """Replace the columns of the cars on the mirrored half by their mirror images."""
        is_mirrored = is_on_the_mirrored_half(self._state)
        if self._in_the_mirror:
            self._mirrored.follow()
        images = {}
        for name in ("obs", *self._columns):
            if name not in self._in_the_mirror:
                images[name] = self.reflection(name).image_of(columns[name], self._state)
                continue
            seen = self._mirrored.call(self._in_the_mirror[name], is_active)
            images[name] = self._flat(seen) if name == "obs" else self._by_car(seen, f"columns.{name}")
            if name == "obs" and "mask" in columns:
                images["mask"] = self._mask_in(seen)
        for name, image in images.items():
            takes_image = is_mirrored.reshape(*is_mirrored.shape, *[1] * (image.ndim - 2))
            columns[name] = self._state.xp.where(takes_image, image, columns[name])

    def _refuse_memory_from_other_parts(self, cause: str, other_fix: str) -> None:
        assert isinstance(self.observation, ArrayPart)
        for name in memory_from_other_parts(self.observation.function, self._state):
            raise UserError(
                f"{TABLE}.observation reads the shared memory {name!r}, which another part writes, and {cause}. "
                f"Name an observation that writes this memory itself{other_fix}."
            )

    def _load_actions(self, parts: Parts) -> Actions | Parser:
        part = parts.load(kinds.ACTION, self.view.actions, "actions")
        actions: Actions | Parser
        if isinstance(part, ArrayPart):
            actions = part.function()
        else:
            assert isinstance(part, Parser)
            actions, self.repeats = part.as_a_table() or (part, None)
            if actions is part and self.view.mirror:
                part.mirror(self._state.shared)
        if self.view.mask_actions and not isinstance(actions, Table):
            raise UserError(f"{TABLE}.mask_actions needs a table of actions. Set it to false.")
        if self.view.mask_actions == "gigalearn" and not is_lookup(actions):
            raise UserError(
                f'{TABLE}.mask_actions = "gigalearn" is for the 90 actions of lookup, and this is another table. '
                f'Set {TABLE}.actions = "lookup", or mask_actions = true.'
            )
        return actions

    def _parsed(self, parser: Parser, actions: Array, is_acting: Array, ticks: int) -> Array:
        began = time.perf_counter()
        as_it_takes_them = self.role.action.to_game(actions)
        controls = np.zeros((*actions.shape[:2], ticks, len(CONTROLS)), np.float32)
        for row in np.flatnonzero(is_acting).tolist():
            self._envs[row].install_generators()
            parsed = parser.parse(self._envs[row], as_it_takes_them[row])
            check_ticks(parsed.shape[1], ticks)
            controls[row] = parsed
        parser.seconds += time.perf_counter() - began
        return controls

    def _mask_in(self, seen: Any) -> AnyArray | None:
        if self._sees_its_mask or not isinstance(seen, dict):
            return None
        return masks.of_observation(seen, self._state, self._action_space)

    @cached_property
    def _action_space(self) -> ActionSpace:
        return self.actions.space  # a parser's is slow to read

    def _whole_mask(self, given: AnyArray | None, is_active: AnyArray) -> AnyArray:
        """The observation's own mask or RLGym's, together with that of `mask_actions`."""
        role = self.role
        state = self._state
        may_have_rlgyms = self._uses_rlgym or (role.masked and not self.view.mask_actions)
        if given is None and may_have_rlgyms and self._envs and self.view.masks != "off":
            given = self._rlgyms_mask(is_active)
        if given is not None and self._empty_allows_all:
            given |= ~given.any(axis=2, keepdims=True)
        if given is not None and not role.masked:
            if self.view.spaces is None:
                raise UserError(
                    f'A part of {TABLE} gives an action mask, but gave none at the first reset. Set game.masks = "on".'
                )
            given = None  # this saved policy was trained without
        mask = masks.combined(given, self._ready_mask(), state.xp)
        if mask is None:
            shape = (*state.present.shape, role.mask_width)  # of width 0 if it has none
            return state.xp.ones(shape, dtype=state.xp.bool, device=state.device)
        return mask

    def _ready_mask(self) -> AnyArray | None:
        if self.view.mask_actions == "gigalearn":
            return gigalearn_mask(self._state)
        return self.actions.mask(self._state) if self.view.mask_actions and isinstance(self.actions, Table) else None

    def _rlgyms_mask(self, is_active: Array) -> Array | None:
        """The mask that RLGym's parts give, if any. They see the real field, so the mirror is applied here."""
        mask = masks.of_rlgym([self._envs[row] for row in rows_of(is_active)], self._state, self._action_space)
        if mask is None or not self.view.mirror:
            return mask
        return np.where(is_on_the_mirrored_half(self._state)[..., None], mask[..., self._mirrored_rows], mask)

    @cached_property
    def _mirrored_rows(self) -> Array:
        order = mirrored_rows(self.actions)
        if order is None:
            raise UserError(
                "The action mask in shared_info cannot be mirrored, as the actions are no table with the mirror image "
                f'of each row. Return it from the observation as "action_mask", or set {TABLE}.mirror = false.'
            )
        return order

    def _describe(self, columns: Columns, *, has_a_mask: bool) -> RoleSpec:
        seen = self.observation.latest
        if isinstance(self.observation, Observation):
            space = self.observation.space
            assert space is not None
        elif isinstance(seen, dict):
            space = ObsSpace(tuple(Part(path, _shape(array)[2:]) for path, array in self._inputs_in(seen).items()))
        else:
            space = ObsSpace.vector(columns["obs"].shape[2])
        if self.view.masks == "auto":
            has_a_mask = has_a_mask or masks.of_rlgym(self._envs, self._state, self._action_space) is not None
        else:
            has_a_mask = self.view.masks != "off" and bool(self._action_space.choices)
        has_masks = bool(self.view.mask_actions) or has_a_mask
        extra_columns = {name: Column(_shape(columns[name])[2:]) for name in self._columns}
        return RoleSpec(space, self.actions.space, has_masks, extra_columns)

    def _inputs_in(self, seen: Any) -> dict[tuple[str, ...], Any]:
        return leaves(seen) if self._sees_its_mask else _inputs(seen)

    def _flat(self, seen: Any) -> AnyArray:
        if isinstance(seen, dict):
            inputs = self._inputs_in(seen)
            if not inputs:
                raise UserError(f"{TABLE}.observation gave a dict with nothing to see. Add an array of inputs to it.")
            names = {path: ".".join(map(str, path)) for path in inputs}
            return _joined([self._by_car(inputs[path], f"observation's part {name!r}") for path, name in names.items()])
        if self._state.device is None:
            obs = np.require(seen, np.float32, ("C_CONTIGUOUS", "WRITEABLE"))
        else:  # a ready observation is a new tensor, but a user's may be a view of the state or of a memory
            obs = floats(seen) if self.view.observation.is_ready else copy(floats(seen))
        if obs.ndim != 3 or obs.shape[:2] != self._state.present.shape or not obs.shape[2]:
            raise UserError(
                f"{TABLE}.observation gave shape {_shape(obs)}. "
                f"Return [arenas, cars, size], which here begins {_shape(self._state.present)}, or a dict of arrays."
            )
        return obs

    def _by_car(self, values: Any, key: str) -> AnyArray:
        array = flattened(values) if isinstance(values, dict) else copy(_as_floats(values))
        if array.shape[:2] != self._state.present.shape:
            raise UserError(
                f"{TABLE}.{key} gave shape {_shape(array)}. "
                f"Return [arenas, cars, ...], which here begins {_shape(self._state.present)}."
            )
        return array


def flattened(seen: Any) -> AnyArray:
    """An array function's observation, which may be a dict of arrays, as [arenas, cars, size], with no action mask."""
    return _joined([_as_floats(array) for array in _inputs(seen).values()])


def _inputs(seen: Any) -> dict[tuple[str, ...], Any]:
    return {path: array for path, array in leaves(seen).items() if not _is_a_mask(path)}


def _is_a_mask(path: tuple[str | int, ...]) -> bool:
    return any(key in MASK_KEYS for key in path)


def _joined(arrays: list[AnyArray]) -> AnyArray:
    return namespace_of(arrays[0]).concat([array.reshape(*array.shape[:2], -1) for array in arrays], axis=2)


def _as_floats(values: Any) -> AnyArray:
    """A tensor stays a tensor. Anything else becomes a numpy array."""
    return floats(values if is_torch_array(values) else np.asarray(values))


def _shape(values: Any) -> tuple[int, ...]:
    return tuple(np.shape(values))


def check_ticks(given: int | None, tick_skip: int) -> None:
    """Refuse a parser unless it gives controls for each of an action's ticks, or one row for all of them."""
    if given not in (None, 1, tick_skip):
        raise UserError(f"{TABLE}.actions gives controls for {given} ticks. Set {TABLE}.tick_skip = {given}.")
