"""How variants on trial did in a vector game. Each game counts its first episode of a deal, however long that is."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.recording import Recording
from scrimmage.controller.vector.scoreboard import VectorScoreboard
from scrimmage.controller.vector.seating import Seating, block_edges
from scrimmage.core.lineups import Lineup, Performance, SeatResult
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import DRAW
from scrimmage.devices.transfers import download_tables
from scrimmage.policies.network import Tensors


class Trials:
    """Keeps each game's result until the whole deal has been played."""

    def __init__(
        self, role: str, recording: Recording, seating: Seating, scoreboard: VectorScoreboard, obs: Tensor
    ) -> None:
        """`obs` is [games, seats, size]."""
        self._role = role
        self._seating = seating
        self._scoreboard = scoreboard
        self._keeps_stats = recording.game_stats
        self._totals = torch.zeros_like(scoreboard.totals)  # of the seats on trial, and 0 for the others
        self._outcome = obs.new_zeros(len(obs), dtype=torch.float32)
        self._last_obs = torch.zeros_like(obs) if recording.last_obs else None
        self._stats: Tensors = {}

    def clear(self) -> None:
        """A new deal begins."""
        self._totals.zero_()

    def note(self, games: Tensor, winner: Tensor, last_obs: Tensor, stats: Tensors) -> None:
        """These games' episodes have ended, and count. `stats` are the learning seats', which in ES are on trial."""
        totals = self._scoreboard.totals * self._seating.is_on_trial
        self._totals.copy_(totals.where(games[:, None], self._totals))
        has_won = ((totals[1] > 0) & (self._scoreboard.teams == winner[:, None])).any(dim=1)
        outcome = has_won.float().masked_fill_(winner == DRAW, 0.5)
        self._outcome.copy_(outcome.where(games, self._outcome))
        if self._last_obs is not None:
            self._last_obs.copy_(last_obs.where(games[:, None, None], self._last_obs))
        if self._keeps_stats:
            for name, values in stats.items():
                self._stat(name).copy_(values.where(games, self._stat(name)))
            for name in sorted(self._stats.keys() - stats.keys()):
                self._stat(name).masked_fill_(games, math.nan)

    def performances(self, teams: Sequence[int]) -> Iterator[tuple[Lineup, dict[str, Performance]]]:
        """Each lineup of the newest deal, and how its trial went over its block of games, by role."""
        lineups = self._seating.newest.lineups
        results, stats_by_game = download_tables([self.tensors(), self._stats])
        reward, decisions = results["totals"]
        edges = block_edges(len(reward), len(lineups))
        is_scored = decisions.any(axis=1)
        outcomes = _block_means(results["outcome"], is_scored, edges)
        means = {name: _block_means(values, is_scored, edges) for name, values in stats_by_game.items()}

        scored = games, seats = decisions.nonzero()
        last_obs = results["last_obs"][scored] if "last_obs" in results else [None] * len(games)
        team = np.array(teams)[seats].tolist()
        by_seat = list(
            zip(team, reward[scored].tolist(), decisions[scored].astype(int).tolist(), last_obs, strict=True)
        )
        for block, (first, end) in enumerate(pairwise(np.searchsorted(games, edges).tolist())):
            lineup = lineups[block]
            player = lineup.on_trial().get(self._role)
            if player is None or player.trial is None:
                yield lineup, {}
                continue
            own = [
                SeatResult(self._role, team, player, total, count, obs)
                for team, total, count, obs in by_seat[first:end]
            ]
            stats = {name: each[block] for name, each in means.items()}
            yield lineup, {self._role: Performance(player.trial, player.variant, own, outcomes[block], stats)}

    def tensors(self) -> Tensors:
        last_obs = {} if self._last_obs is None else {"last_obs": self._last_obs}
        return {"totals": self._totals, "outcome": self._outcome} | last_obs

    def stats_state(self) -> State:
        return {name: each.clone() for name, each in self._stats.items()}

    def load_stats(self, saved: State) -> None:
        for name, values in saved.items():
            self._stat(name).copy_(torch.from_numpy(values))

    def _stat(self, name: str) -> Tensor:
        if name not in self._stats:
            self._stats[name] = torch.full_like(self._outcome, math.nan)
        return self._stats[name]


def _block_means(values: Array, is_scored: Array, edges: Array) -> list[float]:
    """Of the scored games' finite values, and NaN for a block that has none."""
    is_known = is_scored & np.isfinite(values)
    totals = np.add.reduceat(np.where(is_known, values, 0), edges[:-1], dtype=np.float64)
    counts = np.add.reduceat(is_known, edges[:-1], dtype=int)
    means: list[float] = np.where(counts, totals / counts.clip(min=1), np.nan).tolist()
    return means
