"""One step of a vector game: act, play, record, and follow the episodes. It is one graph on a GPU, with no transfer."""

from collections.abc import Callable, Hashable, Mapping

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.recording import Recording
from scrimmage.buffers.rollout import STATE_PREFIX, rollout_layout
from scrimmage.buffers.vector_recorder import VectorRecorder, VectorStatsRecorder, allocate
from scrimmage.controller.collector import Safeguards
from scrimmage.controller.vector.acting import VectorActing
from scrimmage.controller.vector.faults import VectorFaults
from scrimmage.controller.vector.game import Step, VectorGame
from scrimmage.controller.vector.scoreboard import VectorScoreboard
from scrimmage.controller.vector.screen import Screen
from scrimmage.controller.vector.seating import Seating
from scrimmage.controller.vector.trials import Trials
from scrimmage.core.state import Array
from scrimmage.core.timesteps import DRAW
from scrimmage.devices.graphs import Graph, capture_lock
from scrimmage.devices.settings import seed_device
from scrimmage.league.league import League
from scrimmage.policies.actors import Actor
from scrimmage.policies.network import Tensors


class Stepper:
    """Owns the tensors that a step reads and writes in place. Masks are [games], unless they say otherwise.

    For a learner `in_rounds`, a game plays one episode of each deal, and what it does after that does not count.
    """

    def __init__(
        self,
        game: VectorGame,
        actors: Mapping[str, Actor],
        recording: Recording,
        league: League | None,
        safeguards: Safeguards,
        device: torch.device,
        *,
        in_rounds: bool,
    ) -> None:
        ((role, spec),) = game.spec.roles.items()
        self.has_trials = False  # a lineup in play has a variant on trial
        # A step or a reset is under way. After an error there, the game may be ahead of these tensors.
        self.is_midway = False
        self._game = game
        self._device = device
        self._in_rounds = in_rounds
        self._has_league = league is not None
        self._shape = games, seats = game.games, len(game.teams)
        self.seating = Seating(role, games, game.teams, device)
        self.screen = Screen(game.spec, games, safeguards.outlier_factor, device)
        self.scoreboard = VectorScoreboard(self.seating, game.teams, league)
        self.faults = VectorFaults(game, safeguards, device)

        self._columns = allocate(spec.columns, games * seats, device)  # what each seat sees now
        inputs = self._columns | {"variant": self.seating.variant.view(-1)}
        self.acting = VectorActing(role, actors, self.seating, inputs, spec.action)
        self._seen = inputs | {STATE_PREFIX + name: each for name, each in self.acting.state.columns.items()}
        self._obs = self._columns["obs"].unflatten(0, self._shape)
        self.trials = Trials(role, recording, self.seating, self.scoreboard, self._obs)
        self.recorder: VectorRecorder | VectorStatsRecorder = VectorStatsRecorder(self._columns["obs"])
        if recording.rows:
            layout = rollout_layout(spec, recording.state_columns)
            self.recorder = VectorRecorder(layout, self._seen, is_same_step=game.is_same_step)

        self._is_active = torch.ones(self._shape, dtype=torch.bool, device=device)  # [games, seats]
        self._is_last = torch.zeros(games, dtype=torch.bool, device=device)  # its observation leads to no step
        self._will_begin = torch.zeros_like(self._is_last)  # its next step is the reset that begins an episode
        self._is_shortened = torch.zeros_like(self._is_last)  # its episode gives steps, but no result
        self.is_awaited = torch.zeros_like(self._is_last)  # it has yet to end an episode of the newest deal
        self.counts = torch.zeros(2, dtype=torch.int64, device=device)
        self.steps, self.ticks_awaited = self.counts  # of the rollout so far; for which any game was awaited
        self._graph: Graph | None = None
        self._graph_key: Hashable = None

    @torch.no_grad()
    def reset(self, seeds: Array) -> None:
        """Begin an episode of the newest deal in every game."""
        self.is_midway = True
        step, is_faulty = self.screen.check(self._game.reset(seeds))
        self._is_shortened.fill_(not self._in_rounds and self._game.stagger())
        everyone = torch.ones_like(self._is_last)
        self.faults.end(everyone, ~everyone)
        self._begin(everyone, step)
        self.acting.clear_states(torch.ones_like(self._is_active).view(-1))
        self.faults.note(is_faulty, None, self.scoreboard.decisions)
        if self._in_rounds:
            self.is_awaited &= ~is_faulty
        self._is_last.zero_()
        self._will_begin.zero_()
        self._observe(step)
        self.is_midway = False

    @torch.no_grad()
    def play(self, rng: np.random.Generator) -> None:
        """One step. Its random numbers follow from `rng`, so no generator of the device's has to be saved."""
        self.is_midway = True
        self.recorder.begin_tick()
        with capture_lock:  # with overlap, the learner's thread also uses the device's generator as it captures
            seed = int(rng.integers(2**63))
            self._game.seed_generators(seed)
            seed_device(seed, self._device)
            self.acting.act_for_opponents(rng)
            step = self._step_or_its_graph()
            step()
        self.recorder.end_tick()
        self.is_midway = False

    @torch.no_grad()
    def cut_off(self) -> None:
        """End the awaited episodes, as a time limit of their own would."""
        games = self.is_awaited.clone()
        draws = torch.full_like(games, DRAW, dtype=torch.int64) if self._game.spec.knows_winner else None
        self._finish(games, draws, self._obs, None)
        self.is_awaited.zero_()

    def tensors(self) -> dict[str, Tensors]:
        """All that open episodes need to continue, besides the game's own state."""
        own = {"is_active": self._is_active, "is_last": self._is_last, "will_begin": self._will_begin}
        return {
            "games": own | {"is_shortened": self._is_shortened, "is_awaited": self.is_awaited, "counts": self.counts},
            "columns": self._columns,
            "seating": self.seating.tensors(),
            "memories": self.acting.tensors(),
            "scoreboard": self.scoreboard.tensors(),
            "trials": self.trials.tensors(),
            "faults": self.faults.tensors(),
        }

    def _step_or_its_graph(self) -> Callable[[], None]:
        if not self._game.is_capturable:
            return self._step
        key = self._game.graph_key, self.acting.graph_key, self.has_trials
        if self._graph is None or key != self._graph_key:
            self._graph = Graph(self._step, "a step", self._device)
            self._graph_key = key
        return self._graph

    def _step(self) -> None:
        action, log_prob = self.acting.decide(has_league=self._has_league)
        step, is_faulty = self.screen.check(self._with_all_columns(self._game.step(action.unflatten(0, self._shape))))

        # A game counts until its first fault. Its episode then continues, and gives no steps.
        is_tracked = ~self.faults.is_spoiled
        if self._in_rounds:
            self.ticks_awaited += self.is_awaited.any()
            is_tracked &= self.is_awaited
        has_failed = is_tracked & (is_faulty if step.aborted is None else is_faulty | step.aborted)
        is_valid = is_tracked & ~has_failed
        if self._may_be_any(~is_valid):
            self.faults.note(has_failed, step.aborted, self.scoreboard.decisions)
            if self._in_rounds:
                self.is_awaited &= ~has_failed

        has_acted = (is_valid & ~self._is_last)[:, None] & self._is_active
        has_ended = step.terminated | step.truncated
        self.scoreboard.add(step.reward, has_acted)
        self._record(step, action, log_prob, has_acted & self.seating.learns, has_ended)

        # With next-step autoreset, a game's last observation is a tick of its own, and the new episode begins after it.
        is_over = has_ended if step.goes_on is None else has_ended & ~step.goes_on
        if self._may_be_any(is_over):
            is_finished = is_over & is_valid
            is_counted = is_finished & ~self._is_shortened
            self._finish(is_counted, step.winner, (step.final or step.columns)["obs"], step)
            self.faults.end(is_over, is_finished)
            self.is_awaited &= ~is_over | self.seating.is_behind | self._is_shortened
            self._is_shortened &= ~is_over
        is_same_step = self._game.is_same_step
        begins = is_over if is_same_step else self._will_begin
        if self._may_be_any(begins):
            self._begin(begins, step)
        if self._has_league or self.acting.state.columns:
            starts_over = has_ended if is_same_step else self._is_last
            self.acting.clear_states((starts_over[:, None] | ~self._is_active).view(-1))
        if is_same_step:
            self._is_last.copy_(has_ended & is_faulty)  # the screen has blanked the new episode's first observation
        else:
            self._is_last.copy_(has_ended)
            self._will_begin.copy_(is_over)
        self._observe(step)

    def _with_all_columns(self, step: Step) -> Step:
        """A last observation that came without the game's own columns keeps those of the observation before."""
        if step.is_given is None:
            return step
        last = dict(step.final or step.columns)
        for name, is_given in step.is_given.items():
            before = self._columns[name].unflatten(0, self._shape)
            last[name] = last[name].where(is_given.view(-1, *[1] * (before.ndim - 1)), before)
        return step._replace(columns=last) if step.final is None else step._replace(final=last)

    def _record(self, step: Step, action: Tensor, log_prob: Tensor, is_step: Tensor, has_ended: Tensor) -> None:
        """`is_step` is [games, seats]."""
        recorder = self.recorder
        self.steps += is_step.sum()
        if isinstance(recorder, VectorStatsRecorder):
            recorder.add(is_step.view(-1))
            return
        terminated = step.terminated[:, None]
        if step.active is not None:  # a seat that is left empty has ended for good
            stays = step.active
            if step.final_active is not None:
                stays = step.final_active.where(has_ended[:, None], stays)
            terminated = terminated | ~stays
        outcome = {
            "action": action,
            "log_prob": log_prob,
            "reward": step.reward * is_step,
            "terminated": terminated & is_step,
            "truncated": step.truncated[:, None] & ~terminated & is_step,
            "is_step": is_step,
        }
        for name, column in recorder.latest.items():
            column.copy_(outcome[name].view_as(column))
        if step.final is not None:
            for name, column in recorder.latest_final.items():
                column.copy_(step.final[name].flatten(0, 1) if name in step.final else self._seen[name])

    def _finish(self, games: Tensor, winner: Tensor | None, last_obs: Tensor, step: Step | None) -> None:
        """These games' episodes have ended with no fault: in this `step`, or else they are cut off."""
        may_have_rivals = self._has_league or self.has_trials
        own = self.seating.learns if may_have_rivals else None
        stats = {} if step is None else self.scoreboard.stats_of(own, step)
        self.scoreboard.close(games, stats)
        if not may_have_rivals:
            return
        if winner is None:
            winner = self.scoreboard.best_team()
        if self._has_league:
            self.scoreboard.rate(games, winner)
        if self.has_trials:
            self.trials.note(games & self.is_awaited & ~self.seating.is_behind, winner, last_obs, stats)

    def _begin(self, games: Tensor, step: Step) -> None:
        self.scoreboard.clear(games)
        self.seating.assign_newest_deal(games, step.active if self._game.spec.has_lone_teams else None)

    def _observe(self, step: Step) -> None:
        for name, column in self._columns.items():
            column.unflatten(0, self._shape).copy_(step.columns[name])
        if step.active is None:
            self._is_active.fill_(True)
        else:
            self._is_active.copy_(step.active)

    def _may_be_any(self, games: Tensor) -> bool:
        """False if the work for these games can be skipped. Always true on a GPU, where checking would cost a wait."""
        return not games.is_cpu or bool(games.any())
