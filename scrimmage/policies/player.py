"""A loaded policy in play: it checks the caller's observations and masks, and keeps the episode's recurrent state."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from scrimmage.core import columns
from scrimmage.core.columns import CRITIC_OBS, Columns
from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace, ObsSpace
from scrimmage.core.state import Array
from scrimmage.games.masks import as_row, find_mask, legal_actions
from scrimmage.policies.actors import NetworkActor
from scrimmage.policies.network import Network, Tensors
from scrimmage.policies.snapshots import rebuild, with_slots_of

Pick = int | slice  # what takes the answer out of a batch of them: row 0 for one observation, or else all rows


class Player:
    """Plays one seat, or a batch of seats that keep their rows. Its methods take and give what the policy's do.

    `by_space` caches a copy of the network for each number of entity slots. A policy's players share it.
    """

    def __init__(self, network: Network, by_space: dict[ObsSpace, Network], seed: int | None) -> None:
        self._network = network
        self._by_space = by_space
        self._layout = network.state_columns
        self._state: Columns = {}  # empty until the first step after a reset
        self._rng = np.random.default_rng(seed)

    def reset(self, rows: Any = None) -> None:
        """A new episode begins: for all seats, or for some rows of the batch, given as numbers or as booleans."""
        if rows is None:
            self._state = {}
        for name, array in self._state.items():
            array[_chosen(rows, len(array))] = self._layout[name].default

    def act(self, obs: Any, mask: Any = None, deterministic: bool = True) -> Any:
        """The next action. Call this once for each decision: only this moves the memory on."""
        network = self._network_for(obs)
        rows, pick = _finite_rows(obs, network.role.obs)
        inputs = {"obs": rows, "mask": self._masks(obs, mask, len(rows))}
        actor = NetworkActor(network, deterministic=deterministic)
        decisions = actor.act(inputs, self._state_for(len(rows)), self._rng)
        self._state = {name: array.copy() for name, array in decisions.state.items()}
        return network.role.action.to_game(decisions.action)[pick]

    @torch.inference_mode()
    def probabilities(self, obs: Any, mask: Any = None) -> Any:
        """The probabilities of the next action."""
        network = self._network_for(obs)
        rows, pick = _finite_rows(obs, network.role.obs)
        masks = torch.from_numpy(self._masks(obs, mask, len(rows)))
        outputs, _ = network({"obs": torch.from_numpy(rows)}, _as_tensors(self._state_for(len(rows))), only="actor")
        return network.head.probabilities(outputs["policy"], masks).numpy()[pick]

    @torch.inference_mode()
    def value(self, obs: Any, critic_obs: Any = None) -> Any:
        """The critic's estimate, if this is the next observation."""
        network = self._network_for(obs)
        if not network.has_critic:
            raise UserError(
                "This policy has no critic, as ES and lone policy files have none. Use act or probabilities."
            )
        rows, pick = _rows(obs, network.role.obs)
        inputs = {"obs": torch.from_numpy(rows)}
        if size := network.critic_obs_size:
            if critic_obs is None or np.size(critic_obs) != len(rows) * size:
                raise UserError(f"This critic is central. Give it critic_obs too: {size} numbers for each observation.")
            inputs[CRITIC_OBS] = torch.from_numpy(np.array(critic_obs, np.float32))
        outputs, _ = network(inputs, _as_tensors(self._state_for(len(rows))), only="critic")
        scale = 1 if network.config.scaled_values else network.value_scale
        return (outputs["value"].numpy() * scale)[pick]

    def _state_for(self, rows: int) -> Columns:
        for array in self._state.values():
            if len(array) != rows:
                raise UserError(
                    f"This player remembers {len(array)} seat(s), and was given {rows}. Call reset() first, or make "
                    "a player for each seat."
                )
        return self._state or columns.allocate(self._layout, rows)

    def _network_for(self, obs: Any) -> Network:
        """With attention, an observation may have any number of slots."""
        network = self._network
        if network.entities is None:
            return network
        parts = network.role.obs.parts
        try:
            example = obs[0] if isinstance(obs, list) and not network.role.obs.is_array else obs
            shapes = [part.pick(example).shape[-len(part.shape) :] if part.shape else () for part in parts]
        except (LookupError, TypeError, ValueError):
            return network  # `_rows` says what is wrong
        space = network.entities.space_of(shapes)
        if space not in self._by_space:
            role = replace(network.role, obs=space, mirror=None)
            self._by_space[space] = rebuild(with_slots_of(role, network.snapshot()))
        return self._by_space[space]

    def _masks(self, obs: Any, mask: Any, rows: int) -> Array:
        """[rows, actions], or [rows, 0] if every action is legal."""
        role = self._network.role
        space = role.action
        if mask is None and (role.masked or space.kind == "discrete"):
            mask = _mask_inside(obs)
        if mask is None:
            return np.zeros((rows, 0), np.bool_)
        try:
            masks = legal_actions(_mask_rows(mask, space, rows))
        except (TypeError, ValueError) as error:
            raise UserError(
                f"A mask that {error} does not fit {rows} observation(s) and {space}. "
                "Masks are for discrete and multi-discrete actions, with one entry for each."
            ) from None
        can_act = space.allows_an_action(masks)
        if not can_act.all():
            raise UserError(f"Row {can_act.argmin()} of the mask allows no action. Allow at least one.")
        return np.array(np.broadcast_to(masks, (rows, masks.shape[1])))


