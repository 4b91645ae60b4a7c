"""A batch of arenas in play: physics arena by arena, and everything else for all arenas at once."""

import time
from typing import NamedTuple

import numpy as np

from scrimmage.core.columns import Columns
from scrimmage.core.references import find
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import Array
from scrimmage.core.timesteps import RESET, STEP
from scrimmage.games.rocket_league.arena import Arena, packed
from scrimmage.games.rocket_league.bridge.env import Env
from scrimmage.games.rocket_league.bridge.game_states import game_state_of
from scrimmage.games.rocket_league.parts import Parts
from scrimmage.games.rocket_league.rules import Rules
from scrimmage.games.rocket_league.scoreboard import Scoreboard
from scrimmage.games.rocket_league.state import ArenaState
from scrimmage.games.rocket_league.view import Viewer
from scrimmage.games.stages import GameStages


class Outcome(NamedTuple):
    """What a round of commands has led to. The rest is in the state."""

    has_begun: Array  # [arenas]: it was reset, or is at the next kickoff of its match
    has_stepped: Array  # [arenas]
    is_over: Array  # [arenas]: its episode has ended
    controls: Array  # [arenas, cars, 1 or ticks, 8]
    reward: Array  # [arenas, cars]
    columns: Columns  # each [arenas, cars, ...]


