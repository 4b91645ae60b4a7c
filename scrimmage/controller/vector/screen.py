"""Keeps a vector game's bad numbers from the learner, with the same few operations at every step and no transfer."""

import logging
import math
from collections import deque
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from scrimmage.controller.outliers import IF_IT_IS_TRUE, TAKEN_AS_TRUE, is_frequent, recent_episodes
from scrimmage.controller.vector.game import Step
from scrimmage.core.columns import Columns
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import DRAW, LARGE, describe_value
from scrimmage.devices.transfers import download_tables
from scrimmage.games.masks import NO_LEGAL_ACTION_FIX
from scrimmage.policies.network import Tensors

log = logging.getLogger(__name__)

_LARGEST_FLOAT = torch.finfo(torch.float32).max
_MASK, _WINNER = "mask", "winner"  # the sources of faults, besides the columns of numbers and the reward
_NO_FAULT = -1


class Screen:
    """Finds NaN, infinity, outliers as `OutlierGuard` defines them, masks that allow nothing, and unknown winners.

    Pass it every step and every reset, in order: it remembers which seats have acted.
    """

    def __init__(self, spec: GameSpec, games: int, outlier_factor: float, device: torch.device) -> None:
        (role,) = spec.roles.values()
        self._teams = spec.teams
        self._choices = list(role.action.choices) if role.masked else []
        self._widths = {
            name: math.prod(column.shape) for name, column in role.columns.items() if column.dtype.startswith("float")
        } | {"reward": 1}
        self._scales = {name: _Scale(width, outlier_factor, device) for name, width in self._widths.items()}
        self._sources = [*self._scales, _MASK, _WINNER]

        self._has_acted = torch.ones((games, spec.max_seats), dtype=torch.bool, device=device)
        self._nobody = torch.zeros(games, dtype=torch.bool, device=device)
        # Each game's first fault since the last review.
        self._source = torch.full((games,), _NO_FAULT, device=device)
        self._place = torch.zeros(games, dtype=torch.int64, device=device)  # among its [seats, entries]
        self._value = torch.zeros(games, device=device)
        # Episodes with an outlier are counted, to tell an accident from the game's true scale.
        self._has_outlier = torch.zeros(games, dtype=torch.bool, device=device)  # in its open episode
        self._outlier_episodes = torch.zeros(games, dtype=torch.int64, device=device)  # since the last review
        self._window = recent_episodes(games)
        self._recent: deque[tuple[int, list[int]]] = deque()  # for each review: the episodes; the games of those

    def check(self, step: Step) -> tuple[Step, Tensor]:
        """The step, with zeros in the rows of faulty games and of empty seats; and, [games], which are faulty.

        A seat's reward is for its last action, so it is kept if the seat was filled in the observation before.
        """
        is_over = step.terminated | step.truncated
        if step.is_reset:
            self._has_outlier.zero_()
        if step.reward.is_cpu and self._is_clearly_valid(step, is_over):
            is_faulty = self._nobody
        else:
            step, is_faulty = self._examine(step, is_over)
        self._has_outlier &= ~is_over
        return step, is_faulty

    def review(self, episodes: int) -> dict[int, str]:
        """By game, its first fault since the last call. `episodes` have ended since. It makes one download."""
        largest = {name: scale.largest for name, scale in self._scales.items()}
        by_game, usual = download_tables([self._by_game(), largest])
        source, place, value = by_game["source"], by_game["place"], by_game["value"]
        games = np.flatnonzero(source != _NO_FAULT)
        is_outlier = (source < len(self._scales)) & np.isfinite(value)
        faults = {game: self._describe(source[game], place[game], value[game], usual) for game in games.tolist()}

        outliers = games[is_outlier[games]].tolist()
        if self._are_recurring(episodes, by_game["outlier_episodes"]) and outliers:
            log.warning("In game %d, %s %s", outliers[0], faults[outliers[0]], TAKEN_AS_TRUE)
            self._recent.clear()
            for scale in self._scales.values():
                scale.accept(scale.refused)
            faults = {game: fault for game, fault in faults.items() if not is_outlier[game]}
        else:
            faults |= {game: f"{faults[game]} {IF_IT_IS_TRUE}" for game in outliers}

        self._source.fill_(_NO_FAULT)
        self._outlier_episodes.zero_()
        for scale in self._scales.values():
            scale.refused.zero_()
        return faults

    def state_dict(self) -> State:
        return {
            "largest": {name: scale.largest.clone() for name, scale in self._scales.items()},
            "refused": {name: scale.refused.clone() for name, scale in self._scales.items()},
            "sources": list(self._sources),
            "games": {name: tensor.clone() for name, tensor in self._by_game().items()},
            "recent": [[episodes, list(games)] for episodes, games in self._recent],
        }

    def load_state_dict(self, state: State) -> None:
        """The leaves are numpy's. If the games have changed, only the scale of their numbers is kept."""
        for name, scale in self._scales.items():
            if name in state["largest"] and state["largest"][name].shape == scale.largest.shape:
                scale.largest.copy_(torch.from_numpy(state["largest"][name]))
                scale.refused.copy_(torch.from_numpy(state["refused"][name]))
        if state["games"]["has_acted"].shape == self._has_acted.shape and state["sources"] == self._sources:
            for name, tensor in self._by_game().items():
                tensor.copy_(torch.from_numpy(state["games"][name]))
            self._recent = deque((episodes, list(games)) for episodes, games in state["recent"])

    def _by_game(self) -> Tensors:
        return {
            "has_acted": self._has_acted,
            "source": self._source,
            "place": self._place,
            "value": self._value,
            "has_outlier": self._has_outlier,
            "outlier_episodes": self._outlier_episodes,
        }

    def _is_clearly_valid(self, step: Step, is_over: Tensor) -> bool:
        """A quick check for CPUs, where reading a value costs no wait. Most steps need no other."""
        if step.active is not None:
            return False
        if self._choices and not self._can_act(step.columns["mask"]).all():
            return False
        if step.winner is not None and self._is_unknown(step.winner).any():
            return False
        numbers = step.columns | {"reward": step.reward}
        peaks = [(scale, _peaks(numbers[name])) for name, scale in self._scales.items()]
        if step.final is not None and is_over.any():
            final = step.final.items()
            peaks += [(self._scales[name], _peaks(values[is_over])) for name, values in final if name in self._scales]
        if not all(own.max().item() <= LARGE for _, own in peaks):  # false for NaN too
            return False
        for scale, own in peaks:
            scale.accept(own)
        return True

    def _examine(self, step: Step, is_over: Tensor) -> tuple[Step, Tensor]:
        is_filled = torch.ones_like(self._has_acted) if step.active is None else step.active
        has_acted = is_filled if step.active is None else self._has_acted.clone()
        is_last = is_over[:, None] & has_acted
        if step.final_active is not None:
            is_last &= step.final_active
        must_act = is_filled if step.final is not None else is_filled & ~is_over[:, None]
        if step.goes_on is not None:
            must_act = must_act & ~step.goes_on[:, None]
        self._has_acted.copy_(must_act if step.active is not None else is_filled)

        # Each has the rows that count, [games, seats].
        numbers = [("reward", step.reward, has_acted)]
        numbers += [(name, values, is_filled) for name, values in step.columns.items() if name in self._scales]
        numbers += [(name, values, is_last) for name, values in (step.final or {}).items() if name in self._scales]
        is_faulty = self._find_bad_numbers(numbers)
        if self._choices:
            can_act = self._can_act(step.columns["mask"])
            is_stuck, seat = (must_act & ~can_act).max(dim=1)
            is_faulty = is_faulty | self._note(_MASK, is_stuck, seat)
        if step.winner is not None:
            is_unknown = self._is_unknown(step.winner)
            is_faulty = is_faulty | self._note(_WINNER, is_unknown & is_over, step.winner)
            step = step._replace(winner=step.winner.masked_fill(is_unknown, DRAW))

        is_valid = ~is_faulty[:, None]
        columns = _zero_other_rows(step.columns, is_filled & is_valid)
        if self._choices:
            # A faulty game plays on, and still needs legal actions. One is drawn even where the mask allows nothing.
            columns["mask"] = step.columns["mask"] | ~(can_act & is_filled)[..., None]
        reward = torch.where(has_acted & is_valid, step.reward, 0)
        final = step.final and _zero_other_rows(step.final, is_last & is_valid)
        return step._replace(columns=columns, reward=reward, final=final), is_faulty

    def _find_bad_numbers(self, numbers: list[tuple[str, Tensor, Tensor]]) -> Tensor:
        """[games]. The other games' numbers then count toward the usual scale."""
        is_faulty = has_outlier = self._nobody
        all_sizes = []
        for name, values, counts in numbers:
            values = values.reshape(*counts.shape, -1)
            sizes = torch.where(counts[..., None], values.abs(), 0)
            is_within, place = (sizes <= self._scales[name].limits(sizes)).flatten(1).min(dim=1)  # false for NaN too
            value = values.flatten(1).gather(1, place[:, None])[:, 0]
            is_bad = self._note(name, ~is_within, place, value)
            is_faulty = is_faulty | is_bad
            has_outlier = has_outlier | (is_bad & value.isfinite())
            all_sizes.append((self._scales[name], sizes))
        for scale, sizes in all_sizes:
            scale.record(sizes, is_faulty)
        self._outlier_episodes += has_outlier & ~self._has_outlier
        self._has_outlier |= has_outlier
        return is_faulty

    def _note(self, source: str, is_bad: Tensor, place: Tensor, value: Tensor | None = None) -> Tensor:
        """Keep the fault of each game in `is_bad` that has had none yet. Returns `is_bad`."""
        is_first = is_bad & (self._source == _NO_FAULT)
        self._source.masked_fill_(is_first, self._sources.index(source))
        self._place.copy_(torch.where(is_first, place, self._place))
        if value is not None:
            self._value.copy_(torch.where(is_first, value, self._value))
        return is_bad

    def _can_act(self, mask: Tensor) -> Tensor:
        """[games, seats]: the mask leaves a legal value for every choice."""
        return reduce(torch.logical_and, [own.any(dim=-1) for own in torch.split(mask, self._choices, dim=-1)])

    def _is_unknown(self, winner: Tensor) -> Tensor:
        return (winner < DRAW) | (winner >= self._teams)

    def _describe(self, source: int, place: int, value: float, largest: Columns) -> str:
        name = self._sources[source]
        if name == _MASK:
            return f"seat {place} had to act, but its action mask allowed nothing. {NO_LEGAL_ACTION_FIX}"
        if name == _WINNER:
            return f"its winner was {place}, which is neither one of its teams nor -1."
        seat, index = divmod(place, self._widths[name])
        number = describe_value(name, value, index)
        if not np.isfinite(value):
            return f"seat {seat} got the non-finite value {number}."
        usual = largest[name][index] or largest[name].max()
        return f"seat {seat} got the outlier {number}, where the largest so far was {usual:g}."

    def _are_recurring(self, episodes: int, outlier_episodes: Array) -> bool:
        """Add this review to those that cover the recent episodes, and judge them together."""
        games = np.repeat(np.arange(len(outlier_episodes)), outlier_episodes).tolist()
        if episodes or games:
            self._recent.append((max(episodes, len(games)), games))
        covered = sum(count for count, _ in self._recent)
        while self._recent and covered - self._recent[0][0] >= self._window:
            covered -= self._recent.popleft()[0]
        recent = [game for _, own in self._recent for game in own]
        has_come_again = len(set(recent)) < len(recent)
        return has_come_again and is_frequent(len(recent), max(covered, self._window))


