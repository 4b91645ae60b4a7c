"""Arenas on numpy. They add what a GPU cannot do: starts drawn from each episode's seed, guests and RLGym's parts."""

import time
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from scrimmage.core.columns import Columns
from scrimmage.core.spaces import RoleSpec
from scrimmage.core.state import Array, State
from scrimmage.core.timesteps import RESET, STEP, EnvCommands
from scrimmage.games.roles import DEFAULT_ROLE
from scrimmage.rocket_league.arrays import rows_of
from scrimmage.rocket_league.game import fingerprints
from scrimmage.rocket_league.game.arenas import Arenas, SetStarts, StartInfo, StepResult
from scrimmage.rocket_league.game.rules import Rules
from scrimmage.rocket_league.game.saving import Generators
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.game.starting import BadStartError, PreparedStart, StartRequest
from scrimmage.rocket_league.physics.mutators import HITBOXES
from scrimmage.rocket_league.physics.packing import pack_physics
from scrimmage.rocket_league.physics.setups import slots_of
from scrimmage.rocket_league.players.guests import Guest
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.env import ArenaEnv
from scrimmage.rocket_league.rlgym.game_states import game_state_of

_OWN_VIEW = 0  # in place of a guest's fingerprint
_NO_EPISODE = "it was told to go on with an episode that it does not have."


