"""The starts of a vector game. The host draws a pool of them ahead of time, and a step only picks among those."""

import logging
import math

import numpy as np
import torch
from torch import Tensor

from scrimmage.core.notices import warn_once
from scrimmage.core.state import Array
from scrimmage.devices.transfers import upload_together
from scrimmage.rocket_league.arrays import to_device, write_where, zeros
from scrimmage.rocket_league.game.arenas import Arenas, StartInfo
from scrimmage.rocket_league.game.config import RocketLeagueConfig
from scrimmage.rocket_league.game.starting import StartRequest, pick
from scrimmage.rocket_league.physics.warp_simulator import WarpSimulator
from scrimmage.rocket_league.rlgym.env import ArenaEnv

log = logging.getLogger(__name__)

# A start takes about a quarter of a millisecond to draw.
STARTS_IN_A_RENEWAL = 64
_LARGEST_POOL = 6000
_STARTS_FOR_EACH_GAME = 4
_FEWEST_OF_A_KIND = 16

# SplitMix64's rounds, each a shift and a factor. The factors are given as int64, whose products wrap round.
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64
_BITS = 31  # of each of the two uniform numbers in a hash


class StartPicker:
    """The random numbers by which each game picks its starts. They hash counters, so a CUDA graph can hold them."""

    def __init__(self, games: int, device: torch.device) -> None:
        self.counters: Tensor = zeros(games, "int64", device)  # a game's seed, plus `games` for each of its kickoffs
        self.for_sizes: Tensor = zeros(games, "float64", device)  # a match keeps its teams through all its kickoffs

    def seed(self, seeds: Array) -> None:
        self.counters.copy_(torch.from_numpy(seeds))

    def draw(self, has_begun: Tensor, is_reset: Tensor) -> Tensor:
        """Count these kickoffs, and return a uniform number for each game, for the name of its start."""
        self.counters.add_(has_begun, alpha=len(self.counters))
        bits = self.counters * _GOLDEN_RATIO
        for shift, factor in _ROUNDS:
            unsigned = (bits >> shift) & (2 ** (64 - shift) - 1)
            bits = (bits ^ unsigned) * factor
        write_where(self.for_sizes, is_reset, _uniform(bits))
        return _uniform(bits >> (64 - _BITS))


def _uniform(bits: Tensor) -> Tensor:
    return bits.bitwise_and(2**_BITS - 1).double() / float(2**_BITS)


class StartSeries:
    """An endless series of one stage's starts, which follows from a seed. The latest `size` of them are the pool.

    The series takes the kinds in turn, a kind being a name and team sizes. So a change of weights needs no new draws.
    """

    def __init__(self, config: RocketLeagueConfig, games: int) -> None:
        self._kinds = [(name, sizes) for name in config.starts for sizes in config.team_sizes]
        self._team_sizes = len(config.team_sizes)
        self._of_a_kind = max(min(_STARTS_FOR_EACH_GAME * games, _LARGEST_POOL) // len(self._kinds), _FEWEST_OF_A_KIND)
        while math.gcd(self._of_a_kind, games) > 1:  # or a game's counter would skip some of them for ever
            self._of_a_kind += 1
        self.size = self._of_a_kind * len(self._kinds)
        self.seed = 0
        self.renewed = 0  # how many starts have left the pool

    def places(self, picker: StartPicker, weights: Tensor, for_names: Tensor) -> Tensor:
        """[games]: the place in the pool that each one picks. `weights` is [starts, games]."""
        sizes = (picker.for_sizes * self._team_sizes).long()
        kinds: Tensor = pick(weights, for_names) * self._team_sizes + sizes
        return picker.counters % self._of_a_kind * len(self._kinds) + kinds

    def at(self, place: int) -> StartRequest:
        """The start that is at this place of the pool now."""
        number = self.renewed + (place - self.renewed) % self.size
        name, sizes = self._kinds[place % len(self._kinds)]
        return StartRequest(name, sizes, np.random.default_rng([self.seed, number]), on_skip=_warn)


def _warn(why: str) -> None:
    warn_once(log, f"A draw is skipped, as {why}")


class StartPool:
    """A series' pool, as rows on the device."""

    def __init__(self, series: StartSeries, arenas: Arenas, stage: int) -> None:
        self._series = series
        assert isinstance(arenas.simulator, WarpSimulator)
        self._simulator = arenas.simulator
        self._start_sampler = arenas.rules[stage].start_sampler
        self._device = arenas.state.device
        self._env = ArenaEnv(0)  # only RLGym's mutators would use it
        self._rows = {
            name: to_device(array, self._device) for name, array in self._draw(np.arange(series.size)).items()
        }
        self._seed = series.seed
        self._renewed = series.renewed

    def catch_up(self) -> None:
        """Draw what is new in the series, and write it in place, with one upload that does not wait."""
        series = self._series
        count = series.renewed - self._renewed
        if series.seed != self._seed or not 0 <= count <= series.size:
            count = series.size
        if count:
            places = (self._renewed + np.arange(count)) % series.size
            new = self._draw(places)
            places_there, *uploaded = upload_together([places, *new.values()], self._device)
            for name, rows in zip(new, uploaded, strict=True):
                self._rows[name].index_copy_(0, places_there, rows)
        self._seed = series.seed
        self._renewed = series.renewed

    def set_where(self, mask: Tensor, places: Tensor) -> StartInfo:
        """Where `mask` is true, set the start at each game's place in the simulator."""
        rows = {name: pool.index_select(0, places) for name, pool in self._rows.items()}
        self._simulator.set_where(mask, rows)
        return StartInfo(rows["name"], rows["physics"], rows["scoreboard"])

    def _draw(self, places: Array) -> dict[str, Array]:
        drawn = []
        for place in places.tolist():
            request = self._series.at(place)
            prepared = self._start_sampler.prepare(request, self._env, {})
            own = {"name": np.array([prepared.name], np.int64), "scoreboard": prepared.scoreboard[None]}
            drawn.append(self._simulator.pack([prepared.setup], request.rng) | own)
        return {name: np.concatenate([row[name] for row in drawn]) for name in drawn[0]}