class _Scale:
    """How large each entry of one column has been. Sizes are absolute values, [games, seats, entries]."""

    def __init__(self, entries: int, factor: float, device: torch.device) -> None:
        self._factor = factor
        self.largest = torch.zeros(entries, device=device)  # in games with no fault
        self.refused = torch.zeros(entries, device=device)  # in faulty ones, since the last review

    def limits(self, sizes: Tensor) -> Tensor | float:
        """[entries]: a size beyond its limit is an outlier."""
        if not self._factor:
            return _LARGEST_FLOAT
        # An entry that has only been 0 is measured by the largest other, or else by the smallest row peak.
        row_peaks = sizes.amax(dim=-1)
        smallest_peak = torch.where(row_peaks > 0, row_peaks, torch.inf).amin()
        overall = self.largest.amax()
        usual = torch.where(self.largest > 0, self.largest, torch.where(overall > 0, overall, smallest_peak))
        return (self._factor * usual).clamp(LARGE, _LARGEST_FLOAT)

    def record(self, sizes: Tensor, is_faulty: Tensor) -> None:
        if not self._factor:
            return
        by_game = sizes.amax(dim=1).nan_to_num(0, 0)
        self.accept(by_game.masked_fill(is_faulty[:, None], 0).amax(dim=0))
        self.refused.clamp_(min=by_game.masked_fill(~is_faulty[:, None], 0).amax(dim=0))

    def accept(self, peaks: Tensor) -> None:
        if self._factor:
            self.largest.clamp_(min=peaks)


def _peaks(values: Tensor) -> Tensor:
    """[games, seats, ...] -> [entries]"""
    return values.abs().amax(dim=(0, 1)).reshape(-1)


def _zero_other_rows(columns: Tensors, is_kept: Tensor) -> Tensors:
    """The other rows get zeros. The mask is left as it is."""
    cleaned = dict(columns)
    for name, values in columns.items():
        if name != "mask":
            cleaned[name] = values.masked_fill(~is_kept.reshape(*is_kept.shape, *[1] * (values.dim() - 2)), 0)
    return cleaned
