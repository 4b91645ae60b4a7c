"""Rocket League as a batch of games: from commands to arenas, and from arenas to rows."""

from dataclasses import replace
from functools import partial
from itertools import compress, product

import numpy as np

from scrimmage.core.columns import Columns, check_name
from scrimmage.core.errors import UserError
from scrimmage.core.mirrors import Mirror, Reflection
from scrimmage.core.spaces import GameSpec, RoleSpec
from scrimmage.core.state import Array, State, take_rows
from scrimmage.core.timesteps import RESET, STEP, Ending, EnvCommands, Tick, Timesteps
from scrimmage.games.adapters.base import metrics_in
from scrimmage.games.factory import GameRecipe
from scrimmage.games.generators import global_generators_restored
from scrimmage.games.roles import DEFAULT_ROLE
from scrimmage.rocket_league.arrays import rows_of
from scrimmage.rocket_league.game import fingerprints
from scrimmage.rocket_league.game.host_arenas import HostArenas
from scrimmage.rocket_league.game.saving import restore, snapshot
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.game.starting import StartRequest
from scrimmage.rocket_league.game.statistics import SIDES, CostMeter, Stat
from scrimmage.rocket_league.parts import mirror
from scrimmage.rocket_league.parts.starts import replay_states
from scrimmage.rocket_league.physics.geometry import COLOURS
from scrimmage.rocket_league.players.guests import ExtraViews, TeacherObserver, teacher_layout
from scrimmage.rocket_league.rlgym.parts import Parser

COST_PREFIX = "microseconds/"

_TRIAL_ARENAS = 5  # no other axis has this length, so a wrong shape cannot pass by broadcasting


