"""Joins the learners' heats and the league's opponents into lineups, and sees that every trial gets played."""

import logging
from collections import deque
from collections.abc import Collection, Container, Mapping
from itertools import product

import numpy as np

from scrimmage.core.lineups import EpisodeRequest, EpisodeResult, Lineup, Performance, Player, draw_seed
from scrimmage.core.state import State, generator_state, restore_generator
from scrimmage.core.timesteps import DRAW
from scrimmage.league.league import League
from scrimmage.learners.base import Learner

log = logging.getLogger(__name__)

_MOST_RETRIES = 2


class Matchmaker:
    def __init__(
        self, learners: Mapping[str, Learner], league: League | None, teams: int, rng: np.random.Generator
    ) -> None:
        self._learners, self._league, self._teams, self._rng = learners, league, teams, rng
        self.in_rounds = [role for role, learner in learners.items() if learner.in_rounds]
        self._live = {role: Player(role, learns=True) for role in learners}
        self._issued = 0
        self._queue: deque[Lineup] = deque()
        self._out: dict[int, Lineup] = {}

    @property
    def has_queue(self) -> bool:
        return bool(self._queue)

    def is_round_over(self) -> bool:
        """Whether the learners have run out of heats, and all are played."""
        return bool(self.in_rounds) and not (self._out or self._queue or self._deal())

    def next_lineup(self) -> Lineup | None:
        if not (self._queue or self._deal()):
            return None
        lineup = self._queue.popleft()
        self._out[lineup.id] = lineup
        return lineup

    def take_result(self, result: EpisodeResult) -> tuple[str, float] | None:
        """Pass it on to the learners and the league. Returns what the league makes of it."""
        lineup = result.lineup
        trials = lineup.on_trial()
        if trials and result.aborted and lineup.retries < _MOST_RETRIES:
            # One retry keeps the heat's seed. After that, the seed itself may be what breaks the game.
            seed = draw_seed(self._rng) if lineup.retries else lineup.seed
            self._out[lineup.id] = lineup._replace(seed=seed, retries=lineup.retries + 1)
            self.take_back(lineup)
            return None
        if trials and result.aborted:
            log.warning(
                "One candidate's or gene's episode was aborted %d times, and goes unscored.", lineup.retries + 1
            )
        for role, player in trials.items():
            assert player.trial is not None
            seats = [seat for seat in result.seats if seat.player == player and not result.aborted]
            outcome = 0.5 if result.winner == DRAW else float(any(seat.team == result.winner for seat in seats))
            self._learners[role].take(Performance(player.trial, player.variant, seats, outcome, result.stats))
        self._out.pop(lineup.id, None)  # only now, so that an error above leaves it to be played again
        return self._league.take_result(result) if self._league else None

    def take_back(self, lineup: Lineup) -> None:
        """Deal it again, before any other."""
        self._queue.appendleft(self._out.pop(lineup.id))

    def start(self, seated: Collection[Lineup], actors: Container[str]) -> None:
        """After a resume, trials that no game holds any more are dealt again."""
        held = {lineup.id for lineup in seated}
        waiting = [lineup for lineup in self._out.values() if lineup.id not in held] + list(self._queue)
        if self._league:
            self._league.start(held | {lineup.id for lineup in waiting})
        self._queue = deque(lineup.with_known(actors) for lineup in waiting)
        self._out = {lineup.id: lineup.with_known(actors) for lineup in seated}

    def state_dict(self) -> State:
        pending = {
            "queue": [lineup.to_json() for lineup in self._queue],
            "trials": [lineup.to_json() for lineup in self._out.values() if lineup.on_trial()],
        }
        return {"issued": self._issued, "generator": generator_state(self._rng), "pending": pending}

    def load_state_dict(self, state: State) -> None:
        self._issued = state["issued"]
        restore_generator(self._rng, state["generator"])
        if pending := state["pending"]:
            self._queue = deque(map(Lineup.from_json, pending["queue"]))
            self._out = {data["id"]: Lineup.from_json(data) for data in pending["trials"]}

    def _deal(self) -> bool:
        """Populations in rounds play side by side, + with +. Each of their episodes meets every other variant."""
        asked = {role: self._learners[role].next_request() for role in self.in_rounds}
        if asked and not any(asked.values()):
            return False
        heats = {
            role: (asked[role] if role in asked else learner.next_request()) or EpisodeRequest()
            for role, learner in self._learners.items()
        }
        in_round, endless = (
            max((len(heat.variants) for role, heat in heats.items() if (role in asked) == side), default=1)
            for side in (True, False)
        )
        ids = range(self._issued + 1, self._issued + 1 + in_round * endless)
        self._issued, seed = ids[-1], draw_seed(self._rng)
        opposed = self._league.players_for(ids, self._live, self._teams) if self._league else {}
        has_rivals = not opposed and any(heat.rival is not None for heat in heats.values())
        home = int(self._rng.integers(self._teams)) if has_rivals else 0
        for id_, (first, second) in zip(ids, product(range(in_round), range(endless)), strict=True):
            players = {
                role: self._cast(role, heat, first if role in asked else second, opposed.get(role), home)
                for role, heat in heats.items()
            }
            self._queue.append(Lineup(id_, seed, players))
        return True

    def _cast(
        self, role: str, heat: EpisodeRequest, place: int, opposed: tuple[Player, ...] | None, home: int
    ) -> tuple[Player, ...]:
        own = Player(role, True, heat.variants[place % len(heat.variants)], heat.trial)
        if opposed:
            return tuple(own if player.learns else player for player in opposed)
        if heat.rival is None:
            return (own,)
        return tuple(
            own if team == home else Player(role, heat.rival_learns, heat.rival) for team in range(self._teams)
        )