def _chosen(rows: Any, seats: int) -> Array:
    """An index for the seats that `rows` names. A repeated number gives away flags that came as 0 and 1."""
    index = np.ravel(rows)
    if index.dtype == bool and len(index) == seats:
        return index
    are_numbers = index.dtype.kind in "iu" or not len(index)
    if are_numbers and set(index.tolist()) <= set(range(seats)) and len(set(index.tolist())) == len(index):
        return index.astype(np.intp)
    raise UserError(f"reset takes different row numbers below {seats}, or {seats} booleans, and was given {rows!r}.")


def _as_tensors(state: Columns) -> Tensors:
    return {name: torch.from_numpy(array) for name, array in state.items()}


def _finite_rows(obs: Any, space: ObsSpace) -> tuple[Array, Pick]:
    rows, pick = _rows(obs, space)
    if not np.isfinite(rows).all():
        raise UserError(f"The observation has a non-finite value at {np.argwhere(~np.isfinite(rows[pick]))[0]}.")
    return rows, pick


def _rows(obs: Any, space: ObsSpace) -> tuple[Array, Pick]:
    """The observations, flattened to [rows, size]."""
    try:
        if isinstance(obs, list) and not space.is_array:
            return np.stack([space.flatten(one) for one in obs]), slice(None)
        values = [part.pick(obs) for part in space.parts]
        is_single = values[0].ndim <= len(space.parts[0].shape)
        count = 1 if is_single else len(values[0])
        for part, array in zip(space.parts, values, strict=True):
            if not part.takes(array.shape if is_single else array.shape[1:]):
                raise ValueError(f"it was given shape {array.shape}")
        pieces = [
            part.encode(array.reshape(count, math.prod(part.shape)))
            for part, array in zip(space.parts, values, strict=True)
        ]
    except (LookupError, TypeError, ValueError) as error:
        shapes = {part.name: part.shape for part in space.parts}
        raise UserError(
            f"This policy takes an observation of shape {shapes.get('', shapes)}, or a batch of them: {error}"
        ) from None
    return np.concatenate(pieces, axis=1), 0 if is_single else slice(None)


def _mask_inside(obs: Any) -> Any:
    if not isinstance(obs, list):
        return find_mask(obs)
    masks = [find_mask(one) for one in obs]
    return None if any(mask is None for mask in masks) else masks


def _mask_rows(mask: Any, space: ActionSpace, rows: int) -> Array:
    """One mask for all rows, [1, actions], or one for each, [rows, actions]."""
    try:
        return as_row(mask, space)[None]
    except ValueError:
        if not hasattr(mask, "__len__") or len(mask) != rows:
            raise
    return np.stack([as_row(own, space) for own in mask])
