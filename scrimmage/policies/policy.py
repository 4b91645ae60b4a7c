"""A trained policy as `load_policy` returns it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from scrimmage.core.columns import CRITIC_OBS, Columns
from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace, ObsSpace
from scrimmage.core.state import Array, State
from scrimmage.games.masks import as_row, find_mask, legal_actions
from scrimmage.policies.actors import NetworkActor
from scrimmage.policies.network import Network, Tensors
from scrimmage.policies.player import Player
from scrimmage.policies.snapshots import rebuild, with_slots_of

Pick = int | slice  # what takes the answer out of a batch of them: row 0 for one observation, or else all rows
StateFor = Callable[[int], Columns]  # gives the state for a number of rows


class Policy:
    """Numpy in and out. Each method takes one raw observation or a batch, and answers in kind."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._by_space = {network.role.obs: network}  # with attention: a copy for each number of slots
        self._rng = np.random.default_rng()

    def __reduce__(self) -> tuple[Any, ...]:
        """A user's module cannot be imported by its name, so a pickle or a copy is built again from a snapshot."""
        return _from_snapshot, (self._network.snapshot(),)

    def player(self, seed: int | None = None) -> Player:
        """Something that plays this policy through an episode. A policy with memory can be played only so."""
        return Player(self, self._network.state_columns, seed)

    def act(self, obs: Any, mask: Any = None, deterministic: bool = True) -> Any:
        """The most likely action or a sampled one, within the action space."""
        action, _ = self._act(obs, mask, deterministic, self._no_state, self._rng)
        return action

    def probabilities(self, obs: Any, mask: Any = None) -> Any:
        """Of each action; of each choice in turn for multi-discrete actions; of each 1 for multi-binary ones."""
        return self._probabilities(obs, mask, self._no_state)

    def value(self, obs: Any, critic_obs: Any = None) -> Any:
        """The critic's estimate of the discounted return, in the reward's own units unless `scaled_values` is set."""
        return self._value(obs, critic_obs, self._no_state)

    # The same with a state, for a Player.

    def _act(
        self, obs: Any, mask: Any, deterministic: bool, state_for: StateFor, rng: np.random.Generator
    ) -> tuple[Any, Columns]:
        network = self._network_for(obs)
        rows, pick = _finite_rows(obs, network.role.obs)
        inputs = {"obs": rows, "mask": self._masks(obs, mask, len(rows))}
        decisions = NetworkActor(network, deterministic=deterministic).act(inputs, state_for(len(rows)), rng)
        return network.role.action.to_game(decisions.action)[pick], decisions.state

    @torch.inference_mode()
    def _probabilities(self, obs: Any, mask: Any, state_for: StateFor) -> Any:
        network = self._network_for(obs)
        rows, pick = _finite_rows(obs, network.role.obs)
        masks = torch.from_numpy(self._masks(obs, mask, len(rows)))
        policy, _ = NetworkActor(network).policy({"obs": torch.from_numpy(rows)}, _as_tensors(state_for(len(rows))))
        return network.head.probabilities(policy, masks).numpy()[pick]

    @torch.inference_mode()
    def _value(self, obs: Any, critic_obs: Any, state_for: StateFor) -> Any:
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
        outputs, _ = network(inputs, _as_tensors(state_for(len(rows))), only="critic")
        scale = 1 if network.config.scaled_values else network.value_scale
        return (outputs["value"].numpy() * scale)[pick]

    def _no_state(self, rows: int) -> Columns:
        if self._network.state_columns:
            raise UserError(
                "This policy has memory, so it needs its state. Play it through `player = policy.player()`: call "
                "player.reset() when an episode begins, and player.act(obs) at each step."
            )
        return {}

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


def _from_snapshot(snapshot: State) -> Policy:
    return Policy(rebuild(snapshot))
