"""A batch of arenas in play: controls, physics, resets, endings, rewards and observations."""

import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scrimmage.core.columns import Columns
from scrimmage.core.errors import UserError
from scrimmage.core.references import find
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import RESET, STEP, EnvCommands
from scrimmage.games.roster import DEFAULT_ROLE
from scrimmage.rocket_league.game import fingerprints
from scrimmage.rocket_league.game.controls import ControlQueue
from scrimmage.rocket_league.game.rules import Rules
from scrimmage.rocket_league.game.saving import Generators, map_arrays, restore, snapshot
from scrimmage.rocket_league.game.scoreboard import Scoreboard
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.game.starting import BadStartError, Opening, Starter
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.factory import TABLE, Parts
from scrimmage.rocket_league.physics.backends import load_backend
from scrimmage.rocket_league.physics.geometry import TICKS_PER_SECOND
from scrimmage.rocket_league.physics.mutators import HITBOXES
from scrimmage.rocket_league.physics.packing import pack_physics
from scrimmage.rocket_league.physics.setups import slots_of
from scrimmage.rocket_league.players.guests import Guest
from scrimmage.rocket_league.players.view import View, Viewer
from scrimmage.rocket_league.rlgym.env import Env
from scrimmage.rocket_league.rlgym.game_states import game_state_of

_OWN_VIEW = 0  # in place of a guest's fingerprint
_TRIAL_DRAWS = 200  # a start that is wrong so often in a row is taken to be always wrong


class Outcome(NamedTuple):
    """What a round of commands has led to. The rest is in the state."""

    has_begun: Array  # [arenas]: it was reset, or is at the next kickoff of its match
    has_stepped: Array  # [arenas]: it has come to the end of an action of the game's own length
    is_over: Array  # [arenas]: its episode has ended
    controls: Array  # [arenas, cars, 1 or ticks, 8], of the game's own view
    reward: Array  # [arenas, cars]
    columns: Columns  # what the game's own view shows, each [arenas, cars, ...]
    guests: dict[str, tuple[Array, Columns]]  # which cars of each have looked, [arenas, cars], and a row for each
    faults: dict[int, str]  # by arena: why it has lost its episode, and has no rows


