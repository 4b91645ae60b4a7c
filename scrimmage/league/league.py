"""Picks each episode's opponent, and keeps the records. It knows no learner."""

import logging
from collections.abc import Collection, Mapping
from copy import deepcopy
from itertools import accumulate

import numpy as np

from scrimmage.checkpoints.snapshots import snapshot_name
from scrimmage.core.lineups import EpisodeResult, Player
from scrimmage.core.schedules import value_at
from scrimmage.core.state import State, generator_state, restore_generator
from scrimmage.core.timesteps import DRAW
from scrimmage.league.config import PAST, LeagueConfig
from scrimmage.league.players import Players
from scrimmage.league.pool import Pool
from scrimmage.league.ratings import LIVE, Ratings
from scrimmage.metrics.log import Metrics
from scrimmage.policies.actors import Actor
from scrimmage.policies.network import Network

log = logging.getLogger(__name__)


class League:
    """An opponent is a snapshot's name, or a fixed opponent's name from the config."""

    def __init__(self, config: LeagueConfig, players: Players, rng: np.random.Generator) -> None:
        self._config, self._players, self._rng = config, players, rng
        self.pool = Pool(config)
        self.ratings = Ratings(config.anchor, {name: opponent.player for name, opponent in config.opponents.items()})
        self.actors: dict[str, Actor] = {}
        self.snapshots: dict[str, State] = {}  # by name: every stored bot that is in the pool, playing or fixed
        self._copies: dict[str, str] = {}  # the snapshot of each fixed opponent that is another run, by its path
        self._playing: dict[int, str] = {}  # the opponent, by lineup id
        self._records: dict[str, dict[str, list[int]]] = {}  # wins, draws and losses, by version and then by opponent
        self._picked: str | None = None
        self._picked_episodes = self._snapshot_steps = 0
        self.follow_schedules(0)

    def start(self, open_lineups: Collection[int]) -> None:
        """Load the fixed opponents. Another run is copied once, so it stays the same whatever becomes of it."""
        for name, opponent in self._config.opponents.items():
            if self._copies.get(opponent.player) not in self.snapshots:
                if self._copies.pop(opponent.player, None):
                    log.warning("The opponent %s is copied again, as %s is now.", name, opponent.player)
                if (saved := self._players.read(opponent.player)) is not None:
                    self._copies[opponent.player] = self._store(saved, 0)
            self._seat(name)
        known = self.snapshots.keys() | self._config.opponents.keys()
        self._playing = {id_: name for id_, name in self._playing.items() if id_ in open_lineups and name in known}
        for name in self._playing.values():
            self._seat(name)
        self._forget_the_unused()

    def follow_schedules(self, steps: int) -> None:
        config = self._config
        schedules = [config.self_play, config.past, *(opponent.weight for opponent in config.opponents.values())]
        self._cumulative_weights = list(accumulate(value_at(schedule, steps) for schedule in schedules))

    def players_for(
        self, lineup_ids: Collection[int], live: Mapping[str, Player], teams: int
    ) -> dict[str, tuple[Player, ...]]:
        """One team, drawn at random, faces the rest; which the live policy plays is drawn too. Empty for self-play."""
        if (opponent := self._draw_opponent()) is None:
            return {}
        self._playing.update(dict.fromkeys(lineup_ids, opponent))
        self._seat(opponent)
        lone_team, is_live_alone = divmod(int(self._rng.integers(2 * teams)), 2)
        is_live = [(team == lone_team) == is_live_alone for team in range(teams)]
        return {
            role: tuple(player if own else Player(_actor_name(opponent, role)) for own in is_live)
            for role, player in live.items()
        }

    def take_result(self, result: EpisodeResult) -> tuple[str, float] | None:
        """Returns what the opponent is called in the metrics and the live policy's score, if the episode counts."""
        opponent = self._playing.pop(result.lineup.id, None)
        live_teams = {seat.team for seat in result.seats if seat.player.learns}
        live_seats = sum(seat.player.learns for seat in result.seats)
        if opponent is None or result.aborted or live_seats in (0, len(result.seats)):
            return None
        score = 0.5 if result.winner == DRAW else float(result.winner in live_teams)
        size = "v".join(map(str, sorted([live_seats, len(result.seats) - live_seats])))
        self.ratings.record(size, opponent, score)
        self.pool.record(opponent, score)
        self._records.setdefault(LIVE, {}).setdefault(opponent, [0, 0, 0])[int(2 - 2 * score)] += 1
        return opponent if opponent in self._config.opponents else PAST, score

    def end_iteration(self, steps: int, networks: Mapping[str, Network]) -> Metrics:
        """`networks` played the iteration, so a snapshot of them has earned the live rating."""
        every = self._config.snapshot_every_steps
        if steps // every > self._snapshot_steps // every:
            self._snapshot_steps = steps
            name = self._store({role: network.snapshot() for role, network in networks.items()}, steps)
            self.pool.add(name, steps)
            self.ratings.copy_live_to(name)
            self._records[name] = self._records.pop(LIVE, {})
        self._forget_the_unused()
        return self._metrics()

    def state_dict(self) -> State:
        return {
            "generator": generator_state(self._rng),
            "pool": self.pool.state_dict(),
            "ratings": self.ratings.state_dict(),
            "records": deepcopy(self._records),
            "copies": dict(self._copies),
            "playing": list(self._playing.items()),
            "picked": [self._picked, self._picked_episodes],
            "snapshot_steps": self._snapshot_steps,
        }

    def load_state_dict(self, state: State, snapshots: Mapping[str, State]) -> None:
        restore_generator(self._rng, state["generator"])
        self.snapshots = dict(snapshots)
        self.pool.load_state_dict({"members": [each for each in state["pool"]["members"] if each["name"] in snapshots]})
        self.ratings.load_state_dict(state["ratings"])
        self._copies, self._playing = state["copies"], dict(state["playing"])
        self._records = state["records"]
        (self._picked, self._picked_episodes), self._snapshot_steps = state["picked"], state["snapshot_steps"]

    def _draw_opponent(self) -> str | None:
        draw = self._rng.random() * self._cumulative_weights[-1]
        choice = next((index for index, bound in enumerate(self._cumulative_weights) if draw < bound), 0)
        if choice == 1 and self.pool.members:
            return self._pick_snapshot()
        return list(self._config.opponents)[choice - 2] if choice >= 2 else None

    def _pick_snapshot(self) -> str | None:
        """New episodes go to one snapshot at a time, since each one that plays costs a forward pass per tick."""
        if self._picked_episodes >= self._config.episodes_per_pick or self._picked not in self.pool:
            playing = set(self._playing.values()) - self._config.opponents.keys()
            if len(playing) < self._config.live_snapshots:
                member = self.pool.members[self._rng.choice(len(self.pool.members), p=self.pool.probabilities())]
                self._picked, self._picked_episodes = member.name, 0
        self._picked_episodes += 1
        return self._picked if self._picked in self.pool else None

    def _store(self, networks: State, steps: int) -> str:
        actors_only = {role: Network.without_critic(state) for role, state in networks.items()}
        name = snapshot_name(actors_only, steps)
        self.snapshots[name] = actors_only
        return name

    def _seat(self, opponent: str) -> None:
        if _actor_name(opponent, next(iter(self._players.spec.roles))) in self.actors:
            return
        fixed = self._config.opponents.get(opponent)
        stored = self._copies.get(fixed.player) if fixed else opponent
        label = fixed.player if fixed else opponent
        side = self._players.networks(self.snapshots[stored], label) if stored else self._players.script(label)
        self.actors.update({_actor_name(opponent, role): actor for role, actor in side.items()})

    def _forget_the_unused(self) -> None:
        """A snapshot that has left the pool stays until its last episode has ended."""
        paths = {opponent.player for opponent in self._config.opponents.values()}
        self._copies = {path: name for path, name in self._copies.items() if path in paths}
        used = {*(member.name for member in self.pool.members), *self._playing.values(), *self._config.opponents}
        for name in self.snapshots.keys() - used - set(self._copies.values()):
            del self.snapshots[name]
            for role in self._players.spec.roles:
                self.actors.pop(_actor_name(name, role), None)
        self.ratings.keep_only(used)
        self._records = {
            version: {opponent: record for opponent, record in row.items() if opponent in used}
            for version, row in self._records.items()
            if version == LIVE or version in self.pool
        }

    def _metrics(self) -> Metrics:
        metrics: Metrics = {}
        sizes = self.ratings.recent_sizes
        if sizes:
            mean = np.mean([self.ratings.get(size, LIVE) for size in sizes], axis=0)
            metrics |= {"league/rating": mean[0], "league/rating_std": mean[1]}
        for size in sizes:
            suffix = f"/{size}" if len(sizes) > 1 else ""
            names = {f"league/rating{suffix}": LIVE} | {
                f"league/rating_of/{name}{suffix}": name
                for name in self._config.opponents
                if self.ratings.has(size, name)
            }
            for key, player in names.items():
                metrics[key], metrics[f"{key}_std"] = self.ratings.get(size, player)
        return metrics | {"league/snapshots": len(self.pool.members)}


def _actor_name(opponent: str, role: str) -> str:
    return f"{role} of {opponent}"
