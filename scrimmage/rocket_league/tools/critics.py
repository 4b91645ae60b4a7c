"""Asks the players' critics for their values during a match. Acting alone does not compute them."""

from collections.abc import Mapping

import numpy as np
import torch

from scrimmage.controller.acting import SeatStates
from scrimmage.core.columns import CRITIC_OBS
from scrimmage.core.lineups import Lineup
from scrimmage.core.state import Array
from scrimmage.core.timesteps import Tick, Timesteps
from scrimmage.policies.actors import Actor, NetworkActor
from scrimmage.training.matches import MatchRules


class Critics:
    """`values` is [games, 2]: the latest mean over each team's cars, in the reward's units. NaN means no critic."""

    def __init__(self, rules: MatchRules, actors: Mapping[str, Actor]) -> None:
        self._spec = rules.spec
        self._networks = {
            name: actor.network
            for name, actor in actors.items()
            if isinstance(actor, NetworkActor) and actor.network.has_critic
        }
        self._states = SeatStates(actors, rules.games * rules.spec.max_seats)
        self.values = np.full((rules.games, 2), np.nan, np.float32)

    def forget(self, game: int) -> None:
        """A new episode begins in this game."""
        self.values[game] = np.nan
        self._states.clear(slice(game * self._spec.max_seats, (game + 1) * self._spec.max_seats))

    def follow(self, tick: Tick, lineups: Mapping[int, Lineup]) -> None:
        """Estimate the value of each observation that a player must act on."""
        for view, rows in tick.roles.items() if self._networks else ():
            players = self._players_of(view, rows, lineups)
            for name in self._networks.keys() & set(players.tolist()):
                self._estimate(name, rows.take((players == name) & rows.acting))
            self._states.clear(self._seats_of(rows)[rows.terminated | rows.truncated])

    def _players_of(self, view: str, rows: Timesteps, lineups: Mapping[int, Lineup]) -> Array:
        """The actor's name for each row. A guest's rows come under its own name."""
        if view in self._spec.guests:
            return np.full(rows.rows, view)
        seats = zip(rows.game.tolist(), rows.team.tolist(), strict=True)
        return np.array([lineups[game].player(view, team).actor for game, team in seats], str)

    @torch.inference_mode()
    def _estimate(self, name: str, rows: Timesteps) -> None:
        network = self._networks[name]
        if not rows.rows or (network.critic_obs_size and CRITIC_OBS not in rows.columns):
            return
        seats = self._seats_of(rows)
        inputs = {column: torch.from_numpy(array) for column, array in rows.columns.items()}
        state = {column: torch.from_numpy(array) for column, array in self._states.get(name, seats).items()}
        outputs, state = network(inputs, state, only="critic")
        self._states.put(name, seats, {column: tensor.numpy() for column, tensor in state.items()})

        values = outputs["value"].numpy() * network.value_scale
        teams, team_of_row = np.unique(2 * rows.game + rows.team % 2, return_inverse=True)
        self.values.flat[teams] = np.bincount(team_of_row, values) / np.bincount(team_of_row)

    def _seats_of(self, rows: Timesteps) -> Array:
        seats: Array = rows.game.astype(np.intp) * self._spec.max_seats + rows.seat
        return seats
