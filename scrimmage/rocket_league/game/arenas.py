"""A batch of arenas in play: physics arena by arena, and everything else for all arenas at once."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scrimmage.core.columns import Columns, selection
from scrimmage.core.references import find
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import Array
from scrimmage.core.timesteps import RESET, STEP, EnvCommands
from scrimmage.games.roster import DEFAULT_ROLE
from scrimmage.rocket_league.game.rules import Rules
from scrimmage.rocket_league.game.scoreboard import Scoreboard
from scrimmage.rocket_league.game.setups import Setup
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.factory import Parts
from scrimmage.rocket_league.physics.arena import Arena, Cars, Reader, packed
from scrimmage.rocket_league.physics.mutators import HITBOXES
from scrimmage.rocket_league.players.guests import Guest
from scrimmage.rocket_league.players.view import View, Viewer
from scrimmage.rocket_league.rlgym.env import Env
from scrimmage.rocket_league.rlgym.game_states import game_state_of


class Outcome(NamedTuple):
    """What a round of commands has led to. The rest is in the state."""

    has_begun: Array  # [arenas]: it was reset, or is at the next kickoff of its match
    has_stepped: Array  # [arenas]: it has come to the end of an action of the game's own length
    is_over: Array  # [arenas]: its episode has ended
    controls: Array  # [arenas, cars, 1 or ticks, 8], of the game's own view
    reward: Array  # [arenas, cars]
    columns: Columns  # what the game's own view shows, each [arenas, cars, ...]
    guests: dict[str, tuple[Array, Columns]]  # which cars of each have looked, [arenas, cars], and a row for each


@dataclass
class _Episode:
    """What an arena keeps from its reset, through all kickoffs of a match."""

    seed: int
    rng: np.random.Generator
    views: Array  # by team: 0 for the game's own, or else a guest's number
    sizes: tuple[int, int] = (0, 0)
    own_cars: Cars = field(default_factory=list)  # those of the game's own view


class Arenas:
    """Each arena plays by the rules of the stage that the run was in at the arena's last reset.

    It advances to the next decision that is due: a guest's, or that of the game's own view. Rewards and endings keep to
    the latter's ticks, whoever plays.
    """

    def __init__(
        self, stages: RocketLeagueStages, count: int, guests: Mapping[str, View], role: RoleSpec | None
    ) -> None:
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
        self.physics = [Arena(self.rules[0].starter.physics, view.team_size) for _ in range(count)]
        self.guests = {name: Guest(each, self.physics, self.state, self.envs) for name, each in guests.items()}
        self.drives = np.zeros(self.state.present.shape, np.bool_)  # the cars of the game's own view
        self.stage = np.zeros(count, np.intp)
        self.touches = np.zeros(count, np.int64)  # in each episode so far
        self.seconds = {"physics": 0.0, "rlgym_states": 0.0}
        self.trial_start: tuple[str, tuple[int, int]] | None = None  # a name and team sizes, in place of drawn ones
        self._readers = [Reader(arena, self.state, row) for row, arena in enumerate(self.physics)]
        self._scoreboard = Scoreboard(self.state)
        self._episodes = [_Episode(0, np.random.default_rng(0), np.zeros(2)) for _ in range(count)]
        self._tick_skips = np.array([rules.config.tick_skip for rules in self.rules])
        self._now = np.zeros(count, np.int64)  # physics ticks, which run ahead of the state's while a guest decides
        self._controls = np.zeros_like(self.state.controls)  # every car's latest action
        self._last_touch = np.zeros(count, np.int64)  # the end of the latest action with a touch
        self._awaits_kickoff = np.zeros(count, np.bool_)

    def play(self, commands: EnvCommands) -> Outcome:
        """Carry out a command in each arena."""
        state = self.state
        is_reset = commands.kind == RESET
        is_step = commands.kind == STEP
        has_begun = is_reset | (is_step & self._awaits_kickoff)
        goes_on = is_step & ~has_begun
        is_commanded = is_reset | is_step
        self._follow_the_run(commands.shared, is_reset, is_commanded)
        in_play = [(self.rules[stage], self.stage == stage) for stage in sorted(set(self.stage[is_commanded].tolist()))]

        state.terminated[:] = False
        state.truncated[:] = False
        controls = self._act(commands.actions, in_play, goes_on)
        has_stepped = self._advance(goes_on)
        for row in np.flatnonzero(has_begun).tolist():
            if is_reset[row]:
                self._reset(row, int(commands.seed[row]), commands.views[row].copy())
            else:
                self._kick_off(row)
        self._count_touches(has_stepped)

        has_played = has_begun | has_stepped
        reward = np.zeros(state.present.shape, np.float32)
        is_over = np.zeros_like(has_played)
        for rules, is_in in in_play:
            is_over |= self._judge(rules, is_in & has_stepped)
            np.copyto(reward, rules.reward(self._shared, is_in & has_stepped, is_in & has_played), where=is_in[:, None])
        has_stopped = state.terminated | state.truncated
        np.copyto(self._awaits_kickoff, has_stopped & ~is_over, where=is_commanded)

        guests = {}
        for name, guest in self.guests.items():
            is_due = has_begun | has_stopped | (goes_on & (guest.next_decision() == self._now))
            guests[name] = guest.look(is_due, has_begun, self._controls)
        return Outcome(has_begun, has_stepped, is_over, controls, reward, self.viewer.columns(has_played), guests)

    def game_state(self, row: int) -> object:
        """This arena as RLGym's `GameState`, made anew."""
        return game_state_of(self.physics[row], self.envs[row].slots, self.state, row)

    def _follow_the_run(self, shared: Array, is_reset: Array, has_played: Array) -> None:
        """An arena that is still in an earlier stage keeps the last values that it was sent in that stage."""
        if len(self.rules) > 1:
            stage_of_the_run = self._stages.stage_in(shared)
            self.stage[is_reset] = stage_of_the_run[is_reset]
            has_played = has_played & (self.stage == stage_of_the_run)
        np.copyto(self._shared, shared, where=has_played[:, None])

    def _act(self, actions: dict[str, Array], in_play: list[tuple[Rules, Array]], goes_on: Array) -> Array:
        """Give the cars that had to act their controls. Returns those of the game's own view."""
        decides = goes_on & (self._now == self.state.ticks)
        self.state.remember(selection(decides))
        controls = self._controls[:, :, None]
        for rules, is_in in in_play:
            is_acting = is_in & decides
            if not is_acting.any():
                continue
            controls = self.viewer.controls(actions[DEFAULT_ROLE], is_acting, rules.config.tick_skip)
            np.copyto(self._controls, controls[:, :, -1], where=(self.drives & is_acting[:, None])[..., None])
            by_arena = packed(controls)
            delay = rules.config.action_delay
            for row in np.flatnonzero(is_acting).tolist():
                self.physics[row].give(by_arena[row], delay, self._episodes[row].own_cars)
        for name, guest in self.guests.items():
            guest.act(actions[name], goes_on, self._controls)
        return controls

    def _advance(self, goes_on: Array) -> Array:
        """Play on to each arena's next decision. Returns where that is the game's own, and so the state is new."""
        state = self.state
        own_decision = state.ticks + self._tick_skips[self.stage]
        until = own_decision
        for guest in self.guests.values():
            until = np.minimum(until, guest.next_decision())
        has_stepped: Array = goes_on & (until == own_decision)

        began = time.perf_counter()
        ticks = (until - self._now).tolist()
        is_read = has_stepped.tolist()
        for row in np.flatnonzero(goes_on).tolist():
            self.physics[row].advance(ticks[row])
            if is_read[row]:
                self._readers[row].read()
        self.seconds["physics"] += time.perf_counter() - began

        np.copyto(self._now, until, where=goes_on)
        np.copyto(state.ticks, until, where=has_stepped)
        np.copyto(state.controls, self._controls, where=has_stepped[:, None, None])
        return has_stepped

    def _reset(self, row: int, seed: int, views: Array) -> None:
        self._episodes[row] = _Episode(seed, np.random.default_rng(seed), views)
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
        episode = self._episodes[row]
        rng = episode.rng
        env = self.envs[row]
        name = starter.draw_name(rules.start_weights(self._shared[row]), rng)
        if is_first:
            episode.sizes = starter.draw_sizes(rng)
        name, sizes = self.trial_start or (name, episode.sizes)
        if rules.uses_rlgym:
            env.lend_generators()
            rules.bridge.prepare(env)
            starter.find_out_who_makes_cars(env)
        opening = starter.open(name, sizes, rng, env)

        arena = self.physics[row]
        arena.reset(self._with_guests_hitboxes(opening.setup, episode.views), rng)
        self._readers[row].begin()
        self._readers[row].read()
        self._seat(row, episode)
        env.seat({agent: slot for agent, (slot, _) in zip(opening.agents, arena.cars, strict=True)})
        if is_first:
            is_a_match = rules.config.match_seconds > 0
            self._scoreboard.begin_match(row, opening.score * is_a_match, opening.clock * is_a_match)
        self._scoreboard.kick_off(row)
        state.physics[row] = arena.physics
        state.ticks[row] = 0
        state.controls[row] = 0
        self._controls[row] = 0
        self._now[row] = 0
        state.memories.clear(row)
        state.remember(slice(row, row + 1))
        self._last_touch[row] = 0
        if rules.bridge.parts:
            env.state = self.game_state(row)
            rules.bridge.reset(env)
            rules.bridge.observe(env)

    def _with_guests_hitboxes(self, setup: Setup, views: Array) -> Setup:
        if not views.any():
            return setup
        own = [None, *(HITBOXES.index(guest.view.hitbox) for guest in self.guests.values())]
        wishes = [own[views[team % len(views)]] for team in setup.teams]
        hitboxes = [usual if wish is None else wish for usual, wish in zip(setup.hitboxes, wishes, strict=True)]
        return setup._replace(hitboxes=hitboxes)

    def _seat(self, row: int, episode: _Episode) -> None:
        """Give each team's cars to its view."""
        by_team = np.resize(episode.views, 2)
        self.drives[row] = (by_team == 0)[self.state.team] & (self.state.present[row] > 0)
        episode.own_cars = [(slot, car) for slot, car in self.physics[row].cars if self.drives[row, slot]]
        for number, guest in enumerate(self.guests.values(), 1):
            guest.begin(row, by_team == number, episode.seed)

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
