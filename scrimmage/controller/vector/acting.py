"""Chooses the actions of a vector game: the live policy's for every seat, and each opponent's for its own games."""

from collections.abc import Hashable, Mapping

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.vector_recorder import allocate
from scrimmage.controller.vector.seating import LIVE, Opponent, Seating
from scrimmage.core.columns import Column, take
from scrimmage.core.spaces import ActionSpace
from scrimmage.devices.graphs import Graph
from scrimmage.devices.transfers import download_tables, upload_together
from scrimmage.policies.actors import Actor, NetworkActor, TensorActor
from scrimmage.policies.network import Tensors


class RecurrentState:
    """One actor's recurrent state for some seats, [seats, ...] each."""

    def __init__(self, actor: Actor, seats: int, device: torch.device) -> None:
        self._layout = actor.state_columns
        self.columns = allocate(self._layout, seats, device)

    def put(self, state: Tensors) -> None:
        for name, column in self.columns.items():
            column.copy_(state[name])

    def clear(self, seats: Tensor) -> None:
        """`seats` is a mask."""
        for name, column in self.columns.items():
            column.masked_fill_(seats.view(-1, *[1] * (column.ndim - 1)), self._layout[name].default)


class VectorActing:
    """`inputs` are the columns that the seats see now, and their `variant`, each [games * seats, ...].

    The opponents have a graph of their own, so that a new deal does not make the game's step be captured again.
    """

    def __init__(
        self, role: str, actors: Mapping[str, Actor], seating: Seating, inputs: Tensors, space: ActionSpace
    ) -> None:
        live = actors[role]
        assert isinstance(live, TensorActor)
        self._live = live
        self._actors = actors
        self._seating = seating
        self._inputs = inputs
        self._device = seating.opponent.device
        self._seats = seating.opponent.shape[1]
        rows = seating.opponent.numel()
        self.state = RecurrentState(actors[role], rows, self._device)
        action = {"action": Column((space.width,), np.dtype(space.dtype).name)}
        self._their_action = allocate(action, rows, self._device)["action"]
        self._is_fresh = torch.zeros(rows, dtype=torch.bool, device=self._device)  # for the opponents' recurrent states
        self._states: dict[Opponent, RecurrentState] = {}
        self.apply_deal()

    @property
    def graph_key(self) -> Hashable:
        """It changes whenever a graph of `decide` would be stale."""
        return self._live.graph_key

    def apply_deal(self) -> None:
        """Call this when the seating has other opponents."""
        before = self._states
        self._states = {}
        self._networks: dict[Opponent, TensorActor] = {}
        for opponent in self._seating.opponents:
            actor = self._actors[opponent.actor]
            rows = self._rows_of(opponent)
            self._states[opponent] = before.get(opponent) or RecurrentState(actor, rows.stop - rows.start, self._device)
            is_elsewhere = isinstance(actor, NetworkActor) and actor.network.device.type != self._device.type
            if isinstance(actor, TensorActor) and not is_elsewhere:
                self._networks[opponent] = actor
        self._graph = Graph(self._act_for_networks, "the opponents' step", self._device)

    def act_for_opponents(self, rng: np.random.Generator) -> None:
        """Before each step."""
        if self._networks:
            self._graph()
        for opponent in self._states:
            if opponent not in self._networks:
                self._act_on_the_host(opponent, rng)

    def decide(self, *, has_league: bool) -> tuple[Tensor, Tensor]:
        """Every seat's action, and its log-probability if the live policy chose it."""
        action, log_prob = _decide(self._live, self._inputs, self.state)
        action = action.to(self._their_action.dtype)
        if has_league:
            action = action.where(self._seating.opponent.view(-1, 1) == LIVE, self._their_action)
        return action, log_prob

    def clear_states(self, seats: Tensor) -> None:
        """These seats, a mask of [games * seats], begin a new trajectory."""
        self.state.clear(seats)
        self._is_fresh.copy_(seats)

    def tensors(self) -> Tensors:
        states = {"live": self.state} | {str(each.number): state for each, state in self._states.items()}
        found = {f"{who}.{name}": each for who, state in states.items() for name, each in state.columns.items()}
        return found | {"is_fresh": self._is_fresh}

    def _act_for_networks(self) -> None:
        for opponent, actor in self._networks.items():
            rows = self._rows_of(opponent)
            recurrent = self._state_of(opponent)
            action, _ = _decide(actor, {name: each[rows] for name, each in self._inputs.items()}, recurrent)
            self._set_action(opponent, action)

    def _act_on_the_host(self, opponent: Opponent, rng: np.random.Generator) -> None:
        """For a script, or a network that found no room on the GPU. It costs a download and an upload in each step."""
        rows = self._rows_of(opponent)
        recurrent = self._state_of(opponent)
        inputs = {name: each[rows] for name, each in self._inputs.items()}
        seats, *seen = download_tables([{"is_seated": self._is_seated(opponent)}, inputs, recurrent.columns])
        is_seated = seats["is_seated"]
        if not is_seated.any():
            return
        own_inputs, own_state = (take(columns, is_seated) for columns in seen)
        decisions = self._actors[opponent.actor].act(own_inputs, own_state, rng)

        # An empty seat gets any other's answer, which is not used.
        places = (is_seated.cumsum() - 1).clip(min=0)
        answers = [each[places] for each in (decisions.action, *decisions.state.values())]
        action, *next_state = upload_together(answers, self._device)
        recurrent.put(dict(zip(decisions.state, next_state, strict=True)))
        self._set_action(opponent, action)

    def _state_of(self, opponent: Opponent) -> RecurrentState:
        """Cleared for the seats whose trajectory begins, and for those that are not the opponent's yet."""
        recurrent = self._states[opponent]
        if recurrent.columns:
            recurrent.clear(self._is_fresh[self._rows_of(opponent)] | ~self._is_seated(opponent))
        return recurrent

    def _set_action(self, opponent: Opponent, action: Tensor) -> None:
        theirs = self._their_action[self._rows_of(opponent)]
        theirs.copy_(action.to(theirs.dtype).where(self._is_seated(opponent)[:, None], theirs))

    def _is_seated(self, opponent: Opponent) -> Tensor:
        return self._seating.opponent.view(-1)[self._rows_of(opponent)] == opponent.number

    def _rows_of(self, opponent: Opponent) -> slice:
        return slice(opponent.first_game * self._seats, opponent.end * self._seats)


def _decide(actor: TensorActor, inputs: Tensors, recurrent: RecurrentState) -> tuple[Tensor, Tensor]:
    obs = inputs["obs"]
    draws = torch.rand((len(obs), actor.draws), dtype=torch.float32, device=obs.device)
    action, log_prob, state = actor.decide(inputs, recurrent.columns, draws)
    recurrent.put(state)
    return action, log_prob
