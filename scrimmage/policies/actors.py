"""What fills seats: anything that turns what they see into actions."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from scrimmage.core.columns import Columns, Layout
from scrimmage.core.errors import GameError, UserError, user_traceback
from scrimmage.core.spaces import ActionSpace, RoleSpec
from scrimmage.core.state import Array
from scrimmage.devices.transfers import Constant, download_together, upload_together
from scrimmage.policies import sampling
from scrimmage.policies.heads import Categorical, MultiCategorical
from scrimmage.policies.network import Network, Tensors

_CPU = torch.device("cpu")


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
    """The actor of a learner."""

    @property
    def network(self) -> Network: ...


class TensorActor(ABC):
    """An actor that decides in tensors of fixed shapes, with no transfer or wait. A script is not one."""

    input_names: tuple[str, ...]  # the inputs that `decide` reads; only those are uploaded

    @property
    @abstractmethod
    def device(self) -> torch.device:
        """Where `act` runs `decide`."""

    @property
    @abstractmethod
    def draws(self) -> int:
        """How many uniform numbers it needs for each row. May be 0."""

    @property
    @abstractmethod
    def graph_key(self) -> Hashable:
        """It changes whenever a CUDA graph of `decide` would be stale. New weights are written in place, and do not."""

    @abstractmethod
    def decide(self, inputs: Tensors, state: Tensors, draws: Tensor) -> tuple[Tensor, Tensor, Tensors]:
        """The fields of `Decisions`, as tensors. It writes to none of its arguments.

        `inputs` has the role's columns and `variant`. `draws` is [rows, self.draws], float32 in [0, 1).
        """

    def act(self, inputs: Columns, state: Columns, rng: Generator) -> Decisions:
        return _decide_all([self], self.arguments(inputs, state, rng))[0]

    def arguments(self, inputs: Columns, state: Columns, rng: Generator) -> list[Columns]:
        """The three arguments of `decide`, as tables of arrays."""
        draws = rng.random((len(inputs["mask"]), self.draws), np.float32)
        return [{name: inputs[name] for name in self.input_names if name in inputs}, state, {"draws": draws}]


class NetworkActor(TensorActor):
    """Plays a network as it is."""

    def __init__(self, network: Network, *, deterministic: bool = False) -> None:
        self.network = network
        self.deterministic = deterministic
        self.input_names = (*network.input_names, "mask")

    @property
    def version(self) -> int:
        return self.network.version

    @property
    def state_columns(self) -> Layout:
        return self.network.state_columns

    @property
    def device(self) -> torch.device:
        return self.network.device

    @property
    def draws(self) -> int:
        return 0 if self.deterministic else self.network.head.draws

    @property
    def graph_key(self) -> Hashable:
        return self.network, self.network.bf16, self.deterministic

    def decide(self, inputs: Tensors, state: Tensors, draws: Tensor) -> tuple[Tensor, Tensor, Tensors]:
        with torch.no_grad() if torch.is_grad_enabled() else nullcontext():
            policy, state = self.policy(inputs, state)
        if self.deterministic:
            return self.network.head.most_likely(policy, inputs["mask"]), draws.new_zeros(policy.shape[0]), state
        action, log_prob = self.network.head.sample(policy, inputs["mask"], draws)
        return action, log_prob, state

    def policy(self, inputs: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        """The parameters of each row's action distribution, and the next state."""
        outputs, state = self.network(inputs, state, only="actor")
        return outputs["policy"], state


class _WithoutNetwork:
    version = 0

    @property
    def state_columns(self) -> Layout:
        return {}


class RandomActor(_WithoutNetwork, TensorActor):
    """Uniform over the legal actions; standard normal where a continuous action has no bounds."""

    input_names = ("mask",)

    def __init__(self, space: ActionSpace) -> None:
        self._space = space
        if space.choices:
            self._head = Categorical(*space.choices) if space.width == 1 else MultiCategorical(space.choices)
        self._is_uniform = space.kind != "continuous" or space.is_bounded
        if space.kind != "continuous":
            first, span = np.zeros(1), np.array(space.choices or 2)
        elif space.is_bounded:
            first, span = np.array(space.low), np.subtract(space.high, space.low)
        else:
            first, span = space.starting_point, np.ones(1)
        self._first = Constant(torch.tensor(first, dtype=torch.float32))
        self._span = Constant(torch.tensor(span, dtype=torch.float32))

    @property
    def device(self) -> torch.device:
        return _CPU  # but `decide` works on any

    @property
    def draws(self) -> int:
        return self._space.width

    @property
    def graph_key(self) -> Hashable:
        return self

    def decide(self, inputs: Tensors, state: Tensors, draws: Tensor) -> tuple[Tensor, Tensor, Tensors]:
        mask = inputs["mask"]
        if mask.shape[1]:
            action, _ = self._head.sample(draws.new_zeros(mask.shape), mask, draws)
        else:
            standard = draws if self._is_uniform else sampling.normal(draws)
            action = torch.addcmul(self._first.beside(draws), self._span.beside(draws), standard)
            if self._space.kind != "continuous":
                action = action.long()
        return action, draws.new_zeros(mask.shape[0]), state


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
            action: Array = np.asarray(self._function(inputs["obs"].astype(np.float32), mask, rng), np.float64)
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


class ActorRows(NamedTuple):
    """One actor's rows of a tick."""

    actor: Actor
    inputs: Columns
    state: Columns


def act_together(roles: Sequence[Sequence[ActorRows]], rng: Generator) -> list[list[Decisions]]:
    """Each actor's decisions for its own rows, role by role. All actors on a GPU share one round trip to it."""
    on_the_gpu: list[TensorActor] = []
    arguments: list[Columns] = []

    def act_or_wait(actor: Actor, inputs: Columns, state: Columns) -> Decisions | None:
        if not isinstance(actor, TensorActor) or actor.device == _CPU:
            return actor.act(inputs, state, rng)
        on_the_gpu.append(actor)
        arguments.extend(actor.arguments(inputs, state, rng))
        return None

    decided = [[act_or_wait(*rows) for rows in role] for role in roles]
    from_the_gpu = iter(_decide_all(on_the_gpu, arguments) if on_the_gpu else ())
    return [[decisions or next(from_the_gpu) for decisions in role] for role in decided]


def _decide_all(actors: list[TensorActor], arguments: list[Columns]) -> list[Decisions]:
    """One upload of their `arguments` to their common device, each one's `decide`, and one download."""
    results = []
    with torch.inference_mode():
        uploaded = iter(_upload(arguments, actors[0].device))
        for actor in actors:
            action, log_prob, state = actor.decide(next(uploaded), next(uploaded), next(uploaded)["draws"])
            results += [{"action": action, "log_prob": log_prob}, state]
        tables = iter(_download(results))
    return [Decisions(chosen["action"], chosen["log_prob"], next(tables)) for chosen in tables]


def _upload(tables: Sequence[Columns], device: torch.device) -> list[Tensors]:
    if device == _CPU:
        return [{name: torch.from_numpy(array) for name, array in table.items()} for table in tables]
    tensors = iter(upload_together([array for table in tables for array in table.values()], device))
    return [{name: next(tensors) for name in table} for table in tables]


def _download(tables: Sequence[Tensors]) -> list[Columns]:
    tensors = [tensor for table in tables for tensor in table.values()]
    on_the_cpu = iter(tensors if tensors[0].is_cpu else download_together(tensors))
    return [{name: next(on_the_cpu).numpy() for name in table} for table in tables]
