"""What fills seats: anything that turns what they see into actions."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from scrimmage.core.columns import Columns, Layout
from scrimmage.core.errors import GameError, UserError, user_traceback
from scrimmage.core.spaces import ActionSpace, RoleSpec
from scrimmage.core.state import Array
from scrimmage.policies.devices import upload
from scrimmage.policies.network import Network


class Decisions(NamedTuple):
    """What an actor chose, with a row for each seat."""

    action: Array  # [rows, action width]
    log_prob: Array  # [rows]; 0 where no learner will ask
    state: Columns  # for each seat's next decision


class Actor(Protocol):
    @property
    def version(self) -> int:
        """How many updates its policy has had."""

    @property
    def state_columns(self) -> Layout:
        """What it remembers for each seat. Each episode begins with the columns' defaults."""

    def act(self, inputs: Columns, state: Columns, rng: Generator) -> Decisions:
        """`inputs` has the role's columns, and may have each row's `variant`."""


class LiveActor(Actor, Protocol):
    """A learner's own."""

    @property
    def network(self) -> Network: ...


class NetworkActor:
    """One upload, one forward pass and one download for each batch. Sampling happens on the CPU."""

    def __init__(self, network: Network, *, deterministic: bool = False) -> None:
        self.network = network
        self.deterministic = deterministic

    @property
    def version(self) -> int:
        return self.network.version

    @property
    def state_columns(self) -> Layout:
        return self.network.state_columns

    @torch.inference_mode()
    def act(self, inputs: Columns, state: Columns, rng: Generator) -> Decisions:
        policy, state = self.policy(inputs, state)
        mask = torch.from_numpy(inputs["mask"])
        if self.deterministic:
            action = self.network.head.most_likely(policy, mask)
            return Decisions(action.numpy(), np.zeros(len(action), np.float32), state)
        action, log_prob = self.network.head.sample(policy, mask, rng)
        return Decisions(action.numpy(), log_prob.numpy(), state)

    def policy(self, inputs: Columns, state: Columns) -> tuple[Tensor, Columns]:
        """The parameters of each row's action distribution, and the next state, both on the CPU."""
        network = self.network
        device = network.device
        outputs, next_state = network(
            {name: upload(inputs[name], device) for name in network.input_names if name in inputs},
            {name: upload(array, device) for name, array in state.items()},
            only="actor",
        )
        return outputs["policy"].cpu(), {name: tensor.cpu().numpy() for name, tensor in next_state.items()}


class _WithoutNetwork:
    version = 0

    @property
    def state_columns(self) -> Layout:
        return {}


class RandomActor(_WithoutNetwork):
    """Uniform over the legal actions; standard normal where a continuous action has no bounds."""

    def __init__(self, space: ActionSpace) -> None:
        self._space = space

    def act(self, inputs: Columns, state: Columns, rng: Generator) -> Decisions:
        space = self._space
        mask = inputs["mask"]
        shape = (len(mask), space.width)
        action: Array
        if mask.shape[1]:
            draws = mask * (1 - rng.random(mask.shape))
            by_choice = np.split(draws, np.cumsum(space.choices[:-1], dtype=int), axis=1)
            action = np.stack([own.argmax(axis=1) for own in by_choice], axis=1)
        elif space.kind != "continuous":
            action = rng.integers(space.choices or 2, size=shape)
        elif space.is_bounded:
            action = rng.uniform(space.low, space.high, shape)
        else:
            action = space.starting_point + rng.standard_normal(shape)
        return Decisions(action, np.zeros(len(mask), np.float32), state)


class ScriptActor(_WithoutNetwork):
    """Calls `function(obs, mask, rng)` on a batch, for actions as the game takes them. The mask does not bind it."""

    def __init__(self, function: Callable[..., Any], role: RoleSpec, name: str) -> None:
        try:
            inspect.signature(function).bind("obs", "mask", "rng")
        except TypeError as error:
            raise UserError(f"The script {name} must take (obs, mask, rng): {error}.") from None
        except ValueError:
            pass  # a compiled function has no signature to check
        self.name = name
        self._function = function
        self._space = role.action

    def act(self, inputs: Columns, state: Columns, rng: Generator) -> Decisions:
        space = self._space
        rows = len(inputs["obs"])
        mask = inputs["mask"].copy() if inputs["mask"].shape[1] else None
        try:
            action: Array = np.asarray(self._function(inputs["obs"].copy(), mask, rng), np.float64)
        except Exception as error:
            raise GameError(f"The script {self.name} failed:\n{user_traceback(error)}") from None
        if action.size != rows * space.width or not np.isfinite(action).all():
            raise UserError(f"The script {self.name} gave {action!r} for {rows} rows. Give one of {space} for each.")
        action = action.reshape(rows, space.width)
        if space.kind != "continuous":
            action = self._as_indices(action)
        return Decisions(action, np.zeros(rows, np.float32), state)

    def _as_indices(self, action: Array) -> Array:
        space = self._space
        indices: Array = (action - (space.low or 0)).astype(np.intp)
        is_whole = (action % 1 == 0).all()
        is_in_range = ((indices >= 0) & (indices < (space.choices or 2))).all()
        if is_whole and is_in_range:
            return indices
        raise UserError(f"The script {self.name} chose an illegal action. Keep to {space}.")


class Share(NamedTuple):
    """One actor's rows of a tick."""

    actor: Actor
    inputs: Columns
    state: Columns


def act_together(shares: Sequence[Share], rng: Generator) -> list[Decisions]:
    """Each actor's decisions for its own rows.

    Networks with one kind of head share a sampling pass, which for a few rows is half of the cost of acting.
    """
    if len(shares) == 1:
        actor, inputs, state = shares[0]
        return [actor.act(inputs, state, rng)]
    decisions: dict[int, Decisions] = {}
    by_head: dict[type, dict[int, NetworkActor]] = {}
    for place, (actor, inputs, state) in enumerate(shares):
        if isinstance(actor, NetworkActor) and not actor.deterministic:
            by_head.setdefault(type(actor.network.head), {})[place] = actor
        else:
            decisions[place] = actor.act(inputs, state, rng)
    for actors in by_head.values():
        decisions |= _sample_together(actors, shares, rng)
    return [decisions[place] for place in range(len(shares))]


@torch.inference_mode()
def _sample_together(actors: dict[int, NetworkActor], shares: Sequence[Share], rng: Generator) -> dict[int, Decisions]:
    """`actors` and the result go by the place of each one's share."""
    answers = {place: actor.policy(shares[place].inputs, shares[place].state) for place, actor in actors.items()}
    policy = torch.cat([own for own, _ in answers.values()])
    mask = np.concatenate([shares[place].inputs["mask"] for place in actors])
    head = next(iter(actors.values())).network.head
    action, log_prob = (tensor.numpy() for tensor in head.sample(policy, torch.from_numpy(mask), rng))
    decisions = {}
    start = 0
    for place, (own, state) in answers.items():
        rows = slice(start, start + len(own))
        decisions[place] = Decisions(action[rows], log_prob[rows], state)
        start = rows.stop
    return decisions