class Arenas:
    """Each arena plays by the rules of the stage that the run was in at the arena's last reset.

    It advances to the next decision that is due: a guest's, or that of the game's own view. Rewards and endings keep to
    the latter's ticks, whoever plays.
    """

    def __init__(
        self, stages: RocketLeagueStages, count: int, guests: Mapping[str, View], role: RoleSpec | None
    ) -> None:
        view = stages.view(0)
        simulator = stages.rocket_leagues[0].simulator
        self.simulator = load_backend(simulator).simulator(count, view.team_size)
        self.state = ArenaState(count, view.team_size, simulator)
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
        self.guests = {name: Guest(each, self.simulator, self.state, self.envs) for name, each in guests.items()}
        self.drives = np.zeros(self.state.present.shape, np.bool_)  # the cars of the game's own view
        self.stage = np.zeros(count, np.intp)
        self.touches = np.zeros(count, np.int64)  # in each episode so far
        self.seconds = {"physics": 0.0, "rlgym_states": 0.0}
        self.trial_start: tuple[str, tuple[int, int]] | None = None  # a name and team sizes, in place of drawn ones
        self._scoreboard = Scoreboard(self.state)
        ticks_planned = [config.action_delay + config.tick_skip for config in stages.rocket_leagues]
        ticks_planned += [each.action_delay + each.tick_skip for each in guests.values()]
        self._queue = ControlQueue(count, 2 * view.team_size, max(ticks_planned))
        self._tick_skips = np.array([rules.config.tick_skip for rules in self.rules])
        self._now = np.zeros(count, np.int64)  # physics ticks, which run ahead of the state's while a guest decides
        self._controls = np.zeros_like(self.state.controls)  # every car's latest action
        self._last_touch = np.zeros(count, np.int64)  # the end of the latest action with a touch
        self._awaits_kickoff = np.zeros(count, np.bool_)
        self._is_playing = np.zeros(count, np.bool_)  # false from the loss of an episode to the next reset
        self._faults: dict[int, str] = {}  # of this tick

        # What an arena keeps from its reset, through all kickoffs of a match.
        self._seeds = np.zeros(count, np.int64)
        self._rngs = Generators([np.random.default_rng(0)] * count)
        self._sizes = np.zeros((count, 2), np.int64)
        # Guests and starts are noted by fingerprints, which stay right if others come or go at a resume.
        self._views = [_OWN_VIEW, *(fingerprints.of_saved_view(each, name) for name, each in guests.items())]
        self._view_of_team = np.zeros((count, 2), np.int64)
        self._starts = {name: fingerprints.fingerprint(name) for rules in self.rules for name in rules.config.starts}
        self._latest_start = np.zeros(count, np.int64)

    @property
    def uses_rlgym(self) -> bool:
        """Whether any stage or guest has a part of RLGym's."""
        of_guests = any(guest.lookouts.uses_rlgym for guest in self.guests.values())
        return of_guests or any(rules.uses_rlgym for rules in self.rules)

    def play(self, commands: EnvCommands) -> Outcome:
        """Carry out a command in each arena."""
        state = self.state
        is_reset = commands.kind == RESET
        is_step = (commands.kind == STEP) & self._is_playing
        self._faults = {}
        for row in np.flatnonzero((commands.kind == STEP) & ~is_step).tolist():
            self._lose(row, "it was told to go on with an episode that it does not have.")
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
                self._reset(row, int(commands.seed[row]), commands.views[row])
            else:
                self._kick_off(row)
        has_begun &= self._is_playing
        goes_on &= self._is_playing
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
            guests[name] = guest.look(is_due, has_begun, self._now, self._controls)
        columns = self.viewer.columns(has_played)
        return Outcome(has_begun, has_stepped, is_over, controls, reward, columns, guests, self._faults)

    def game_state(self, row: int) -> object:
        """This arena as RLGym's `GameState`, made anew."""
        return game_state_of(self.simulator.get(row), self.envs[row].slots, self.state, row)

    def state_dict(self) -> State:
        shared = dict(zip(self._stages.names, self._shared.T, strict=True))
        parts = self._fingerprints(self.stage)
        state: State = snapshot(self._live_state() | {"shared": shared, "fingerprints": parts})
        return state

    def load_state_dict(self, state: State, rows: Array, may_go_on: Array) -> Array:
        """Take up the saved episodes that today's config can go on with. Returns which those are, [rows]."""
        goes_on: Array = may_go_on & state["is_playing"] & (state["stage"] < len(self.rules))
        goes_on &= np.isin(state["view_of_team"], self._views).all(axis=1)
        for name, today in self._fingerprints(state["stage"] * goes_on).items():
            goes_on &= (today == 0) | (today == state["fingerprints"].get(name, 0))
        self._is_playing[rows] = False
        if not goes_on.any():
            return goes_on

        kept = map_arrays(lambda array: array[goes_on], state)
        restore(self._live_state(), kept, rows[goes_on])
        for index, row in enumerate(rows[goes_on].tolist()):
            stage = int(self.stage[row])
            self.state.physics[row] = pack_physics([self.rules[stage].starter.physics])
            saved = {name: values[index] for name, values in kept["shared"].items()}
            fresh = self._stages.values(int(saved["steps"]), stage)  # for the names that are new
            self._shared[row] = [saved.get(name, value) for name, value in fresh.items()]
        return goes_on

    def _live_state(self) -> State:
        """All that decides the future, unless there are RLGym parts. `saving.py` says what it is for."""
        guests = zip(self.guests.items(), self._views[1:], strict=True)
        return {
            "simulator": self.simulator,
            "queue": self._queue,
            "state": self.state.live_state(),
            "viewer": self.viewer.live_state(),
            "scoreboard": self._scoreboard.live_state(),
            "rules": {str(stage): rules.live_state() for stage, rules in enumerate(self.rules)},
            "guests": {f"{name} {view:x}": guest.live_state() for (name, guest), view in guests},
            "stage": self.stage,
            "drives": self.drives,
            "touches": self.touches,
            "now": self._now,
            "controls": self._controls,
            "last_touch": self._last_touch,
            "awaits_kickoff": self._awaits_kickoff,
            "is_playing": self._is_playing,
            "rngs": self._rngs,
            "sizes": self._sizes,
            "view_of_team": self._view_of_team,
            "latest_start": self._latest_start,
        }

    def _fingerprints(self, stages: Array) -> dict[str, Array]:
        """By name: the fingerprint in each of these stages, or 0 in one that has no such part."""
        names = dict.fromkeys(name for rules in self.rules for name in rules.fingerprints)
        return {
            name: np.array([each.fingerprints.get(name, 0) for each in self.rules], np.int64)[stages] for name in names
        }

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
        self.state.remember(decides)
        controls = self._controls[:, :, None]
        for rules, is_in in in_play:
            is_acting = is_in & decides
            if not is_acting.any():
                continue
            controls = self.viewer.controls(actions[DEFAULT_ROLE], is_acting, rules.config.tick_skip)
            cars = self.drives & is_acting[:, None]
            given = controls[cars]
            self._controls[cars] = given[:, -1]
            self._queue.give(cars, given, rules.config.action_delay)
        for name, guest in self.guests.items():
            guest.act(actions[name], goes_on, self._queue, self._controls)
        return controls

    def _advance(self, goes_on: Array) -> Array:
        """Play on to each arena's next decision. Returns where that is the game's own, and so the state is new."""
        state = self.state
        own_decision = state.ticks + self._tick_skips[self.stage]
        until = own_decision
        for guest in self.guests.values():
            until = np.minimum(until, guest.next_decision())

        self._lose_unless_finite(goes_on, "a car's controls", self._queue.planned)
        ticks = (until - self._now) * (goes_on & self._is_playing)
        if ticks.any():
            began = time.perf_counter()
            self.simulator.advance(self._queue.take(ticks), ticks)
            self.seconds["physics"] += time.perf_counter() - began
            self._lose_unless_finite(ticks > 0, "the ball's state", self.simulator.world)
            self._lose_unless_finite(ticks > 0, "a car's state", self.simulator.cars)

        has_stepped: Array = goes_on & self._is_playing & (until == own_decision)
        state.read(self.simulator, has_stepped)
        np.copyto(self._now, until, where=goes_on)
        np.copyto(state.ticks, until, where=has_stepped)
        np.copyto(state.controls, self._controls, where=has_stepped[:, None, None])
        return has_stepped

    def _lose_unless_finite(self, is_concerned: Array, what: str, values: Array) -> None:
        """`values` is [arenas, ...]."""
        is_finite = np.isfinite(values)
        if is_finite.all():
            return
        for row in np.flatnonzero(is_concerned & ~is_finite.reshape(len(values), -1).all(axis=1)).tolist():
            starts = [name for name, each in self._starts.items() if each == self._latest_start[row]]
            since = f"the start {starts[0]!r}" if starts else "a start that has been removed"
            seconds = self._now[row] / TICKS_PER_SECOND
            self._lose(row, f"{what} stopped being finite, {seconds:.1f} s after {since}.")

    def _lose(self, row: int, fault: str) -> None:
        """The arena stands still until its next reset, and the state goes on showing its last sound moment."""
        self._is_playing[row] = False
        self._queue.clear(row)
        self._faults.setdefault(row, fault)

    def _reset(self, row: int, seed: int, views: Array) -> None:
        """`views` is by team, with one entry if only blue ever plays: 0 for the game's own, or a guest's number."""
        self._seeds[row] = seed
        self._rngs[row] = np.random.default_rng(seed)
        self._view_of_team[row] = self._views[views[0]], self._views[views[-1]]
        self._is_playing[row] = True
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
        name, sizes = self.trial_start or (name, tuple(self._sizes[row].tolist()))
        if rules.uses_rlgym:
            env.lend_generators()
            rules.bridge.prepare(env)
            starter.find_out_who_makes_cars(env)
        opening = self._open(row, name, sizes)
        if opening is None:
            return

        self.simulator.set(row, opening.setup, rng)
        is_it = np.arange(len(self.envs)) == row
        state.begin(is_it)
        state.read(self.simulator, is_it)
        self._latest_start[row] = self._starts[name]
        self._seat(row)
        env.seat(dict(zip(opening.agents, slots_of(opening.setup, len(state.team) // 2), strict=True)))
        if is_first:
            is_a_match = rules.config.match_seconds > 0
            self._scoreboard.begin_match(row, opening.score * is_a_match, opening.clock * is_a_match)
        self._scoreboard.kick_off(row)
        state.physics[row] = pack_physics([opening.setup.physics])
        state.ticks[row] = 0
        state.controls[row] = 0
        self._controls[row] = 0
        self._queue.clear(row)
        self._now[row] = 0
        state.memories.clear(is_it)
        state.remember(is_it)
        self._last_touch[row] = 0
        if rules.bridge.parts:
            env.state = self.game_state(row)
            rules.bridge.reset(env)
            rules.bridge.observe(env)

    def _open(self, row: int, name: str, sizes: tuple[int, int]) -> Opening | None:
        """A wrong draw loses the episode. The start-up trial draws again, and refuses a start that is never right."""
        starter: Starter = self.rules[self.stage[row]].starter
        hitboxes = {
            team: HITBOXES.index(guest.view.hitbox)
            for guest, view in zip(self.guests.values(), self._views[1:], strict=True)
            for team in np.flatnonzero(self._view_of_team[row] == view).tolist()
        }
        for _ in range(_TRIAL_DRAWS if self.trial_start else 1):
            try:
                return starter.open(name, sizes, self._rngs[row], self.envs[row], hitboxes)
            except BadStartError as error:
                problem = str(error)
        fix = f"Correct {TABLE}.starts.{name}."
        if self.trial_start:
            raise UserError(
                f"The start {name!r} could not be played in any of {_TRIAL_DRAWS} draws for {sizes[0]}v{sizes[1]}. "
                f"In the last, {problem}. {fix}"
            )
        self._lose(row, f"the start {name!r} could not be played: {problem}. {fix}")
        return None

    def _seat(self, row: int) -> None:
        """Give each team's cars to its view."""
        by_team = self._view_of_team[row]
        self.drives[row] = (by_team == _OWN_VIEW)[self.state.team] & (self.state.present[row] > 0)
        for guest, view in zip(self.guests.values(), self._views[1:], strict=True):
            guest.begin(row, by_team == view, int(self._seeds[row]))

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