class Arenas:
    """Each arena plays by the rules of the stage that the run was in at the arena's last reset."""

    def __init__(self, stages: GameStages, count: int, role: RoleSpec | None = None) -> None:
        view = stages.view(0)
        self.state = ArenaState(count, view.team_size)
        self.state.zero_padding = view.zero_padding
        self._stages = stages
        self._shared = np.tile(list(stages.values(0).values()), (count, 1)).astype(np.float64)
        for name in ("steps", *(name for game in stages.games for name in game.shared)):
            self.state.shared[name] = self._shared[:, stages.names.index(name)]
            self.state.shared[name].flags.writeable = False

        self.parts = Parts(self.state, find, copy_shared=stages.games[0].copy_shared_parts)
        self.envs = [Env(row) for row in range(count)]
        self.viewer = Viewer(view, self.parts, self.envs, role)
        self.rules = [Rules(config, self.parts, self.viewer, stages.names) for config in stages.rocket_leagues]
        self.physics = [Arena(self.state, row, self.rules[0].starter.physics) for row in range(count)]
        self.stage = np.zeros(count, np.intp)
        self.touches = np.zeros(count, np.int64)  # in each episode so far
        self.seconds = {"physics": 0.0, "rlgym_states": 0.0}
        self.trial_start: tuple[str, tuple[int, int]] | None = None  # a name and team sizes, in place of drawn ones
        self._scoreboard = Scoreboard(self.state)
        self._rngs = [np.random.default_rng(0)] * count
        self._sizes = [(0, 0)] * count
        self._last_touch = np.zeros(count, np.int64)  # the end of the latest action with a touch
        self._awaits_kickoff = np.zeros(count, np.bool_)

    def play(self, kinds: Array, seeds: Array, actions: Array, shared: Array) -> Outcome:
        """Carry out a command in each arena. `actions` is [arenas, cars, width]."""
        state = self.state
        is_reset = kinds == RESET
        goes_on = kinds == STEP
        has_begun = is_reset | (goes_on & self._awaits_kickoff)
        has_stepped = goes_on & ~has_begun
        has_played = is_reset | goes_on
        self._follow_the_run(shared, is_reset, has_played)
        in_play = [(self.rules[stage], self.stage == stage) for stage in sorted(set(self.stage[has_played].tolist()))]

        state.remember(slice(None))
        state.terminated[:] = False
        state.truncated[:] = False
        controls = self._step(actions, [(rules, is_in & has_stepped) for rules, is_in in in_play])
        for row in np.flatnonzero(has_begun).tolist():
            if is_reset[row]:
                self._reset(row, int(seeds[row]))
            else:
                self._kick_off(row)
        self._count_touches(has_stepped)

        reward = np.zeros(state.present.shape, np.float32)
        is_over = np.zeros_like(has_played)
        for rules, is_in in in_play:
            is_over |= self._judge(rules, is_in & has_stepped)
            np.copyto(reward, rules.reward(self._shared, is_in & has_stepped, is_in & has_played), where=is_in[:, None])
        np.copyto(self._awaits_kickoff, (state.terminated | state.truncated) & ~is_over, where=has_played)
        return Outcome(has_begun, has_stepped, is_over, controls, reward, self.viewer.columns(has_played))

    def game_state(self, row: int) -> object:
        """This arena as RLGym's `GameState`, made anew."""
        return game_state_of(self.physics[row], self.envs[row].slots, self.state.touches[row].tolist())

    def _follow_the_run(self, shared: Array, is_reset: Array, has_played: Array) -> None:
        """An arena that is still in an earlier stage keeps the last values that it was sent in that stage."""
        if len(self.rules) > 1:
            stage_of_the_run = self._stages.stage_in(shared)
            self.stage[is_reset] = stage_of_the_run[is_reset]
            has_played = has_played & (self.stage == stage_of_the_run)
        np.copyto(self._shared, shared, where=has_played[:, None])

    def _step(self, actions: Array, stepping: list[tuple[Rules, Array]]) -> Array:
        """Play an action in some arenas of each stage."""
        state = self.state
        controls = state.controls[:, :, None]
        for rules, has_stepped in stepping:
            if not has_stepped.any():
                continue
            ticks = rules.config.tick_skip
            delay = rules.config.action_delay
            controls = self.viewer.controls(actions, has_stepped, ticks)
            began = time.perf_counter()
            by_arena = packed(controls)
            for row in np.flatnonzero(has_stepped).tolist():
                self.physics[row].step(by_arena[row], ticks, delay)
            self.seconds["physics"] += time.perf_counter() - began
            np.copyto(state.controls, controls[:, :, -1] * state.present[..., None], where=has_stepped[:, None, None])
            state.ticks += has_stepped * ticks
        return controls

    def _reset(self, row: int, seed: int) -> None:
        self._rngs[row] = np.random.default_rng(seed)
        self.touches[row] = 0
        rules = self.rules[self.stage[row]]
        rules.clear(row)
        if rules.uses_rlgym:
            self.envs[row].seed(seed)
        self._kick_off(row, is_first=True)

    def _kick_off(self, row: int, *, is_first: bool = False) -> None:
        """Draw a start and set it up. Saved episodes are replayed from their seeds, so keep the draws' order."""
        state = self.state
        rules = self.rules[self.stage[row]]
        starter = rules.starter
        rng = self._rngs[row]
        env = self.envs[row]
        name = starter.draw_name(rules.start_weights(self._shared[row]), rng)
        if is_first:
            self._sizes[row] = starter.draw_sizes(rng)
        name, sizes = self.trial_start or (name, self._sizes[row])
        if rules.uses_rlgym:
            env.lend_generators()
            rules.bridge.prepare(env)
            starter.find_out_who_makes_cars(env)
        opening = starter.open(name, sizes, rng, env)

        arena = self.physics[row]
        arena.reset(opening.setup, rng)
        env.seat({agent: slot for agent, (slot, _) in zip(opening.agents, arena.cars, strict=True)})
        if is_first:
            is_a_match = rules.config.match_seconds > 0
            self._scoreboard.begin_match(row, opening.score * is_a_match, opening.clock * is_a_match)
        self._scoreboard.kick_off(row)
        state.physics[row] = arena.physics
        state.ticks[row] = 0
        state.controls[row] = 0
        state.memories.clear(row)
        state.remember(slice(row, row + 1))
        self._last_touch[row] = 0
        if rules.bridge.parts:
            env.state = self.game_state(row)
            rules.bridge.reset(env)

    def _count_touches(self, has_stepped: Array) -> None:
        touches = np.count_nonzero(self.state.touches, axis=1) * has_stepped
        self.touches += touches
        self._last_touch = np.where(touches, self.state.ticks, self._last_touch)

    def _judge(self, rules: Rules, has_stepped: Array) -> Array:
        """Say in the state where play has stopped, and return where the episode is over, [arenas]."""
        state = self.state
        whistle = None
        if rules.config.match_seconds:
            whistle = self._scoreboard.advance(has_stepped, rules.config.max_overtime_seconds)
            state.terminated |= whistle.stops_play
        rules.judge(has_stepped, idle_ticks=state.ticks - self._last_touch)
        if rules.bridge.parts:
            self._step_rlgym_parts(rules, has_stepped)
        return whistle.ends_match if whistle else (state.terminated | state.truncated) & has_stepped

    def _step_rlgym_parts(self, rules: Rules, has_stepped: Array) -> None:
        state = self.state
        for row in np.flatnonzero(has_stepped).tolist():
            began = time.perf_counter()
            env = self.envs[row]
            env.lend_generators()
            env.state = self.game_state(row)
            env.is_terminated = state.terminated.item(row)
            env.is_truncated = state.truncated.item(row)
            self.seconds["rlgym_states"] += time.perf_counter() - began
            rules.bridge.step(env)
            state.terminated[row] = env.is_terminated
            state.truncated[row] = env.is_truncated