class RocketLeague:
    """The built-in game, as a `GameBatch`. Each game is an arena, and each seat is a car slot, blue's first.

    With `declares_mirror`, the spec describes the left-right mirror, which a symmetric policy needs.
    """

    def __init__(
        self, stages: RocketLeagueStages, extra_views: ExtraViews | None = None, *, declares_mirror: bool = False
    ) -> None:
        self._stages = stages
        self._extra_views = extra_views or ExtraViews()
        self._team_size = stages.view(0).team_size
        replay_states.forget_files()
        with global_generators_restored():
            self._own_role, guests, saves_state = self._trial_run(declares_mirror)
        role = self._own_role
        if self._extra_views.teacher is not None:
            role = replace(role, extra_columns={**role.extra_columns, **teacher_layout(self._extra_views.teacher)})
        is_lone = [orange == 0 for config in stages.rocket_leagues for _, orange in config.team_sizes]
        teams = 1 if all(is_lone) else 2
        self.spec = GameSpec(
            {DEFAULT_ROLE: role}, 2 * self._team_size, teams, True, any(is_lone), guests, saves_state=saves_state
        )

    def start(self, count: int) -> None:
        """Make `count` arenas, and the arrays that hold their state."""
        self.arenas = HostArenas(self._stages, count, self._extra_views.guests, self._own_role)
        self.state = self.arenas.state
        self._teacher_observer = self._observer_in(self.arenas)
        self._teacher = fingerprints.of_saved_view(self._extra_views.teacher) if self._extra_views.teacher else 0
        self._costs = CostMeter(self.arenas.seconds_so_far)
        self._pending_rewards = np.zeros(self.state.present.shape, np.float32)  # a guest's reward since its last row
        slots = 2 * self._team_size
        game, seat = np.divmod(np.arange(count * slots, dtype=np.int32), np.int32(slots))
        team = seat // np.int32(self._team_size)
        self._seats = game, seat, team  # of each row, when every slot has one

    def play(self, commands: EnvCommands) -> Tick:
        """Carry out one command in each arena. The tick has a row for each car that must act, or has ended."""
        self.outcome = self.arenas.play(commands)
        has_row = self.arenas.drives & (self.outcome.has_begun | self.outcome.has_stepped)[:, None]
        columns = self.outcome.columns
        if self._teacher_observer:
            columns = columns | self._teacher_observer.columns(has_row, self.outcome.has_begun, commands)
        rows = self._rows(self.outcome.reward, columns)
        if not has_row.all():
            rows = rows.take(has_row.ravel())
        roles = {DEFAULT_ROLE: rows} | self._guests_rows(commands)
        self._costs.count(sum(each.rows for each in roles.values()), self.arenas.stages_in_play)
        endings = self._endings(rows_of(self.outcome.is_over))
        for row in rows_of(self.outcome.is_aborted):
            endings.append(Ending(row, fault=self.arenas.explain_abort(row)))
        return Tick(np.flatnonzero(commands.kind), roles, endings)

    def state_dict(self) -> State | None:
        """A copy of the complete state, with a row for each game. None unless `spec.saves_state`."""
        if not self.spec.saves_state:
            return None
        teacher = np.full(len(self._pending_rewards), self._teacher, np.int64)
        return {"arenas": self.arenas.state_dict(), "teacher": teacher, **snapshot(self._live_state())}

    def load_state_dict(self, state: State, games: Array) -> Array:
        """Load a `state_dict` that has a row for each of these games. Returns whose episodes can continue."""
        if not self.spec.saves_state:
            return np.zeros(len(games), np.bool_)
        has_no_new_teacher = (state["teacher"] == self._teacher) | (self._teacher_observer is None)
        goes_on = self.arenas.load_state_dict(state["arenas"], games, has_no_new_teacher)
        if goes_on.any():
            restore(self._live_state(), take_rows(state, goes_on), games[goes_on])
        return goes_on

    def costs(self) -> dict[str, float]:
        """The microseconds that each part has taken for a step of one car, in the present stage."""
        return self._costs.microseconds()

    def name_seat(self, game: int, seat: int) -> str:
        """The name that RLGym would give this car, such as 'blue-0', for messages."""
        team, number = divmod(seat, self._team_size)
        return f"'{COLOURS[team]}-{number}'"

    def close(self) -> None:
        """Free the arenas, and the files that their starts read."""
        for name in ("arenas", "_costs"):
            vars(self).pop(name, None)
        replay_states.forget_files()

    def _observer_in(self, arenas: HostArenas) -> TeacherObserver | None:
        if self._extra_views.teacher is None:
            return None
        game_mirrors = arenas.rules[0].config.mirror
        return TeacherObserver(self._extra_views, arenas.state, arenas.game_state, game_mirrors=game_mirrors)

    def _live_state(self) -> State:
        teacher = self._teacher_observer
        return {"owed": self._pending_rewards} | ({"teachers_lookouts": teacher.adapter} if teacher else {})

    def _rows(self, reward: Array, columns: Columns) -> Timesteps:
        """A row for every slot of every arena, from arrays of [arenas, cars, ...]."""
        arenas, slots = reward.shape
        columns = {name: array.reshape(arenas * slots, *array.shape[2:]) for name, array in columns.items()}
        terminated = self.state.terminated.repeat(slots)
        truncated = self.state.truncated.repeat(slots)
        acting = ~(terminated | truncated)
        return Timesteps(*self._seats, reward.ravel(), terminated, truncated, acting, columns)

    def _guests_rows(self, commands: EnvCommands) -> dict[str, Timesteps]:
        if not self.arenas.guests:
            return {}
        self._pending_rewards += self.outcome.reward
        self._pending_rewards[self.outcome.has_begun] = 0
        rows = {}
        for name, (has_observed, columns) in self.arenas.guests_observations(commands, self.outcome).items():
            if columns:
                rows[name] = self._rows(self._pending_rewards, {}).take(has_observed.ravel())._replace(columns=columns)
                self._pending_rewards[has_observed] = 0
        return rows

    def _endings(self, rows: list[int]) -> list[Ending]:
        if not rows:
            return []
        arenas = self.arenas
        winners = arenas.winners().tolist()
        stats_by_stage = {stage: arenas.stats(stage) for stage in arenas.stages_in_play}
        endings = []
        for row in rows:
            stage = arenas.stage[row]
            rules = arenas.rules[stage]
            stats, *by_team = _numbers_by_side(stats_by_stage[stage], row)
            by_seat = [own for own in by_team for _ in range(self._team_size)]
            if rules.uses_rlgym:
                env = arenas.envs[row]
                for agent, slot in env.slots.items():
                    by_seat[slot] = by_seat[slot] | metrics_in(env.shared_info, agent)
                stats |= metrics_in(env.shared_info)
            if rules.config.time_parts or rules.uses_rlgym:
                stats |= {COST_PREFIX + name: cost for name, cost in self.costs().items()}
            endings.append(Ending(row, winners[row], stats, seat_stats=by_seat))
        return endings

    def _trial_run(self, declares_mirror: bool) -> tuple[RoleSpec, dict[str, RoleSpec], bool]:
        """Play an action from every start of every stage, so that a wrong config fails before training.

        Returns the game's own role, each guest's, and whether all of the game's state is in arrays.
        """
        for name in self._stages.view(0).columns:
            check_name(name)
        arenas = HostArenas(self._stages, _TRIAL_ARENAS, self._extra_views.guests, None)
        loaded_views = {DEFAULT_ROLE: arenas.loaded_view} | {
            name: guest.adapter.loaded_view for name, guest in arenas.guests.items()
        }
        actions = {}
        for name, loaded_view in loaded_views.items():
            space = loaded_view.actions.space
            actions[name] = np.zeros((_TRIAL_ARENAS, 2 * self._team_size, space.width), space.dtype)
        seeds = np.arange(_TRIAL_ARENAS)
        for stage, config in enumerate(self._stages.rocket_leagues):
            shared = np.array([list(self._stages.values(0, stage).values())] * _TRIAL_ARENAS)
            for name, sizes, view in product(
                config.starts, sorted(set(config.team_sizes))[::-1], range(len(loaded_views))
            ):
                for kind in (RESET, STEP):
                    views = np.full((_TRIAL_ARENAS, 2), view)
                    commands = EnvCommands(np.full(_TRIAL_ARENAS, kind), seeds, actions, shared, views)
                    arenas.guests_observations(commands, arenas.play(commands, partial(_trial_start, name, sizes)))
        role = arenas.loaded_view.role
        guests = {name: guest.adapter.loaded_view.role for name, guest in arenas.guests.items()}
        teacher = self._observer_in(arenas)
        uses_rlgym = arenas.uses_rlgym or (teacher and teacher.adapter.uses_rlgym)
        saves_state = not uses_rlgym and arenas.state.simulator == "warp"
        return replace(role, mirror=_mirror_of(arenas)) if declares_mirror else role, guests, saves_state


