"""A trained policy as `load_policy` returns it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array
from scrimmage.games.native_spaces import MASK_KEY
from scrimmage.policies.actors import NetworkActor
from scrimmage.policies.network import Network


class Policy:
    """Numpy in and out. Each method takes one raw observation or a batch, and answers in kind."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._rng = np.random.default_rng()

    def act(self, obs: Any, mask: Any = None, deterministic: bool = True) -> Any:
        """The most likely action or a sampled one, within the action space."""
        rows, masks, pick = self._read(obs, mask)
        actions, _ = NetworkActor(self._network, deterministic=deterministic).act(rows, masks, self._rng)
        return self._network.role.action.to_game(actions)[pick]

    def probabilities(self, obs: Any, mask: Any = None) -> Any:
        """Of each action; of each choice in turn for multi-discrete actions; of each 1 for multi-binary ones."""
        rows, masks, pick = self._read(obs, mask)
        with torch.inference_mode():
            outputs = NetworkActor(self._network).outputs(rows)
            return self._network.head.probabilities(outputs, torch.from_numpy(masks)).numpy()[pick]

    def value(self, obs: Any) -> Any:
        """The critic's estimate of the discounted return, in the reward's own units unless `scaled_values` is set."""
        if not self._network.has_critic:
            raise UserError(
                "This policy has no critic, as ES and lone policy files have none. Use act or probabilities."
            )
        rows, pick = self._rows(obs)
        with torch.inference_mode():
            values = self._network.values(self._network.features(torch.from_numpy(rows)))
        return (values.numpy() * (1 if self._network.config.scaled_values else self._network.value_scale))[pick]

    def _read(self, obs: Any, mask: Any) -> tuple[Array, Array, int | slice]:
        rows, pick = self._rows(obs)
        if not np.isfinite(rows).all():
            raise UserError(f"The observation has a non-finite value at {np.argwhere(~np.isfinite(rows[pick]))[0]}.")
        space = self._network.role.action
        if mask is None and space.kind == "discrete":
            mask = _mask_inside(obs)
        if mask is None:
            return rows, np.zeros((len(rows), 0), np.bool_), pick
        masks = np.atleast_2d(np.asarray(mask, np.bool_))
        if space.kind != "discrete" or masks.shape not in ((1, space.choices[0]), (len(rows), space.choices[0])):
            raise UserError(
                f"A mask of shape {np.shape(mask)} does not fit {len(rows)} observation(s) and {space}. "
                "Masks are for discrete actions, with one entry for each."
            )
        if not masks.any(axis=1).all():
            raise UserError(f"Row {masks.any(axis=1).argmin()} of the mask allows no action. Allow at least one.")
        return rows, np.array(np.broadcast_to(masks, (len(rows), masks.shape[1]))), pick

    def _rows(self, obs: Any) -> tuple[Array, int | slice]:
        space = self._network.role.obs
        try:
            if isinstance(obs, list) and not space.is_array:
                return np.stack([space.flatten(one) for one in obs]), slice(None)
            values = [part.pick(obs) for part in space.parts]
            is_single = values[0].ndim <= len(space.parts[0].shape)
            count = 1 if is_single else len(values[0])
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
    if isinstance(obs, list) and all(isinstance(one, Mapping) and MASK_KEY in one for one in obs):
        return [one[MASK_KEY] for one in obs]
    return obs.get(MASK_KEY) if isinstance(obs, Mapping) else None
