"""Each seat's running totals in a vector game, and sums over the episodes that end. They stay on the device."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from scrimmage.controller.vector.game import Step
from scrimmage.controller.vector.seating import Opponent, Seating
from scrimmage.core.columns import Columns
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import DRAW
from scrimmage.devices.precision import widest_float
from scrimmage.league.league import SCORES, League
from scrimmage.metrics.episodes import SPREADS, EpisodeMetrics
from scrimmage.policies.network import Tensors

Names = tuple[str, ...]


class VectorScoreboard:
    """A step calls `add` and `close`. A review downloads `sums` and `stats`, and gives them to `report`."""

    def __init__(self, seating: Seating, teams: Sequence[int], league: League | None) -> None:
        self._seating = seating
        self._league = league
        games, seats = seating.opponent.shape
        self._device = device = seating.opponent.device
        self._float = widest_float(device)
        self.teams = torch.tensor(teams, device=device)  # [seats]
        self._members = self.teams == torch.arange(max(teams) + 1, device=device)[:, None]  # [teams, seats]
        self.totals = torch.zeros((len(SPREADS), games, seats), dtype=self._float, device=device)
        self.reward, self.decisions = self.totals

        # Since the last review.
        # The episodes; the learner's seats in them; and those episodes that are from before a change of the game.
        self._counts = torch.zeros(3, dtype=torch.int64, device=device)
        self._moments = torch.zeros((2, len(SPREADS)), dtype=self._float, device=device)  # sums, and those of squares
        self._peaks = torch.full_like(self._moments, -math.inf)  # the highest values, and those of their negatives
        self.stats: dict[Names, Tensor] = {}  # the game's own numbers: their counts and their sums, [2, names]
        numbers = 2 * league.most_opponents + 1 if league else 1  # those of two deals, and LIVE
        # By opponent, by the seats of the smaller side and of the larger, and by outcome.
        sizes = (seats // 2 + 1, seats + 1) if league else (1, 1)
        self._records = torch.zeros((numbers, *sizes, len(SCORES)), dtype=torch.int64, device=device)

    def add(self, reward: Tensor, has_acted: Tensor) -> None:
        """Count a tick. Both are [games, seats]."""
        self.reward += reward
        self.decisions += has_acted

    def stats_of(self, seats: Tensor | None, step: Step) -> Tensors:
        """The game's numbers for these seats, or else for all, as `EpisodeResult.stats_of`. Each is [games]."""
        if step.seat_stats.keys() <= step.stats.keys() and (seats is None or not step.seat_stats):
            return step.stats
        is_seated = self.decisions > 0
        is_own = is_seated if seats is None else is_seated & seats
        values = torch.stack(list(step.seat_stats.values()))  # [names, games, seats]
        is_known = values.isfinite() & is_own
        means = values.masked_fill_(~is_known, 0).sum(dim=2) / is_known.sum(dim=2)
        of_all = torch.stack([step.stats.get(name, mean) for name, mean in zip(step.seat_stats, means, strict=True)])
        own = of_all.where((is_own == is_seated).all(dim=1), means)
        return step.stats | dict(zip(step.seat_stats, own, strict=True))

    def close(self, games: Tensor, stats: Tensors) -> None:
        """Take these games' episodes into the sums."""
        is_counted = games[:, None] & self._seating.learns & (self.decisions > 0)
        self._counts += torch.stack([games.sum(), is_counted.sum(), (games & self._seating.is_older).sum()])
        values = self.totals * is_counted
        self._moments += torch.stack([values, values.square()]).sum(dim=(2, 3))
        self._peaks.clamp_(min=torch.stack([values, -values]).masked_fill_(~is_counted, -math.inf).amax(dim=(2, 3)))
        if stats:
            values = torch.stack(list(stats.values()))
            is_known = values.isfinite() & games
            counts, totals = self._sums_of(tuple(stats))
            counts += is_known.sum(dim=1)
            totals += values.masked_fill_(~is_known, 0).sum(dim=1, dtype=self._float)

    def rate(self, games: Tensor, winner: Tensor) -> None:
        """Count the live policy's results against these games' opponents."""
        is_seated = self.decisions > 0
        is_live = is_seated & self._seating.learns
        live = is_live.sum(dim=1)
        others = is_seated.sum(dim=1) - live
        has_won = (is_live & (self.teams == winner[:, None])).any(dim=1)
        place = (2 * ~has_won).masked_fill_(winner == DRAW, 1)  # among SCORES
        for_opponent, for_smaller, for_larger, _ = self._records.stride()
        place += for_opponent * self._seating.opponent.amax(dim=1)
        place += for_smaller * live.minimum(others) + for_larger * live.maximum(others)
        self._records.view(-1).index_add_(0, place, games.long())

    def best_team(self) -> Tensor:
        """[games]: the winner of a game that names none, by mean return. A tie or a lone team is a draw."""
        reward, decisions = (self.totals[:, :, None] * self._members).unbind()
        seated = (decisions > 0).sum(dim=2)
        means = (reward.sum(dim=2) / seated).masked_fill_(seated == 0, -math.inf)
        highest, best = means.max(dim=1)
        is_clear = ((means == highest[:, None]).sum(dim=1) == 1) & ((seated > 0).sum(dim=1) > 1)
        return best.masked_fill_(~is_clear, DRAW)

    def clear(self, games: Tensor) -> None:
        """These games begin a new episode."""
        self.totals.masked_fill_(games[:, None], 0)

    def sums(self) -> Tensors:
        return {"counts": self._counts, "moments": self._moments, "peaks": self._peaks, "records": self._records}

    def report(
        self, sums: Columns, stats: Mapping[Names, Array], opponents: list[Opponent], tally: EpisodeMetrics
    ) -> int:
        """Give `sums` and `stats`, downloaded or saved, to the metrics and the league. Returns the episodes' number."""
        episodes, seats, older = sums["counts"].tolist()
        tally.add_up("episodes", episodes)
        if older:
            tally.note_older_episodes()
        spreads = zip(SPREADS, sums["moments"].T.tolist(), sums["peaks"].T.tolist(), strict=True)
        for name, (total, squares), (high, low) in spreads:
            tally.merge(name, seats, total, squares, -low, high)
        for names, of_names in stats.items():
            for name, (count, total) in zip(names, of_names.T.tolist(), strict=True):
                tally.merge(f"game/{name}", int(count), total)
        self._report_to_league(sums["records"], opponents, tally)
        return int(episodes)

    def clear_sums(self) -> None:
        for each in (self._counts, self._moments, self._records, *self.stats.values()):
            each.zero_()
        self._peaks.fill_(-math.inf)

    def fit_records(self, saved: Array) -> Array:
        """Saved records in the shape of these, which first grow if the league had room for more opponents then."""
        if self._league is None or saved.shape[1:] != self._records.shape[1:]:  # it is turned off or on
            return np.zeros(self._records.shape, saved.dtype)
        if len(saved) > len(self._records):
            self._records = self._records.new_zeros(saved.shape)
        return np.pad(saved, [(0, len(self._records) - len(saved)), (0, 0), (0, 0), (0, 0)])

    def tensors(self) -> Tensors:
        return self.sums() | {"totals": self.totals}

    def stats_state(self) -> list[State]:
        """These are apart from `tensors`, as their names are known only once the game has given them."""
        return [{"names": names, "sums": sums.clone()} for names, sums in self.stats.items()]

    def load_stats(self, saved: list[State]) -> None:
        for each in saved:
            self._sums_of(tuple(each["names"])).copy_(torch.from_numpy(each["sums"]))

    def _sums_of(self, names: Names) -> Tensor:
        if names not in self.stats:
            self.stats[names] = torch.zeros((2, len(names)), dtype=self._float, device=self._device)
        return self.stats[names]

    def _report_to_league(self, by_number: Array, opponents: list[Opponent], tally: EpisodeMetrics) -> None:
        league = self._league
        if league is None:
            return
        records: dict[tuple[str, str], Array] = {}
        for opponent in opponents:  # one may be in both deals
            by_size = by_number[opponent.number]
            for smaller, larger in zip(*by_size.any(axis=2).nonzero(), strict=True):
                if smaller:  # or else one side had no seat
                    key = opponent.name, f"{smaller}v{larger}"
                    records[key] = records.get(key, 0) + by_size[smaller, larger]
        for (name, _), record in records.items():
            tally.merge(f"league/win_rate/{league.label_of(name)}", int(record.sum()), float(record @ SCORES))
        if records:
            league.take_records({key: record.tolist() for key, record in records.items()})
