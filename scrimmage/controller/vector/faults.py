"""Counts a vector game's faults. One game cannot be reset alone, so a faulty episode is played on, unrecorded."""

import torch
from torch import Tensor

from scrimmage.controller.collector import Safeguards
from scrimmage.controller.faults import TICKS_THAT_PROVE_HEALTH, FaultCounter
from scrimmage.controller.vector.game import VectorGame
from scrimmage.core.state import Array
from scrimmage.core.timesteps import Ending
from scrimmage.policies.network import Tensors

_TICKS_UNTIL_STUCK = 1000  # a game whose state is NaN may never reach its end
_SHARE_WORTH_A_RESET = 0.05  # of the games. A reset of all aborts every open episode


class VectorFaults:
    """Its tensors have a row for each game."""

    def __init__(self, game: VectorGame, safeguards: Safeguards, device: torch.device) -> None:
        self._game = game
        self.counter = FaultCounter(safeguards.max_failures)
        self.is_spoiled = torch.zeros(game.games, dtype=torch.bool, device=device)  # its open episode has had a fault
        self.counts = torch.zeros((4, game.games), dtype=torch.int32, device=device)
        # The episodes aborted since the last review; those of them that the game aborted itself; the aborted episodes
        # in a row; and the ticks since its open episode's first fault.
        self._aborted, self._given_up, self._streak, self._spoiled_ticks = self.counts

    def note(self, has_failed: Tensor, was_given_up: Tensor | None, decisions: Tensor) -> None:
        """These games' open episodes have had their first fault. `decisions` is by seat, so far."""
        self._streak.masked_fill_(decisions.amax(dim=1) >= TICKS_THAT_PROVE_HEALTH, 0)
        self._streak += has_failed
        self._aborted += has_failed
        if was_given_up is not None:
            self._given_up += has_failed & was_given_up
        self.is_spoiled |= has_failed
        self._spoiled_ticks += self.is_spoiled

    def end(self, is_over: Tensor, is_finished: Tensor) -> None:
        """These games' episodes are over, and those that are `finished` had no fault."""
        self._streak.masked_fill_(is_finished, 0)
        self._spoiled_ticks.masked_fill_(is_over, 0)
        self.is_spoiled &= ~is_over

    def report(self, counts: Array, causes: dict[int, str]) -> tuple[int, bool]:
        """From the downloaded `counts` and the screen's `causes`: the aborted episodes, and whether games are stuck."""
        aborted, given_up, streak, spoiled_ticks = counts
        count = int(aborted.sum())
        is_stuck = bool((spoiled_ticks >= _TICKS_UNTIL_STUCK).mean() >= _SHARE_WORTH_A_RESET)
        if not count:
            return 0, is_stuck
        failed = [game for game in aborted.nonzero()[0].tolist() if game in causes or given_up[game]]
        if failed:
            worst = max(failed, key=lambda game: streak[game])
            cause = causes.get(worst) or self._game.explain_abort(worst)
            self.counter.report(Ending(worst, fault=cause), int(streak[worst]), count)
        else:  # the screen has taken their numbers as true by now
            self._streak.zero_()
        self._aborted.zero_()
        self._given_up.zero_()
        return count, is_stuck

    def tensors(self) -> Tensors:
        return {"is_spoiled": self.is_spoiled, "counts": self.counts}
