"""Collects from a vector game. It downloads the results only a few times an iteration, in a *review*."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import torch

from scrimmage.buffers.recording import Collected, Recording
from scrimmage.controller.collector import Safeguards
from scrimmage.controller.matchmaker import Matchmaker
from scrimmage.controller.replay import log_open_episodes
from scrimmage.controller.vector.dealer import Dealer
from scrimmage.controller.vector.game import VectorGame
from scrimmage.controller.vector.saving import episodes_state, load_episodes, report_ended_episodes, saved_deals
from scrimmage.controller.vector.stepper import Stepper
from scrimmage.core.errors import GameError
from scrimmage.core.state import State
from scrimmage.devices.cuda import is_cuda
from scrimmage.devices.transfers import download_later, download_tables
from scrimmage.league.league import League
from scrimmage.metrics.episodes import EpisodeMetrics
from scrimmage.policies.actors import Actor

log = logging.getLogger(__name__)

_SHORTEST_DEAL = 64  # ticks. On a GPU, new opponents need a new graph
_LONGEST_DEAL = 20_000  # ticks, at first. An episode may never end, or only be longer, so each cut doubles it
_MOST_TICKS_FACTOR = 8  # an iteration ends at this many times the ticks that full games would need, to bound its memory
_MOST_TICKS_WITH_NO_STEP = 20_000


@dataclass
class Plan:
    """When the next review is. It is saved, so that a stop changes nothing. The fields are keys in checkpoints."""

    wanted: int = -1  # the steps that this iteration was planned for
    ticks: int = 0  # of the iteration so far or, in rounds, of the deal
    review_at: int = 0
    reviews: int = 0  # of this iteration
    steps_per_tick: float = 0  # in the last iteration
    deal_ticks: int = 0  # the age of the newest deal
    longest_episode: int = 0  # of the last deal of a round; or else the age at which a deal was last cut off
    ticks_with_no_step: int = 0
    is_full: bool = False


class VectorCollector:
    """The counterpart of `Collector`, for one role. Call `start` once, and then `play` for each tick."""

    def __init__(
        self,
        game: VectorGame,
        actors: Mapping[str, Actor],
        recording: Recording,
        matchmaker: Matchmaker,
        league: League | None,
        tally: EpisodeMetrics,
        rng: np.random.Generator,
        safeguards: Safeguards,
        device: torch.device,
    ) -> None:
        (self._role,) = game.spec.roles
        self.ticks = 0
        self.steps = 0  # of the rollout, when they were last counted
        self._game = game
        self._actors = actors
        self._matchmaker = matchmaker
        self._tally = tally
        self._rng = rng
        self._in_rounds = bool(matchmaker.in_rounds)
        self._max_ticks = recording.max_ticks or math.inf
        self._seats = game.games * len(game.teams)
        self._is_on_a_cpu = device.type == "cpu"
        self._is_on_cuda = is_cuda(device)
        self._stepper = Stepper(game, actors, recording, league, safeguards, device, in_rounds=self._in_rounds)
        self._dealer = Dealer(self._stepper, matchmaker, league, game.teams)
        self._plan = Plan()
        self._uncounted_ticks = 0
        self._shared: Mapping[str, float] = {}
        self._saved: State | None = None  # from `load_state_dict` until `start`
        self._once_loaded: list[Callable[[], None]] = []  # what waits for the saved episodes

    def start(self) -> None:
        """Continue the saved episodes, or else begin new ones."""
        saved, self._saved = self._saved, None
        if self._is_on_cuda and not self._game.is_capturable:
            log.warning("A step is no CUDA graph, and so is several times slower: %s.", self._game.why_not_capturable)
        stepper = self._stepper
        episodes = saved and saved.get("episodes")
        older, newest = saved_deals(episodes)
        self._matchmaker.start(older.lineups + newest.lineups, self._actors)
        for lineup in older.lineups:
            self._matchmaker.take_block(lineup, {})  # its trials were passed on before the save
        cause = load_episodes(stepper, self._game, self._actors, episodes) if saved else None
        self._game.follow(self._shared)
        if saved:
            self.steps = stepper.recorder.load_state_dict(saved["recorders"][self._role], goes_on=cause is None)
            open_episodes = _open_episodes(saved)
            if cause is None:
                self._plan = Plan(**saved["plan"])
                stepper.recorder.reserve(self._plan.review_at - self._plan.ticks)
                self._dealer.apply_deal()
                for call in self._once_loaded:
                    call()
                log_open_episodes(open_episodes, 0, ())
                return
            log_open_episodes(0, open_episodes, [cause])
            self._tally.add_up("episodes_aborted", open_episodes)
            if episodes:
                report_ended_episodes(stepper, self._actors, episodes, self._tally)
            stepper.steps.fill_(self.steps)
            for lineup in newest.lineups:
                if not lineup.on_trial():
                    self._matchmaker.take_block(lineup, {})
            self._matchmaker.start([], self._actors)  # which hands the trials out again
        self.fill_waiting_games()

    def play(self, wanted: int) -> None:
        """One tick, toward an iteration of this many steps."""
        stepper = self._stepper
        plan = self._plan
        if not stepper.seating.newest.lineups:  # a round is over
            return
        if not self._in_rounds and wanted != plan.wanted:
            plan.wanted = wanted
            self._plan_next_review(plan.steps_per_tick or self._seats)
        stepper.play(self._rng)
        self.ticks += 1
        self._uncounted_ticks += 1
        plan.ticks += 1
        plan.deal_ticks += 1
        if self._is_on_a_cpu:
            self.count_steps()
        if plan.ticks >= plan.review_at or (self._in_rounds and self._is_on_a_cpu and not stepper.is_awaited.any()):
            self._review()

    def count_steps(self) -> None:
        """Bring `steps` up to date. It waits for a GPU, and changes nothing in the run."""
        if self._uncounted_ticks:
            self.steps = int(self._stepper.steps)
            self._uncounted_ticks = 0

    @property
    def most_uncounted_steps(self) -> int:
        return self._uncounted_ticks * self._seats

    @property
    def is_full(self) -> bool:
        """Whether the rollout should be taken."""
        return self._in_rounds or self._plan.is_full

    def mark_open_episodes(self, *, with_opponents: bool) -> None:
        """See `Controller.mark_open_episodes`. New opponents come only with the next deal."""
        if self._saved is None:
            self._stepper.seating.mark_as_older(with_the_deal=with_opponents)
        else:
            self._once_loaded.append(partial(self.mark_open_episodes, with_opponents=with_opponents))

    def raise_if_hopeless(self) -> None:
        self._stepper.faults.counter.raise_if_hopeless()
        if self._plan.ticks_with_no_step >= _MOST_TICKS_WITH_NO_STEP:
            raise GameError(
                f"The games have played {self._plan.ticks_with_no_step:,} ticks, and none was a step of the learner's. "
                'Check that info["active"] is true for the seats that are filled.'
            )

    # What the controller asks of any collector.

    def steps_recorded(self, role: str) -> int:
        return self.steps

    def take_rollout(self, role: str) -> Collected:
        stepper = self._stepper
        plan = self._plan
        rollout = stepper.recorder.take_rollout(self._actors[role].version, self.steps)
        if not self._in_rounds:
            rate = min(self.steps / plan.ticks, self._seats)
            self._plan = Plan(steps_per_tick=rate, deal_ticks=plan.deal_ticks, longest_episode=plan.longest_episode)
        self.steps = 0
        stepper.steps.zero_()
        return rollout

    def share(self, values: Mapping[str, float]) -> None:
        self._shared = values
        self._game.follow(values)

    def fill_waiting_games(self) -> None:
        """If no deal is in play, make one, and begin an episode of it in every game."""
        stepper = self._stepper
        if stepper.seating.newest.lineups or not self._dealer.deal():
            return
        stepper.reset(stepper.seating.newest.seeds(self._game.games))
        self._plan.deal_ticks = 0
        if self._in_rounds:
            longest = self._plan.longest_episode
            self._plan = Plan(review_at=int(min(max(longest, 1), self._max_ticks)), longest_episode=longest)

    def outliers_state(self) -> State:
        return {"screen": download_later(self._stepper.screen.state_dict())}

    def load_outliers(self, training: State) -> None:
        if "screen" in training:  # or else the run had host games
            self._stepper.screen.load_state_dict(training["screen"])

    def state_dict(self) -> State:
        """Copies on the device, which the thread that writes them downloads. Call `count_steps` first."""
        stepper = self._stepper
        recorder = stepper.recorder.state_dict(self._actors[self._role].version, self.steps)
        state = {
            "recorders": {self._role: recorder},
            "open_episodes": self._game.games if stepper.seating.newest.lineups else 0,
            "plan": asdict(self._plan),
            "episodes": episodes_state(stepper, self._game),
        }
        later: State = download_later(state)
        return later

    def load_state_dict(self, state: State) -> int:
        """It may be a host collector's. `start` loads it, once the league has loaded its players."""
        self._saved = state
        return 0

    # Reviews.

    def _review(self) -> None:
        """Download the device's sums and report them. Then deal anew if that is due, and plan the next review."""
        stepper = self._stepper
        plan = self._plan
        if not plan.reviews:
            self._game.renew()  # the GPU is still busy with the ticks
        plan.reviews += 1
        if self._in_rounds and plan.ticks >= self._max_ticks:
            stepper.cut_off()

        scoreboard = stepper.scoreboard
        wanted = {"counts": stepper.counts, "is_awaited": stepper.is_awaited.any(), "faults": stepper.faults.counts}
        progress, sums, stats = download_tables([wanted, scoreboard.sums(), scoreboard.stats])
        self.steps, ticks_awaited = progress["counts"].tolist()
        is_awaited = bool(progress["is_awaited"])
        self._uncounted_ticks = 0
        episodes = scoreboard.report(sums, stats, stepper.seating.opponents, self._tally)
        scoreboard.clear_sums()
        aborted, are_stuck = stepper.faults.report(progress["faults"], stepper.screen.review(episodes))
        self._tally.add_up("episodes_aborted", aborted)

        if self._in_rounds:
            self._continue_round(ticks_awaited, is_awaited=is_awaited)
            return
        is_overdue = self._dealer.is_needed and plan.deal_ticks >= max(_LONGEST_DEAL, 2 * plan.longest_episode)
        if is_awaited and is_overdue:
            plan.longest_episode = plan.deal_ticks
            self._reset_all_games()
        elif are_stuck:
            self._reset_all_games()
        elif self._dealer.is_needed and not is_awaited and plan.deal_ticks >= _SHORTEST_DEAL:
            self._dealer.collect()
            self._dealer.deal()
            plan.deal_ticks = 0
        self._continue_iteration()

    def _continue_round(self, ticks_awaited: int, *, is_awaited: bool) -> None:
        plan = self._plan
        if is_awaited:
            plan.review_at = int(min(plan.ticks + max(plan.ticks // 4, 8), self._max_ticks))
            return
        plan.longest_episode = ticks_awaited
        self._dealer.end_deals()
        self.fill_waiting_games()

    def _continue_iteration(self) -> None:
        plan = self._plan
        plan.is_full = self.steps >= plan.wanted or (self.steps > 0 and plan.ticks >= self._most_ticks)
        if plan.is_full:
            return
        if not self.steps and plan.ticks >= self._most_ticks:
            self._stepper.recorder.take_rollout(0, 0)  # these rows hold nothing
            plan.ticks_with_no_step += plan.ticks
            plan.ticks = 0
        self._plan_next_review(self.steps / plan.ticks if self.steps else self._seats)

    def _plan_next_review(self, steps_per_tick: float) -> None:
        """The next review is when the iteration should have its steps."""
        plan = self._plan
        self.count_steps()
        ticks = math.ceil((plan.wanted - self.steps) / min(steps_per_tick, self._seats))
        plan.review_at = max(min(plan.ticks + ticks, self._most_ticks), plan.ticks + 1)
        self._stepper.recorder.reserve(plan.review_at - plan.ticks)

    @property
    def _most_ticks(self) -> int:
        return _MOST_TICKS_FACTOR * math.ceil(self._plan.wanted / self._seats)

    def _reset_all_games(self) -> None:
        """Reset all games, as some would never end by themselves. The steps so far are kept."""
        stepper = self._stepper
        log.info("Some games do not come to an end, so all begin a new episode.")
        self._tally.add_up("episodes_aborted", int((~stepper.faults.is_spoiled).sum()))  # the others are counted
        stepper.recorder.set_aside(self._actors[self._role].version)
        self._dealer.end_deals()
        self.fill_waiting_games()


def _open_episodes(saved: State) -> int:
    if "games" in saved:  # the run had host games
        return sum(lineup is not None for lineup in saved["games"]["lineups"])
    return int(saved["open_episodes"])