def make_batch(recipe: GameRecipe) -> RocketLeague:
    stages = RocketLeagueStages(recipe.stages.games)
    declares_mirror = recipe.needs_mirror and recipe.game.mirror is None
    return RocketLeague(stages, ExtraViews.of(recipe), declares_mirror=declares_mirror)


def _numbers_by_side(stats: dict[str, Stat], row: int) -> list[dict[str, float]]:
    """One arena's numbers: those of both teams together, blue's and orange's."""
    sides: list[dict[str, float]] = [{} for _ in range(SIDES)]
    for name, (values, is_known) in stats.items():
        known = [True] * SIDES if is_known is None else is_known[row].tolist()
        for side, value in compress(zip(sides, values[row].tolist(), strict=True), known):
            side[name] = float(value)
    return sides


def _trial_start(name: str, sizes: tuple[int, int], row: int) -> StartRequest:
    """A start for the trial run. Invalid draws are skipped silently, so only one that is always invalid is refused."""
    return StartRequest(name, sizes, np.random.default_rng(row), on_skip=lambda why: None)


def _mirror_of(arenas: HostArenas) -> Mirror:
    actions = arenas.loaded_view.actions
    if isinstance(actions, Parser):
        raise UserError("policy.symmetric cannot know what the mirror does to an RLGym parser. Declare [game.mirror].")
    observation = _declared(arenas.loaded_view.reflection("obs"))
    return Mirror(observation=observation, action=_declared(mirror.reflection_of_actions(actions)))


def _declared(reflection: mirror.Reflection) -> Reflection:
    order = reflection.order.tolist()
    swap = [(entry, image) for entry, image in enumerate(order) if entry < image and order[image] == entry]
    return Reflection(negate=np.flatnonzero(reflection.signs < 0).tolist(), swap=swap)
