"""What fills seats: anything that turns what they see into actions."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, Protocol, cast, runtime_checkable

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
    """A learner's own."""

    @property
    def network(self) -> Network: ...


@runtime_checkable
class TensorActor(Protocol):
    """An actor that decides in tensors of fixed shapes, with no transfer or wait. A script is none."""

    @property
    def draws(self) -> int:
        """How many uniform numbers it needs for each row. May be 0."""

    @property
    def graph_key(self) -> Hashable:
        """It changes whenever a CUDA graph of `decide` would be stale. New weights are written in place, and do not."""

    def decide(self, inputs: Tensors, state: Tensors, draws: Tensor) -> tuple[Tensor, Tensor, Tensors]:
        """The fields of `Decisions`, as tensors. It writes to none of its arguments.

        `inputs` has the role's columns and `variant`. `draws` is [rows, self.draws], float32 in [0, 1).
        """


class BaseTensorActor(ABC):
    """Gives a `TensorActor` its `act`, which carries arrays to the actor's device and its decisions back."""

    input_names: tuple[str, ...]  # the inputs that `decide` reads; only those are uploaded

    @property
    @abstractmethod
    def device(self) -> torch.device:
        """Where `act` has it decide."""

    @property
    @abstractmethod
    def draws(self) -> int: ...

    @abstractmethod
    def decide(self, inputs: Tensors, state: Tensors, draws: Tensor) -> tuple[Tensor, Tensor, Tensors]: ...

    def act(self, inputs: Columns, state: Columns, rng: Generator) -> Decisions:
        arrays = self.select(inputs), state, {"draws": rng.random((len(inputs["mask"]), self.draws), np.float32)}
        with torch.inference_mode():
            own_inputs, own_state, random = _upload(arrays, self.device)
            action, log_prob, next_state = self.decide(own_inputs, own_state, random["draws"])
            chosen, state = _download([{"action": action, "log_prob": log_prob}, next_state])
        return Decisions(chosen["action"], chosen["log_prob"], state)

    def select(self, inputs: Columns) -> Columns:
        """Those that it reads."""
        return {name: inputs[name] for name in self.input_names if name in inputs}


class NetworkActor(BaseTensorActor):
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
        action, log_prob = self.choose(policy, inputs["mask"], draws)
        return action, log_prob, state

    def policy(self, inputs: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        """The parameters of each row's action distribution, and the next state."""
        outputs, state = self.network(inputs, state, only="actor")
        return outputs["policy"], state

    def choose(self, policy: Tensor, mask: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """The actions and their log-probability."""
        if self.deterministic:
            return self.network.head.most_likely(policy, mask), draws.new_zeros(policy.shape[0])
        return self.network.head.sample(policy, mask, draws)


class _WithoutNetwork:
    version = 0

    @property
    def state_columns(self) -> Layout:
        return {}


class RandomActor(_WithoutNetwork, BaseTensorActor):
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


class _Member(NamedTuple):
    """A share whose actor decides in tensors, and where its decisions go."""

    actor: BaseTensorActor
    inputs: Columns
    state: Columns
    place: tuple[int, int]  # the role's number, and the share's among the role's


def act_together(roles: Sequence[Sequence[ActorRows]], rng: Generator) -> list[list[Decisions]]:
    """Each actor's decisions for its own rows, role by role, after one round trip to the device for all."""
    if len(roles) == 1 and len(roles[0]) == 1:
        actor, inputs, state = roles[0][0]
        return [[actor.act(inputs, state, rng)]]
    decisions: dict[tuple[int, int], Decisions] = {}
    by_device: dict[torch.device, dict[Hashable, list[_Member]]] = {}
    for role, shares in enumerate(roles):
        for number, (actor, inputs, state) in enumerate(shares):
            place = role, number
            if not isinstance(actor, BaseTensorActor):
                decisions[place] = actor.act(inputs, state, rng)
                continue
            # A role's networks that choose alike do so in one pass, which for a few rows is half of acting's cost.
            group = (role, type(actor.network.head), actor.deterministic) if isinstance(actor, NetworkActor) else place
            groups = by_device.setdefault(actor.device, {})
            groups.setdefault(group, []).append(_Member(actor, inputs, state, place))
    with torch.inference_mode():
        for device, groups in by_device.items():
            decisions |= _round_trip(list(groups.values()), device, rng)
    return [[decisions[role, number] for number in range(len(shares))] for role, shares in enumerate(roles)]


def _round_trip(groups: list[list[_Member]], device: torch.device, rng: Generator) -> dict[tuple[int, int], Decisions]:
    """One upload, each group's decisions, and one download."""
    arrays = []
    for group in groups:
        rows = sum(len(member.inputs["mask"]) for member in group)
        arrays.append({"draws": rng.random((rows, group[0].actor.draws), np.float32)})
        for member in group:
            arrays += member.actor.select(member.inputs), member.state
    uploaded = iter(_upload(arrays, device))

    results = []
    for group in groups:
        draws = next(uploaded)["draws"]
        shares = [(member.actor, next(uploaded), next(uploaded)) for member in group]
        action, log_prob, states = _decide_as_one(shares, draws)
        results += [{"action": action, "log_prob": log_prob}, *states]
    downloaded = iter(_download(results))

    decisions = {}
    for group in groups:
        chosen = next(downloaded)
        first = 0
        for member in group:
            own = slice(first, first + len(member.inputs["mask"]))
            decisions[member.place] = Decisions(chosen["action"][own], chosen["log_prob"][own], next(downloaded))
            first = own.stop
    return decisions


def _decide_as_one(
    shares: Sequence[tuple[BaseTensorActor, Tensors, Tensors]], draws: Tensor
) -> tuple[Tensor, Tensor, list[Tensors]]:
    """The actions and log-probabilities of all shares' rows, one after another, and each share's next state."""
    if len(shares) == 1:
        actor, inputs, state = shares[0]
        action, log_prob, state = actor.decide(inputs, state, draws)
        return action, log_prob, [state]
    networks = cast("Sequence[tuple[NetworkActor, Tensors, Tensors]]", shares)
    policies, states = zip(*[actor.policy(inputs, state) for actor, inputs, state in networks], strict=True)
    mask = torch.cat([inputs["mask"] for _, inputs, _ in networks])
    action, log_prob = networks[0][0].choose(torch.cat(policies), mask, draws)
    return action, log_prob, list(states)


def _upload(tables: Sequence[Columns], device: torch.device) -> list[Tensors]:
    if device == _CPU:
        return [{name: torch.from_numpy(array) for name, array in table.items()} for table in tables]
    tensors = iter(upload_together([array for table in tables for array in table.values()], device))
    return [{name: next(tensors) for name in table} for table in tables]


def _download(tables: Sequence[Tensors]) -> list[Columns]:
    tensors = [tensor for table in tables for tensor in table.values()]
    on_the_cpu = iter(tensors if tensors[0].is_cpu else download_together(tensors))
    return [{name: next(on_the_cpu).numpy() for name in table} for table in tables]
