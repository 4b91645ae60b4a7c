"""Deals the matchmaker's lineups to the blocks of a vector game, and tells it how they went."""

from itertools import count, islice

from scrimmage.controller.matchmaker import Matchmaker
from scrimmage.controller.vector.seating import LIVE, NO_DEAL, Deal
from scrimmage.controller.vector.stepper import Stepper
from scrimmage.core.lineups import Lineup
from scrimmage.league.league import League

_FEWEST_BLOCKS = 256  # enough for an opponent with a weight of 0.02 to be in nearly every deal


class Dealer:
    """The next deal is due when every game has ended an episode of the newest."""

    def __init__(self, stepper: Stepper, matchmaker: Matchmaker, league: League | None, teams: tuple[int, ...]) -> None:
        self._stepper = stepper
        self._seating = stepper.seating
        self._matchmaker = matchmaker
        self._league = league
        self._teams = teams
        self._games = len(stepper.is_awaited)
        # A round has as many blocks as it has episodes to play, so that it takes few deals.
        # Else they are as equal as can be: the larger ones come first, and so go to self-play.
        size = 1 if matchmaker.in_rounds else max(self._games // _FEWEST_BLOCKS, 1)
        self._blocks = self._games // size
        matchmaker.episodes_per_lineup = self._games // self._blocks

    @property
    def is_needed(self) -> bool:
        """Whether another deal could differ from the newest."""
        return self._league is not None or self._stepper.has_trials

    def deal(self) -> bool:
        """Returns False if the matchmaker has no lineup, as at the end of a round."""
        self._release(self._seating.older)
        self._seating.older = NO_DEAL
        lineups = self._draw()
        if not lineups:
            return False
        names = [self._league.opponent_in(lineup.id) if self._league else None for lineup in lineups]
        taken = {opponent.number for opponent in self._seating.newest.opponents}
        free = list(islice((number for number in count(LIVE + 1) if number not in taken), len(set(names))))
        self._seating.deal(Deal.of(lineups, names, self._games, free))
        self._stepper.is_awaited.fill_(True)
        self._stepper.ticks_awaited.zero_()
        self._stepper.trials.clear()
        self.apply_deal()
        return True

    def collect(self) -> None:
        """Report the trials of the newest deal. A game that has not ended its episode does not count."""
        if self._stepper.has_trials:
            for lineup, performances in self._stepper.trials.performances(self._teams):
                self._matchmaker.take_block(lineup, performances)
        else:
            for lineup in self._seating.newest.lineups:
                self._matchmaker.take_block(lineup, {})

    def end_deals(self) -> None:
        """All games will be reset, so both deals are over."""
        self.collect()
        self._release(self._seating.older)
        self._release(self._seating.newest)
        self._seating.older = self._seating.newest = NO_DEAL

    def apply_deal(self) -> None:
        self._stepper.has_trials = any(lineup.on_trial() for lineup in self._seating.newest.lineups)
        self._stepper.acting.apply_deal()

    def _draw(self) -> list[Lineup]:
        """A lineup for each block, and more if that keeps a request's lineups together."""
        lineups: list[Lineup] = []
        while len(lineups) < self._blocks or (self._matchmaker.has_queue and len(lineups) < self._games):
            lineup = self._matchmaker.next_lineup()
            if lineup is None:
                break
            lineups.append(lineup)
        return lineups

    def _release(self, deal: Deal) -> None:
        if self._league:
            for lineup in deal.lineups:
                self._league.release(lineup.id)
