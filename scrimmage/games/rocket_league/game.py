"""Rocket League as a batch of games: physics arena by arena, and everything else for all arenas at once."""

import math

import numpy as np

from scrimmage.core.columns import Column, Columns, check_name
from scrimmage.core.errors import UserError
from scrimmage.core.references import resolve
from scrimmage.core.spaces import ActionSpace, GameSpec, ObsSpace, RoleSpec
from scrimmage.core.state import Array
from scrimmage.core.timesteps import DRAW, RESET, STEP, Ending, EnvCommands, Tick, Timesteps
from scrimmage.games.rocket_league.actions import ACTIONS, lookup_table, useful_actions
from scrimmage.games.rocket_league.arena import Arena
from scrimmage.games.rocket_league.config import RocketLeagueConfig
from scrimmage.games.rocket_league.observations import default_obs
from scrimmage.games.rocket_league.scenes import Scene
from scrimmage.games.rocket_league.scoring import RewardMix
from scrimmage.games.rocket_league.starts import STARTS, Start
from scrimmage.games.rocket_league.state import TICKS_PER_SECOND, ArenaState
from scrimmage.games.roster import DEFAULT_ROLE


class RocketLeague:
    """`EnvCommands.shared` ends with the values of `RocketLeagueConfig.schedules`."""

    def __init__(self, config: RocketLeagueConfig) -> None:
        self._config, self._team_size = config, config.largest_team
        self._starts = {
            name: resolve(start.function, f"starts.{name}.function") if start.function else STARTS[name]
            for name, start in config.starts.items()
        }
        self._observe = resolve(config.observation, "observation") if config.observation else default_obs
        self._extra_columns = {name: resolve(each, f"columns.{name}") for name, each in config.columns.items()}
        self._max_ticks = config.max_seconds * TICKS_PER_SECOND or math.inf
        self._max_idle_ticks = config.no_touch_seconds * TICKS_PER_SECOND or math.inf
        self._arenas: list[Arena] = []
        self.spec = self._try_out()

    def start(self, count: int) -> None:
        slots = 2 * self._team_size
        self.state = ArenaState(count, self._team_size)
        self.state.zero_padding = self._config.zero_padding or self._team_size
        self.state.protect()
        self._arenas = [Arena(self.state, row) for row in range(count)]
        self._rewards = RewardMix(self._config.rewards, count, slots)
        self._last_touch, self._touches = np.zeros((2, count), np.int64)
        game, seat = np.divmod(np.arange(count * slots, dtype=np.int32), np.int32(slots))
        self._seats = game, seat, seat // np.int32(self._team_size)

    def play(self, commands: EnvCommands) -> Tick:
        state, config, terms = self.state, self._config, len(self._config.rewards)
        schedules = commands.shared[:, -2 * terms - len(config.starts) :]
        actions, stepping = commands.actions[DEFAULT_ROLE][..., 0], commands.kind == STEP
        state.remember(slice(None))
        state.controls[:] = lookup_table()[actions] * state.present[..., None]
        state.ticks += stepping * config.tick_skip
        for row, (command, own_actions) in enumerate(zip(commands.kind.tolist(), actions.tolist(), strict=True)):
            if command == STEP:
                self._arenas[row].step(own_actions, config.tick_skip, config.action_delay)
            elif command == RESET:
                self._reset(row, int(commands.seed[row]), schedules[row, 2 * terms :])

        present = state.present > 0
        reward = self._rewards(state, schedules[:, :terms], schedules[:, terms:], present & stepping[:, None])
        touches = np.count_nonzero(state.touches, axis=1) * stepping
        self._touches += touches
        self._last_touch = np.where(touches, state.ticks, self._last_touch)
        goal = state.goal * stepping
        is_late = (state.ticks >= self._max_ticks) | (state.ticks - self._last_touch >= self._max_idle_ticks)
        terminated, truncated = goal != 0, is_late & stepping

        rows = self._rows(reward, terminated, truncated)
        if not (has_row := present & (commands.kind > 0)[:, None]).all():
            rows = rows.take(has_row.ravel())
        endings = [self._ending(row, goal[row]) for row in np.flatnonzero(terminated | truncated).tolist()]
        return Tick(np.flatnonzero(commands.kind), {DEFAULT_ROLE: rows}, endings)

    def name_seat(self, game: int, seat: int) -> str:
        return f"'{('blue', 'orange')[seat // self._team_size]}-{seat % self._team_size}'"

    def scene(self, game: int) -> Scene:
        return Scene.of_arena(self.state, game)

    def close(self) -> None:
        self._arenas = []

    def _reset(self, row: int, seed: int, start_weights: Array) -> None:
        rng = np.random.default_rng(seed)
        sizes = self._config.team_sizes
        cumulative = np.cumsum(start_weights if start_weights.any() else np.ones_like(start_weights))
        name = list(self._starts)[np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right")]
        self._begin(row, name, sizes[rng.integers(len(sizes))], rng)

    def _begin(self, row: int, name: str, sizes: tuple[int, int], rng: np.random.Generator) -> None:
        start = Start.kickoff(*sizes, rng)
        shapes = {field: array.shape for field, array in vars(start).items()}
        self._starts[name](start, rng)
        for field, value in list(vars(start).items()):
            if np.shape(value) != shapes.get(field) or not np.isfinite(value).all():
                raise UserError(f"The start {name!r} set {field} to {value!r}. Set finite values in: {shapes}.")
            setattr(start, field, np.asarray(value))
        self._arenas[row].reset(start, rng)
        self.state.ticks[row] = self.state.controls[row] = self._last_touch[row] = self._touches[row] = 0
        self.state.remember(slice(row, row + 1))
        self._rewards.clear(row)

    def _rows(self, reward: Array, terminated: Array, truncated: Array) -> Timesteps:
        count, slots = reward.size, reward.shape[1]
        columns = {name: array.reshape(count, *array.shape[2:]) for name, array in self._columns().items()}
        terminated, truncated = terminated.repeat(slots), truncated.repeat(slots)
        return Timesteps(*self._seats, reward.ravel(), terminated, truncated, ~(terminated | truncated), columns)

    def _columns(self) -> Columns:
        """What each car sees, [arenas, cars, ...]. The first call declares the columns."""
        state = self.state
        mask = useful_actions(state) if self._config.mask_actions else np.ones((*state.present.shape, 0), np.bool_)
        columns = {"obs": self._observations(), "mask": mask}
        for name, function in self._extra_columns.items():
            columns[name] = np.asarray(function(state), np.float32)
            if columns[name].shape[:2] != state.present.shape:
                raise UserError(
                    f"game.rocket_league.columns.{name} gave shape {columns[name].shape}. "
                    f"Return [arenas, cars, ...], which here begins {state.present.shape}."
                )
        return columns

    def _observations(self) -> Array:
        obs = np.ascontiguousarray(self._observe(self.state), np.float32)
        if obs.ndim != 3 or obs.shape[:2] != self.state.present.shape:
            raise UserError(
                f"game.rocket_league.observation gave shape {obs.shape}. "
                f"Return [arenas, cars, size], which here begins {self.state.present.shape}."
            )
        return obs

    def _ending(self, row: int, goal: float) -> Ending:
        touches = int(self._touches[row])
        stats = {"touch_rate": float(touches > 0), "touches": touches, "goal_rate": float(goal != 0)}
        stats |= self._rewards.stats(row, int(self.state.present[row].sum()))
        return Ending(row, DRAW if goal == 0 else int(goal < 0), stats)

    def _try_out(self) -> GameSpec:
        """Call each of the user's functions once, so that a mistake shows at the start."""
        self.start(1)
        for name in self._starts:
            self._begin(0, name, max(self._config.team_sizes), np.random.default_rng(0))
        ones = np.ones((1, len(self._config.rewards)))
        self._rewards(self.state, ones, ones, self.state.present > 0)
        for name in self._extra_columns:
            check_name(name)
        shapes = {name: array.shape[2:] for name, array in self._columns().items()}
        obs = ObsSpace.vector(shapes["obs"][0])
        extra_columns = {name: Column(shape) for name, shape in shapes.items() if name not in ("obs", "mask")}
        role = RoleSpec(obs, ActionSpace.discrete(ACTIONS), self._config.mask_actions, extra_columns)
        teams = 2 if any(orange for _, orange in self._config.team_sizes) else 1
        return GameSpec({DEFAULT_ROLE: role}, 2 * self._team_size, teams, knows_winner=True)
