"""A batch of arenas in play: controls, physics, resets, endings, rewards and observations."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from scrimmage.core.columns import Columns
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import Array, State, take_rows
from scrimmage.rocket_league.arrays import (
    AnyArray,
    Device,
    fill,
    may_be_any,
    may_be_false,
    to_device,
    write_where,
    zeros,
)
from scrimmage.rocket_league.game.controls import ControlQueue
from scrimmage.rocket_league.game.faults import Cause, Faults
from scrimmage.rocket_league.game.rules import Rules
from scrimmage.rocket_league.game.saving import restore, snapshot
from scrimmage.rocket_league.game.scoreboard import Scoreboard
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.game.statistics import SIDES, Stat, by_colour, sum_by_side
from scrimmage.rocket_league.parts.factory import Parts
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.packing import pack_physics
from scrimmage.rocket_league.physics.rocketsim_simulator import RocketSimSimulator
from scrimmage.rocket_league.physics.simulator import Simulator, SimulatorName
from scrimmage.rocket_league.players.view import LoadedView
from scrimmage.rocket_league.rlgym.env import ArenaEnv
from scrimmage.usercode.references import find


class StartInfo(NamedTuple):
    """The starts that have just been set in the simulator. Each field is [arenas, ...]."""

    name: AnyArray  # the fingerprint of the start's name
    physics: AnyArray  # packed
    scoreboard: AnyArray  # used only at the first kickoff of a match


# Called as (has_begun, is_reset). It sets a start in the simulator wherever `has_begun` is true.
# `is_reset` is true where that start begins an episode, and false at a later kickoff of a match.
SetStarts = Callable[[AnyArray, AnyArray], StartInfo]


class StepResult(NamedTuple):
    """The result of `Arenas.step`. Everything else is in the state."""

    has_begun: AnyArray  # [arenas]: the arena was reset, or is at the next kickoff of its match
    has_stepped: AnyArray  # [arenas]: the arena has finished an action of the game's own view
    is_over: AnyArray  # [arenas]: its episode has ended
    is_aborted: AnyArray  # [arenas]: its episode is aborted, and `faults` says why
    controls: AnyArray  # [arenas, cars, 1 or ticks, 8], of the game's own view
    reward: AnyArray  # [arenas, cars]
    columns: Columns  # what the game's own view shows, each [arenas, cars, ...]


class Arenas:
    """The game itself, on numpy's arrays or on a device's tensors. Each step works on all arenas, under masks.

    An arena plays by the rules of the stage that the run was in at the arena's last reset.
    `envs` and `ticks_planned` are for `HostArenas`, which adds RLGym's parts and guests.
    """

    def __init__(
        self,
        stages: RocketLeagueStages,
        count: int,
        role: RoleSpec | None,
        device: Device = None,
        *,
        envs: Sequence[ArenaEnv] = (),
        ticks_planned: int = 0,
    ) -> None:
        view = stages.view(0)
        configs = stages.rocket_leagues
        self.simulator = _make_simulator(configs[0].simulator, count, view.team_size, device)
        # On the host, an RLGym mutator may change the physics too.
        is_standard = device is not None and all(config.physics == Physics() for config in configs)
        self.state = state = ArenaState(count, view.team_size, configs[0].simulator, device, is_standard=is_standard)
        state.zero_padding = view.zero_padding
        self._stages = stages
        self.shared = to_device(np.tile(list(stages.values(0).values()), (count, 1)).astype(np.float64), device)
        for name in ("steps", *(name for game in stages.games for name in game.shared)):
            state.shared[name] = self.shared[:, stages.names.index(name)]
            if device is None:
                state.shared[name].flags.writeable = False

        self.envs = list(envs)
        self.parts = Parts(state, find, copy_shared=stages.games[0].copy_shared_parts)
        self.loaded_view = LoadedView(view, self.parts, self.envs, role)
        self.rules = [Rules(config, self.parts, self.loaded_view, stages.names) for config in configs]
        self.stage = zeros(count, "int64", device)
        self.stages_in_play = [0]  # the caller updates this, since computing it would wait for the GPU
        self.drives = zeros(state.present.shape, "bool", device)  # the cars of the game's own view
        self.faults = Faults(count, [name for config in configs for name in config.starts], device)
        self.seconds = {"physics": 0.0}
        self._scoreboard = Scoreboard(state)
        ticks_planned = max(ticks_planned, *(config.action_delay + config.tick_skip for config in configs))
        self._queue = ControlQueue(count, 2 * view.team_size, ticks_planned, device)
        self._tick_skips = state.constant([config.tick_skip for config in configs])
        self._now = zeros(count, "int64", device)  # physics ticks, which run ahead of the state's while a guest decides
        self._controls = zeros(state.controls.shape, "float32", device)  # every car's latest action
        self._touches = zeros((count, SIDES), "int64", device)  # in each episode so far
        self._last_touch = zeros(count, "int64", device)  # the end of the latest action with a touch
        self._head_start = zeros(count, "int64", device)  # ticks that count toward `max_seconds`, from `shorten`
        self._latest_start = zeros(count, "int64", device)  # by its fingerprint, as starts may come and go at a resume
        self.awaits_kickoff = zeros(count, "bool", device)  # play has stopped, and its match goes on
        self._is_playing = zeros(count, "bool", device)  # false from an abort to the next reset

        # By name: the fingerprint in each stage, or 0 in one that has no such part.
        names = dict.fromkeys(name for rules in self.rules for name in rules.fingerprints)
        self._fingerprints = {
            name: np.array([rules.fingerprints.get(name, 0) for rules in self.rules], np.int64) for name in names
        }
        self._fingerprint_table = state.constant(list(self._fingerprints.values()))

    def set_shared_values(self, shared: AnyArray, stage: AnyArray | int, is_reset: AnyArray, plays: AnyArray) -> None:
        """Before a step, set the run's shared values and its stage. Each is one for all arenas, or one for each.

        An arena that is still in an earlier stage keeps the last values that it was given in that stage.
        """
        if len(self.rules) > 1:
            write_where(self.stage, is_reset, stage)
            plays = plays & (self.stage == stage)
        write_where(self.shared, plays, shared)

    def step(self, actions: AnyArray, is_step: AnyArray, is_reset: AnyArray, starts: SetStarts) -> StepResult:
        """Play these actions, [arenas, cars, width], in some arenas, and reset others. Both masks are [arenas].

        Where a match has stopped for a kickoff, a step is that kickoff.
        """
        state = self.state
        is_commanded = is_step | is_reset
        is_step = is_step & self._is_playing
        goes_on = is_step & ~self.awaits_kickoff
        has_begun = is_reset | (is_step & self.awaits_kickoff)
        in_play = [(self.rules[stage], self.stage == stage) for stage in self.stages_in_play]

        fill(state.terminated, False)
        fill(state.truncated, False)
        controls = self._act(actions, in_play, goes_on)
        has_stepped = self._advance(goes_on)
        if may_be_any(has_begun):
            self._reset_totals(in_play, is_reset)
            self._kick_off(has_begun, is_reset, starts)
            has_begun &= self._is_playing
        self._count_touches(has_stepped)

        has_played = has_begun | has_stepped
        reward = zeros(state.present.shape, "float32", state.device)
        is_over = zeros(len(reward), "bool", state.device)
        for rules, is_in in in_play:
            is_checked = is_in & has_stepped
            is_over |= self._check_endings(rules, is_checked)
            write_where(reward, is_in, rules.reward(self.shared, is_checked, is_in & has_played))
        write_where(self.awaits_kickoff, is_commanded, (state.terminated | state.truncated) & ~is_over)

        is_aborted = is_commanded & ~self._is_playing
        self.faults.note_moment(is_aborted, self._now, self._latest_start)
        return StepResult(
            has_begun, has_stepped, is_over, is_aborted, controls, reward, self.loaded_view.columns(has_played)
        )

    def shorten(self, shares: AnyArray, stage: int) -> None:
        """Right after a reset into this stage, count these shares, [arenas], of its time limits as used."""
        xp = self.state.xp
        rules = self.rules[stage]
        self._head_start += xp.astype(shares * rules.max_ticks, xp.int64)
        self._last_touch -= xp.astype(shares * rules.max_idle_ticks, xp.int64)
        self.state.clock *= 1 - shares

    def abort(self, mask: AnyArray, cause: Cause) -> None:
        """Stop these arenas until their next reset. The state keeps their last valid values."""
        self.faults.note_cause(mask & self._is_playing, cause)
        self._is_playing &= ~mask

    def winners(self) -> AnyArray:
        """[arenas], where an episode is over: the team that has won, or -1 for a draw."""
        state = self.state
        xp = state.xp
        lead = state.score[:, 0] - state.score[:, 1]
        for stage in self.stages_in_play:
            if not self.rules[stage].config.match_seconds:
                write_where(lead, self.stage == stage, state.goal)
        return xp.astype(lead < 0, xp.int64) - xp.astype(lead == 0, xp.int64)

    def stats(self, stage: int) -> dict[str, Stat]:
        """What is logged for an episode of this stage, for the arenas where one is over."""
        state = self.state
        rules = self.rules[stage]
        xp = state.xp
        is_a_match = rules.config.match_seconds > 0
        goals = sum_by_side(state.score if is_a_match else xp.stack([state.goal > 0, state.goal < 0], axis=1))
        stats = {"touch_rate": Stat(self._touches > 0), "touches": Stat(self._touches), "goal_rate": Stat(goals > 0)}
        if is_a_match:
            stats |= by_colour("goals", Stat(goals), state)
            stats["overtime_rate"] = Stat(xp.broadcast_to(state.is_overtime[:, None], goals.shape))
        return stats | rules.stats()

    def seconds_so_far(self) -> dict[str, float]:
        """The time that the physics and each part have taken, by name."""
        return self.seconds | self.parts.costs()

    def state_dict(self) -> State:
        """A copy, with a row for each arena."""
        shared = dict(zip(self._stages.names, self.shared.T, strict=True))
        parts = dict(zip(self._fingerprints, self._fingerprint_table[:, self.stage], strict=True))
        state: State = snapshot(self._live_state() | {"shared": shared, "fingerprints": parts})
        return state

    def load_state_dict(self, state: State, rows: Array, may_go_on: Array) -> Array:
        """Load the saved episodes that can continue under the current config. Returns a mask of those, [rows].

        All three arguments hold numpy arrays.
        """
        goes_on: Array = may_go_on & state["is_playing"] & (state["stage"] < len(self.rules))
        for name, by_stage in self._fingerprints.items():
            current = by_stage[state["stage"] * goes_on]
            goes_on &= (current == 0) | (current == state["fingerprints"].get(name, 0))
        restore(self._is_playing, None, rows)
        if not goes_on.any():
            return goes_on

        kept = take_rows(state, goes_on)
        rows = rows[goes_on]
        restore(self._live_state(), kept, rows)
        restore(self.state.physics, pack_physics([rules.config.physics for rules in self.rules])[kept["stage"]], rows)
        restore(self.shared, self._shared_values_for(kept["shared"], kept["stage"]), rows)
        return goes_on

    def _live_state(self) -> State:
        """The complete state, unless there are RLGym parts. See `saving.py`."""
        return {
            "simulator": self.simulator,
            "queue": self._queue,
            "state": self.state.live_state(),
            "viewer": self.loaded_view.live_state(),
            "scoreboard": self._scoreboard.live_state(),
            "rules": {str(stage): rules.live_state() for stage, rules in enumerate(self.rules)},
            "stage": self.stage,
            "drives": self.drives,
            "touches": self._touches[:, 0],
            "team_touches": self._touches[:, 1:],
            "now": self._now,
            "controls": self._controls,
            "last_touch": self._last_touch,
            "head_start": self._head_start,
            "awaits_kickoff": self.awaits_kickoff,
            "is_playing": self._is_playing,
            "latest_start": self._latest_start,
        }

    def _shared_values_for(self, saved: dict[str, Array], stages: Array) -> Array:
        """[rows, names]: the saved values, and for a name that is new, the value that it would have had."""
        moments, moment_of_row = np.unique(np.stack([saved["steps"], stages], axis=1), axis=0, return_inverse=True)
        values = [list(self._stages.values(int(steps), int(stage)).values()) for steps, stage in moments]
        fresh = np.array(values, np.float64)[moment_of_row.ravel()]
        return np.stack([saved.get(name, fresh[:, column]) for column, name in enumerate(self._stages.names)], axis=1)

    def _act(self, actions: AnyArray, in_play: list[tuple[Rules, AnyArray]], goes_on: AnyArray) -> AnyArray:
        """Give the cars that had to act their controls, and return those."""
        decides = goes_on & (self._now == self.state.ticks)
        self.state.remember(decides)
        controls = self._controls[:, :, None]
        for rules, is_in in in_play:
            is_acting = is_in & decides
            if may_be_any(is_acting):
                controls = self.loaded_view.controls(actions, is_acting, rules.config.tick_skip)
                self._give(self.drives & is_acting[:, None], controls, rules.config.action_delay)
        return controls

    def _give(self, cars: AnyArray, controls: AnyArray, delay: int) -> None:
        write_where(self._controls, cars, controls[:, :, -1])
        self._queue.give(cars, controls, delay)

    def _next_decision(self, own_decision: AnyArray) -> AnyArray:
        """[arenas]: the next physics tick at which any player has to act."""
        return own_decision

    def _advance(self, goes_on: AnyArray) -> AnyArray:
        """Play to each arena's next decision. Returns where it is the own view's: only there the state is updated."""
        state = self.state
        own_decision = state.ticks + self._tick_skips[self.stage]
        until = self._next_decision(own_decision)

        self._abort_unless_finite(goes_on, Cause.CONTROLS, self._queue.planned)
        moves = goes_on & self._is_playing
        if may_be_any(moves):
            began = time.perf_counter()
            ticks = (until - self._now) * moves
            self.simulator.advance(self._queue.planned, ticks)
            self._queue.drop(ticks)
            self.seconds["physics"] += time.perf_counter() - began
            self._abort_unless_finite(moves, Cause.BALL, self.simulator.world)
            self._abort_unless_finite(moves, Cause.CAR, self.simulator.cars)

        has_moved = moves & self._is_playing
        has_stepped = has_moved & (until == own_decision)
        state.read(self.simulator, has_stepped)
        write_where(self._now, has_moved, until)
        write_where(state.ticks, has_stepped, until)
        write_where(state.controls, has_stepped, self._controls)
        return has_stepped

    def _abort_unless_finite(self, is_active: AnyArray, cause: Cause, values: AnyArray) -> None:
        """`values` is [arenas, ...]."""
        is_finite = self.state.xp.isfinite(values)
        if may_be_false(is_finite):
            self.abort(is_active & ~is_finite.reshape(len(values), -1).all(axis=1), cause)

    def _reset_totals(self, in_play: list[tuple[Rules, AnyArray]], is_reset: AnyArray) -> None:
        self._is_playing |= is_reset
        write_where(self._touches, is_reset, 0)
        for rules, is_in in in_play:
            rules.clear(is_in & is_reset)

    def _kick_off(self, has_begun: AnyArray, is_reset: AnyArray, starts: SetStarts) -> None:
        state = self.state
        kickoffs = starts(has_begun, is_reset)
        is_set = has_begun & self._is_playing  # on the host, an invalid start aborts its episode
        state.begin(is_set)
        state.read(self.simulator, is_set)
        write_where(self._latest_start, is_set, kickoffs.name)
        write_where(state.physics, is_set, kickoffs.physics)
        write_where(self.drives, is_set, state.present > 0)
        self._scoreboard.begin_match(is_set & is_reset, kickoffs.scoreboard)
        self._scoreboard.kick_off(is_set)
        times = (state.ticks, self._now, self._last_touch, self._head_start)
        for array in (*times, state.controls, self._controls, self._queue.planned):
            write_where(array, is_set, 0)
        state.memories.clear(is_set)
        state.remember(is_set)

    def _count_touches(self, has_stepped: AnyArray) -> None:
        has_touched = (self.state.touches != 0) & has_stepped[:, None]
        if may_be_any(has_touched):
            touches = sum_by_side(has_touched)
            self._touches += touches
            write_where(self._last_touch, touches[:, 0] > 0, self.state.ticks)

    def _check_endings(self, rules: Rules, has_stepped: AnyArray) -> AnyArray:
        """Set the state's `terminated` and `truncated`, and return where the episode is over, [arenas]."""
        state = self.state
        clock = None
        if rules.config.match_seconds:
            clock = self._scoreboard.advance(has_stepped, rules.config.max_overtime_seconds)
            state.terminated |= clock.stops_play
        rules.check_endings(
            has_stepped, ticks=state.ticks + self._head_start, idle_ticks=state.ticks - self._last_touch
        )
        self._step_rlgym_parts(rules, has_stepped)
        return clock.ends_match if clock else (state.terminated | state.truncated) & has_stepped

    def _step_rlgym_parts(self, rules: Rules, has_stepped: AnyArray) -> None:
        """Only `HostArenas` has RLGym parts."""


def _make_simulator(name: SimulatorName, count: int, team_size: int, device: Device) -> Simulator:
    if name == "rocketsim":
        return RocketSimSimulator(count, team_size)
    from scrimmage.rocket_league.physics.warp_simulator import WarpSimulator  # only now, as matches need no Warp

    return WarpSimulator(count, team_size, device)