class HostArenas(Arenas):
    """Arenas with guests. Each advances to the next decision that is due: a guest's, or that of the game's own view.

    Rewards and endings are always computed at the ticks of the game's own view, even if only guests play.
    """

    def __init__(
        self, stages: RocketLeagueStages, count: int, guests: Mapping[str, View], role: RoleSpec | None
    ) -> None:
        ticks_planned = max((each.action_delay + each.tick_skip for each in guests.values()), default=0)
        super().__init__(stages, count, role, envs=[ArenaEnv(row) for row in range(count)], ticks_planned=ticks_planned)
        self.guests = {name: Guest(each, self.simulator, self.state, self.envs) for name, each in guests.items()}
        self.seconds["rlgym_states"] = 0.0
        self._guests_actions: Mapping[str, Array] = {}  # of the step that is under way
        self._abort_reasons: dict[int, str] = {}  # by arena, for the latest step, if not in `faults`

        # What an arena keeps from its reset, through all kickoffs of a match.
        self._seeds = np.zeros(count, np.int64)
        self._rngs = Generators([np.random.default_rng(0)] * count)
        self._sizes = np.zeros((count, 2), np.int64)
        # A guest is identified by a fingerprint, since its index changes if a resume adds or removes others.
        self._views = [_OWN_VIEW, *(fingerprints.of_saved_view(each, name) for name, each in guests.items())]
        self._view_of_team = np.zeros((count, 2), np.int64)

    @property
    def uses_rlgym(self) -> bool:
        """Whether any stage or guest has a part of RLGym's."""
        of_guests = any(guest.adapter.uses_rlgym for guest in self.guests.values())
        return of_guests or any(rules.uses_rlgym for rules in self.rules)

    def play(self, commands: EnvCommands, choose: Callable[[int], StartRequest] | None = None) -> StepResult:
        """Carry out a command in each arena. `choose` gives an arena's start, in place of the one from its seed."""
        is_reset = commands.kind == RESET
        is_step = commands.kind == STEP
        is_commanded = is_reset | is_step
        self.set_shared_values(commands.shared, self._stages.stage_in(commands.shared), is_reset, is_commanded)
        self.stages_in_play = sorted(set(self.stage[is_commanded].tolist()))
        for row in rows_of(is_reset):
            self._seeds[row] = seed = int(commands.seed[row])
            self._rngs[row] = np.random.default_rng(seed)
            views = commands.views[row]  # by team, with one entry if only blue ever plays
            self._view_of_team[row] = self._views[views[0]], self._views[views[-1]]
        self._guests_actions = commands.actions
        self._abort_reasons = dict.fromkeys(rows_of(is_step & ~self._is_playing), _NO_EPISODE)
        return self.step(commands.actions[DEFAULT_ROLE], is_step, is_reset, partial(self._set_starts, choose))

    def guests_observations(self, commands: EnvCommands, outcome: StepResult) -> dict[str, tuple[Array, Columns]]:
        """After `play`, for each guest: a mask of its cars that observe now, [arenas, cars], and their rows."""
        has_begun = outcome.has_begun
        must_look = has_begun | self.state.terminated | self.state.truncated
        goes_on = (commands.kind == STEP) & self._is_playing
        seen = {}
        for name, guest in self.guests.items():
            is_due = must_look | (goes_on & (guest.next_decision() == self._now))
            seen[name] = guest.observe(is_due, has_begun, self._now, self._controls)
        return seen

    def explain_abort(self, row: int) -> str:
        """Why the latest step aborted this arena's episode."""
        return self._abort_reasons.get(row) or self.faults.explain(row)

    def game_state(self, row: int) -> object:
        """This arena as a new RLGym `GameState`."""
        return game_state_of(self.simulator.get(row), self.state, row, self.envs[row].slots)

    def load_state_dict(self, state: State, rows: Array, may_go_on: Array) -> Array:
        has_its_players = np.isin(state["view_of_team"], self._views).all(axis=1)
        return super().load_state_dict(state, rows, may_go_on & has_its_players)

    def _live_state(self) -> State:
        guests = zip(self.guests.items(), self._views[1:], strict=True)
        return super()._live_state() | {
            "guests": {f"{name} {view:x}": guest.live_state() for (name, guest), view in guests},
            "rngs": self._rngs,
            "sizes": self._sizes,
            "view_of_team": self._view_of_team,
        }

    def _act(self, actions: Array, in_play: list[tuple[Rules, Array]], goes_on: Array) -> Array:
        controls: Array = super()._act(actions, in_play, goes_on)
        for name, guest in self.guests.items():
            guest.act(self._guests_actions[name], goes_on, self._give)
        return controls

    def _next_decision(self, own_decision: Array) -> Array:
        until = own_decision
        for guest in self.guests.values():
            until = np.minimum(until, guest.next_decision())
        return until

    def _kick_off(self, has_begun: Array, is_reset: Array, starts: SetStarts) -> None:
        masks = [has_begun]
        if self.uses_rlgym:  # those parts use the global generators, which serve one arena at a time
            masks = [np.arange(len(has_begun)) == row for row in rows_of(has_begun)]
        for mask in masks:
            super()._kick_off(mask, is_reset, starts)
            for row in rows_of(mask & self._is_playing):
                self._seat_guests(row)
                self._reset_rlgym_parts(row)

    def _set_starts(self, choose: Callable[[int], StartRequest] | None, has_begun: Array, is_reset: Array) -> StartInfo:
        state = self.state
        kickoffs = StartInfo(self._latest_start.copy(), state.physics.copy(), state.scoreboard.copy())
        for row in rows_of(has_begun):
            request = choose(row) if choose else self._draw(row, is_first=is_reset[row])
            try:
                prepared = self._prepare(row, request, is_first=is_reset[row])
            except BadStartError as error:
                self._is_playing[row] = False
                self._abort_reasons[row] = error.explain(request.name)
                continue
            self.simulator.set(row, prepared.setup, request.rng)
            slots = slots_of(prepared.setup.cars["team"].tolist(), len(state.team) // 2)
            self.envs[row].set_agents(dict(zip(prepared.agents, slots, strict=True)))
            kickoffs.name[row] = prepared.name
            kickoffs.physics[row] = pack_physics([prepared.setup.physics])
            kickoffs.scoreboard[row] = prepared.scoreboard
        return kickoffs

    def _draw(self, row: int, *, is_first: bool) -> StartRequest:
        """Draw an arena's start and team sizes. Saved episodes are replayed from their seeds, so keep the order."""
        rules = self.rules[self.stage[row]]
        rng = self._rngs[row]
        name = rules.start_sampler.draw_name(rules.start_weights(self.shared[row]), rng)
        if is_first:
            self._sizes[row] = rules.start_sampler.draw_sizes(rng)
        blue, orange = self._sizes[row].tolist()
        return StartRequest(name, (blue, orange), rng)

    def _prepare(self, row: int, request: StartRequest, *, is_first: bool) -> PreparedStart:
        rules: Rules = self.rules[self.stage[row]]
        env = self.envs[row]
        if rules.uses_rlgym:
            if is_first:
                env.seed(int(self._seeds[row]))
            env.install_generators()
            rules.bridge.prepare(env)
            rules.start_sampler.find_out_who_makes_cars(env)
        hitboxes = {
            team: HITBOXES.index(guest.view.hitbox)
            for guest, view in zip(self.guests.values(), self._views[1:], strict=True)
            for team in rows_of(self._view_of_team[row] == view)
        }
        return rules.start_sampler.prepare(request, env, hitboxes)

    def _seat_guests(self, row: int) -> None:
        """Give each team's cars to its view."""
        by_team = self._view_of_team[row]
        for guest, view in zip(self.guests.values(), self._views[1:], strict=True):
            guest.begin(row, by_team == view, int(self._seeds[row]))
            self.drives[row] &= ~guest.drives[row]

    def _reset_rlgym_parts(self, row: int) -> None:
        bridge = self.rules[self.stage[row]].bridge
        if bridge.parts:
            env = self.envs[row]
            env.state = self.game_state(row)
            bridge.reset(env)
            bridge.observe(env)

    def _step_rlgym_parts(self, rules: Rules, has_stepped: Array) -> None:
        state = self.state
        for row in rows_of(has_stepped) if rules.bridge.parts else ():
            began = time.perf_counter()
            env = self.envs[row]
            env.install_generators()
            env.state = self.game_state(row)
            env.is_terminated = state.terminated.item(row)
            env.is_truncated = state.truncated.item(row)
            self.seconds["rlgym_states"] += time.perf_counter() - began
            rules.bridge.step(env)
            state.terminated[row] = env.is_terminated
            state.truncated[row] = env.is_truncated
