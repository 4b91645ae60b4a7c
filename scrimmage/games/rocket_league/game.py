"""Rocket League as a batch of games: physics arena by arena, and everything else for all arenas at once."""

import math

import numpy as np

from scrimmage.core.columns import Column, Columns, check_name
from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace, GameSpec, ObsSpace, RoleSpec
from scrimmage.core.state import Array
from scrimmage.core.timesteps import DRAW, RESET, STEP, WAIT, Ending, EnvCommands, Tick, Timesteps
from scrimmage.games.rocket_league.actions import ACTIONS, lookup_table, useful_actions
from scrimmage.games.rocket_league.arena import Arena
from scrimmage.games.rocket_league.config import RocketLeagueConfig
from scrimmage.games.rocket_league.observations import default_obs
from scrimmage.games.rocket_league.scenes import Scene
from scrimmage.games.rocket_league.scoring import RewardMix
from scrimmage.games.rocket_league.starts import STARTS, Start
from scrimmage.games.rocket_league.state import TICKS_PER_SECOND, ArenaState
from scrimmage.games.rocket_league.user_functions import load_function
from scrimmage.games.roster import DEFAULT_ROLE

_BLUE = 0
_ORANGE = 1


class RocketLeague:
    """The built-in game, as a `GameBatch`. Each game is an arena, and each seat is a car slot, blue's first."""

    def __init__(self, config: RocketLeagueConfig) -> None:
        self._config = config
        self._team_size = config.largest_team
        self._starts = {}
        for name, start in config.starts.items():
            if start.function:
                self._starts[name] = load_function(start.function, f"starts.{name}.function", ("start", "rng"))
            else:
                self._starts[name] = STARTS[name]
        self._observe = load_function(config.observation, "observation") if config.observation else default_obs
        self._extra_columns = {name: load_function(each, f"columns.{name}") for name, each in config.columns.items()}
        self._max_ticks = _tick_limit(config.max_seconds)
        self._max_idle_ticks = _tick_limit(config.no_touch_seconds)
        self._arenas: list[Arena] = []
        self.spec = self._try_out()

    def start(self, count: int) -> None:
        """Make `count` arenas, and the arrays that hold their state."""
        slots = 2 * self._team_size
        self.state = ArenaState(count, self._team_size)
        self.state.zero_padding = self._config.zero_padding or self._team_size
        self._shown = self.state.read_only()
        self._arenas = [Arena(self.state, row) for row in range(count)]
        self._rewards = RewardMix(self._config.rewards, count, slots)
        self._last_touch = np.zeros(count, np.int64)  # the physics tick of each episode's latest touch
        self._touches = np.zeros(count, np.int64)  # in each episode so far
        game, seat = np.divmod(np.arange(count * slots, dtype=np.int32), np.int32(slots))
        team = seat // np.int32(self._team_size)
        self._seats = game, seat, team  # of each row, when every slot has one

    def play(self, commands: EnvCommands) -> Tick:
        """Carry out one command in each arena. The tick has a row for each car of the arenas that did not wait."""
        state = self.state
        reward_weights, team_spirits, start_weights = self._schedules(commands.shared)
        stepping = commands.kind == STEP
        self._simulate(commands, stepping, start_weights)

        present = state.present > 0
        reward = self._rewards(self._shown, reward_weights, team_spirits, present & stepping[:, None])
        self._count_touches(stepping)
        goal = state.goal * stepping
        terminated = goal != 0
        is_too_long = state.ticks >= self._max_ticks
        is_idle = state.ticks - self._last_touch >= self._max_idle_ticks
        truncated = (is_too_long | is_idle) & stepping

        played = commands.kind != WAIT
        rows = self._rows(reward, terminated, truncated)
        has_row = present & played[:, None]
        if not has_row.all():
            rows = rows.take(has_row.ravel())
        ended = np.flatnonzero(terminated | truncated).tolist()
        endings = [self._ending(row, goal[row]) for row in ended]
        return Tick(np.flatnonzero(played), {DEFAULT_ROLE: rows}, endings)

    def name_seat(self, game: int, seat: int) -> str:
        """The name that RLGym would give this car, such as 'blue-0', for messages."""
        team, number = divmod(seat, self._team_size)
        colour = ("blue", "orange")[team]
        return f"'{colour}-{number}'"

    def scene(self, game: int) -> Scene:
        """What a replay shows of this arena now."""
        return Scene.of_arena(self.state, game)

    def close(self) -> None:
        """Free the arenas."""
        self._arenas = []

    def _schedules(self, shared: Array) -> tuple[Array, Array, Array]:
        """The reward weights, team spirits and start weights, each [arenas, ...].

        They are the last of the shared values, in the order of `RocketLeagueConfig.schedules`.
        """
        terms = len(self._config.rewards)
        count = 2 * terms + len(self._config.starts)
        values = shared[:, -count:]
        return values[:, :terms], values[:, terms : 2 * terms], values[:, 2 * terms :]

    def _simulate(self, commands: EnvCommands, stepping: Array, start_weights: Array) -> None:
        """Step or reset each arena, which brings `state` up to date."""
        state = self.state
        config = self._config
        actions = commands.actions[DEFAULT_ROLE][..., 0]  # [arenas, cars]
        state.remember(slice(None))
        controls = lookup_table()[actions] * state.present[..., None]
        np.copyto(state.controls, controls, where=stepping[:, None, None])  # an arena that waits keeps its own
        state.ticks += stepping * config.tick_skip
        delay = int(config.action_delay)
        action_rows = actions.tolist()
        for row, command in enumerate(commands.kind.tolist()):
            if command == STEP:
                self._arenas[row].step(action_rows[row], config.tick_skip, delay)
            elif command == RESET:
                self._reset(row, int(commands.seed[row]), start_weights[row])

    def _count_touches(self, stepping: Array) -> None:
        touches = np.count_nonzero(self.state.touches, axis=1) * stepping
        self._touches += touches
        self._last_touch = np.where(touches, self.state.ticks, self._last_touch)

    def _reset(self, row: int, seed: int, start_weights: Array) -> None:
        """Draw a start and the teams' sizes. Saved episodes are replayed from their seeds, so keep the draws' order."""
        rng = np.random.default_rng(seed)
        if not start_weights.any():  # their schedules may all be at 0 for a while
            start_weights = np.ones_like(start_weights)
        cumulative = np.cumsum(start_weights)
        drawn = np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right")
        name = list(self._starts)[drawn]
        team_sizes = self._config.team_sizes
        sizes = team_sizes[rng.integers(len(team_sizes))]
        self._begin(row, name, sizes, rng)

    def _begin(self, row: int, name: str, sizes: tuple[int, int], rng: np.random.Generator) -> None:
        """Begin an episode with the start `name`, after checking what its function has set."""
        start = Start.kickoff(*sizes, rng)
        shapes = {field: array.shape for field, array in vars(start).items()}
        self._starts[name](start, rng)
        for field, value in list(vars(start).items()):
            if np.shape(value) != shapes.get(field) or not np.isfinite(value).all():
                raise UserError(f"The start {name!r} set {field} to {value!r}. Set finite values in: {shapes}.")
            setattr(start, field, np.asarray(value))
        self._arenas[row].reset(start, rng)
        self.state.ticks[row] = 0
        self.state.controls[row] = 0
        self.state.remember(slice(row, row + 1))
        self._last_touch[row] = 0
        self._touches[row] = 0
        self._rewards.clear(row)

    def _rows(self, reward: Array, terminated: Array, truncated: Array) -> Timesteps:
        """A row for every slot of every arena. `reward` is [arenas, cars], and the flags are [arenas]."""
        arenas, slots = reward.shape
        columns = {name: array.reshape(arenas * slots, *array.shape[2:]) for name, array in self._columns().items()}
        terminated = terminated.repeat(slots)
        truncated = truncated.repeat(slots)
        acting = ~(terminated | truncated)
        return Timesteps(*self._seats, reward.ravel(), terminated, truncated, acting, columns)

    def _columns(self) -> Columns:
        """What each car sees, [arenas, cars, ...]. The first call declares the columns."""
        state = self.state
        if self._config.mask_actions:
            mask = useful_actions(state)
        else:
            no_actions = (*state.present.shape, 0)  # a role without masks has a mask column of width 0
            mask = np.ones(no_actions, np.bool_)
        columns = {"obs": self._observations(), "mask": mask}
        for name, function in self._extra_columns.items():
            columns[name] = np.array(function(self._shown), np.float32)
            if columns[name].shape[:2] != state.present.shape:
                raise UserError(
                    f"game.rocket_league.columns.{name} gave shape {columns[name].shape}. "
                    f"Return [arenas, cars, ...], which here begins {state.present.shape}."
                )
        return columns

    def _observations(self) -> Array:
        obs = np.require(self._observe(self._shown), np.float32, ("C_CONTIGUOUS", "WRITEABLE"))
        if obs.ndim != 3 or obs.shape[:2] != self.state.present.shape:
            raise UserError(
                f"game.rocket_league.observation gave shape {obs.shape}. "
                f"Return [arenas, cars, size], which here begins {self.state.present.shape}."
            )
        return obs

    def _ending(self, row: int, goal: float) -> Ending:
        touches = int(self._touches[row])
        stats = {"touch_rate": float(touches > 0), "touches": touches, "goal_rate": float(goal != 0)}
        cars = int(self.state.present[row].sum())
        stats |= self._rewards.stats(row, cars)
        if goal == 0:
            return Ending(row, DRAW, stats)
        winner = _BLUE if goal > 0 else _ORANGE
        return Ending(row, winner, stats)

    def _try_out(self) -> GameSpec:
        """Call each of the user's functions once, so that a mistake shows at the start, and return the game's spec."""
        self.start(1)
        for name in self._starts:
            self._begin(0, name, max(self._config.team_sizes), np.random.default_rng(0))
        ones = np.ones((1, len(self._config.rewards)))
        self._rewards(self._shown, ones, ones, self.state.present > 0)
        for name in self._extra_columns:
            check_name(name)
        shapes = {name: array.shape[2:] for name, array in self._columns().items()}
        obs = ObsSpace.vector(shapes["obs"][0])
        extra_columns = {name: Column(shape) for name, shape in shapes.items() if name not in ("obs", "mask")}
        role = RoleSpec(obs, ActionSpace.discrete(ACTIONS), self._config.mask_actions, extra_columns)
        is_lone = [orange == 0 for _, orange in self._config.team_sizes]
        teams = 1 if all(is_lone) else 2
        return GameSpec({DEFAULT_ROLE: role}, 2 * self._team_size, teams, True, has_lone_teams=any(is_lone))


def _tick_limit(seconds: float) -> float:
    """A time limit in physics ticks. 0 seconds means that there is none."""
    return seconds * TICKS_PER_SECOND if seconds else math.inf
