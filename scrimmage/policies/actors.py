"""What fills seats: anything that turns observations into actions."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from scrimmage.core.errors import GameError, UserError, user_traceback
from scrimmage.core.spaces import ActionSpace, RoleSpec
from scrimmage.core.state import Array
from scrimmage.policies.devices import upload
from scrimmage.policies.network import Network


class Actor(Protocol):
    @property
    def version(self) -> int: ...

    def act(self, obs: Array, mask: Array, rng: Generator, variants: Array | None = None) -> tuple[Array, Array]:
        """Actions [rows, width] and their log-probabilities [rows]. `variants` has each row's candidate or gene."""


class LiveActor(Actor, Protocol):
    """A learner's own."""

    @property
    def network(self) -> Network: ...


class NetworkActor:
    """One upload, one forward pass and one download for each batch."""

    def __init__(self, network: Network, *, deterministic: bool = False) -> None:
        self.network, self.deterministic = network, deterministic

    @property
    def version(self) -> int:
        return self.network.version

    def act(self, obs: Array, mask: Array, rng: Generator, variants: Array | None = None) -> tuple[Array, Array]:
        with torch.inference_mode():
            outputs, head = self.outputs(obs, variants), self.network.head
            if self.deterministic:
                return head.most_likely(outputs, torch.from_numpy(mask)).numpy(), np.zeros(len(obs), np.float32)
            actions, log_prob = head.sample(outputs, torch.from_numpy(mask), rng)
            return actions.numpy(), log_prob.numpy()

    def outputs(self, obs: Array, variants: Array | None = None) -> Tensor:
        network = self.network
        genes = None if variants is None or network.genes is None else upload(variants, network.device)
        return network.actor_outputs(network.features(upload(obs, network.device), genes)).cpu()


class RandomActor:
    """Uniform over the legal actions; standard normal where a continuous action has no bounds."""

    version = 0

    def __init__(self, space: ActionSpace) -> None:
        self._space = space

    def act(self, obs: Array, mask: Array, rng: Generator, variants: Array | None = None) -> tuple[Array, Array]:
        space, shape = self._space, (len(obs), self._space.width)
        actions: Array
        if mask.shape[1]:
            actions = (mask * (1 - rng.random(mask.shape))).argmax(axis=1)[:, None]
        elif space.kind == "continuous":
            actions = rng.uniform(space.low, space.high, shape) if space.is_bounded else rng.standard_normal(shape)
        else:
            actions = rng.integers(space.choices or 2, size=shape)
        return actions, np.zeros(len(obs), np.float32)


class ScriptActor:
    """Calls `function(obs, mask, rng)` on a batch, for actions as the game takes them."""

    version = 0

    def __init__(self, function: Callable[..., Any], role: RoleSpec, name: str) -> None:
        try:
            inspect.signature(function).bind("obs", "mask", "rng")
        except TypeError as error:
            raise UserError(f"The script {name} must take (obs, mask, rng): {error}.") from None
        except ValueError:
            pass  # a compiled function has no signature to check
        self._function, self._space, self.name = function, role.action, name

    def act(self, obs: Array, mask: Array, rng: Generator, variants: Array | None = None) -> tuple[Array, Array]:
        space, rows = self._space, len(obs)
        try:
            actions: Array = np.asarray(self._function(obs.copy(), mask if mask.shape[1] else None, rng), np.float64)
        except Exception as error:
            raise GameError(f"The script {self.name} failed:\n{user_traceback(error)}") from None
        if actions.size != rows * space.width or not np.isfinite(actions).all():
            raise UserError(f"The script {self.name} gave {actions!r} for {rows} rows. Give one of {space} for each.")
        actions = actions.reshape(rows, space.width)
        if space.kind != "continuous":
            is_whole = (actions % 1 == 0).all()
            actions = (actions - (space.low or 0)).astype(np.intp)
            is_legal = is_whole and ((actions >= 0) & (actions < (space.choices or 2))).all()
            if not is_legal or (mask.shape[1] and not np.take_along_axis(mask, actions, 1).all()):
                raise UserError(f"The script {self.name} chose an illegal action. Keep to the mask, and to {space}.")
        return actions, np.zeros(rows, np.float32)


def act_together(
    shares: Sequence[tuple[Actor, Array]],
    space: ActionSpace,
    obs: Array,
    mask: Array,
    rng: Generator,
    variants: Array | None = None,
) -> tuple[Array, Array]:
    """Each actor acts on its own rows. Networks share one sampling pass, which for a few rows is half of the cost."""
    actions, log_probs = np.zeros((len(obs), space.width), space.dtype), np.zeros(len(obs), np.float32)
    by_head: dict[type, list[tuple[NetworkActor, Array]]] = {}

    def variants_of(rows: Array) -> Array | None:
        return None if variants is None else variants[rows]

    for actor, rows in shares:
        if isinstance(actor, NetworkActor) and not actor.deterministic:
            by_head.setdefault(type(actor.network.head), []).append((actor, rows))
        else:
            actions[rows], log_probs[rows] = actor.act(obs[rows], mask[rows], rng, variants_of(rows))
    with torch.inference_mode():
        for group in by_head.values():
            outputs = torch.cat([actor.outputs(obs[rows], variants_of(rows)) for actor, rows in group])
            rows = np.concatenate([rows for _, rows in group])
            sampled, log_prob = group[0][0].network.head.sample(outputs, torch.from_numpy(mask[rows]), rng)
            actions[rows], log_probs[rows] = sampled.numpy(), log_prob.numpy()
    return actions, log_probs
