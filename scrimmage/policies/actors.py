"""What fills seats: anything that turns what they see into actions."""

import inspect
from abc import ABC, abstractmethod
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
from scrimmage.devices.transfers import download_together, upload_together
from scrimmage.policies.heads import Head
from scrimmage.policies.network import Network, Tensors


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


class ModelActor(ABC):
    """An actor in two halves: a forward pass on its network's device, and a choice on the CPU.

    `act_together` runs all the first halves before any second, so that a GPU is waited for only once.
    """

    network: Network

    @abstractmethod
    def forward(self, inputs: Columns, uploaded: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        """The network's outputs and next state. `uploaded` has those of the inputs that the network reads."""

    @abstractmethod
    def choose(self, policy: Tensor, inputs: Columns, state: Columns, rng: Generator) -> Decisions:
        """The decisions, from what `policy` gave."""

    @torch.inference_mode()
    def act(self, inputs: Columns, state: Columns, rng: Generator) -> Decisions:
        policy, state = self.policy(inputs, state)
        return self.choose(policy, inputs, state, rng)

    def policy(self, inputs: Columns, state: Columns) -> tuple[Tensor, Columns]:
        """The parameters of each row's action distribution, and the next state, both on the CPU."""
        return _forward_together([(self, inputs, state)])[0]


class NetworkActor(ModelActor):
    """Plays a network as it is."""

    def __init__(self, network: Network, *, deterministic: bool = False) -> None:
        self.network = network
        self.deterministic = deterministic

    @property
    def version(self) -> int:
        return self.network.version

    @property
    def state_columns(self) -> Layout:
        return self.network.state_columns

    def forward(self, inputs: Columns, uploaded: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        answer: tuple[Tensors, Tensors] = self.network(uploaded, state, only="actor")
        return answer

    def choose(self, policy: Tensor, inputs: Columns, state: Columns, rng: Generator) -> Decisions:
        mask = torch.from_numpy(inputs["mask"])
        if self.deterministic:
            action = self.network.head.most_likely(policy, mask)
            return Decisions(action.numpy(), np.zeros(len(action), np.float32), state)
        action, log_prob = self.network.head.sample(policy, mask, rng)
        return Decisions(action.numpy(), log_prob.numpy(), state)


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


def act_together(roles: Sequence[Sequence[Share]], rng: Generator) -> list[list[Decisions]]:
    """Each actor's decisions for its own rows, role by role, after one round trip to the device for all."""
    shares = [share for own in roles for share in own]
    if len(shares) == len(roles) == 1:
        actor, inputs, state = shares[0]
        return [[actor.act(inputs, state, rng)]]
    answers = _answers_of_models(shares)
    by_role = []
    first = 0
    for own in roles:
        own_answers = {place: answers[first + place] for place in range(len(own)) if first + place in answers}
        by_role.append(_choose_together(own, own_answers, rng))
        first += len(own)
    return by_role


def _choose_together(
    shares: Sequence[Share], answers: dict[int, tuple[Tensor, Columns]], rng: Generator
) -> list[Decisions]:
    """A role's networks with one kind of head share a sampling pass, which for a few rows is half of acting's cost."""
    decisions: dict[int, Decisions] = {}
    by_head: dict[type, dict[int, NetworkActor]] = {}
    for place, (actor, inputs, state) in enumerate(shares):
        if isinstance(actor, NetworkActor) and not actor.deterministic:
            by_head.setdefault(type(actor.network.head), {})[place] = actor
        elif isinstance(actor, ModelActor):
            policy, next_state = answers[place]
            with torch.inference_mode():
                decisions[place] = actor.choose(policy, inputs, next_state, rng)
        else:
            decisions[place] = actor.act(inputs, state, rng)
    for actors in by_head.values():
        head = next(iter(actors.values())).network.head
        decisions |= _sample_together(head, {place: answers[place] for place in actors}, shares, rng)
    return [decisions[place] for place in range(len(shares))]


@torch.inference_mode()
def _answers_of_models(shares: Sequence[Share]) -> dict[int, tuple[Tensor, Columns]]:
    """What `ModelActor.policy` gives, by the place of each share whose actor is one."""
    by_device: dict[torch.device, dict[int, tuple[ModelActor, Columns, Columns]]] = {}
    for place, (actor, inputs, state) in enumerate(shares):
        if isinstance(actor, ModelActor):
            by_device.setdefault(actor.network.device, {})[place] = (actor, inputs, state)
    answers: dict[int, tuple[Tensor, Columns]] = {}
    for own in by_device.values():
        answers.update(zip(own, _forward_together(list(own.values())), strict=True))
    return answers


def _forward_together(shares: Sequence[tuple[ModelActor, Columns, Columns]]) -> list[tuple[Tensor, Columns]]:
    """One upload, a forward pass for each actor, and one download. The networks are on one device."""
    arrays = []
    for actor, inputs, state in shares:
        arrays += [inputs[name] for name in actor.network.input_names if name in inputs]
        arrays += state.values()
    uploaded = iter(upload_together(arrays, shares[0][0].network.device))

    results = []
    for actor, inputs, state in shares:
        own_inputs = {name: next(uploaded) for name in actor.network.input_names if name in inputs}
        own_state = {name: next(uploaded) for name in state}
        outputs, next_state = actor.forward(inputs, own_inputs, own_state)
        results += [outputs["policy"], *(next_state[name] for name in state)]

    downloaded = iter(download_together(results))
    return [(next(downloaded), {name: next(downloaded).numpy() for name in state}) for _, _, state in shares]


@torch.inference_mode()
def _sample_together(
    head: Head, answers: dict[int, tuple[Tensor, Columns]], shares: Sequence[Share], rng: Generator
) -> dict[int, Decisions]:
    """`answers` and the result go by the place of each one's share."""
    policy = torch.cat([own for own, _ in answers.values()])
    mask = np.concatenate([shares[place].inputs["mask"] for place in answers])
    action, log_prob = (tensor.numpy() for tensor in head.sample(policy, torch.from_numpy(mask), rng))
    decisions = {}
    start = 0
    for place, (own, state) in answers.items():
        rows = slice(start, start + len(own))
        decisions[place] = Decisions(action[rows], log_prob[rows], state)
        start = rows.stop
    return decisions
