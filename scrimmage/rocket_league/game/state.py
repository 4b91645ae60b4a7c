"""The state of a batch of arenas, as arrays. Rewards, observations and endings are functions of this."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from scrimmage.core.errors import suggestion
from scrimmage.core.state import Array, State
from scrimmage.rocket_league.game import events
from scrimmage.rocket_league.game.memory import Memory
from scrimmage.rocket_league.physics.backends import SimulatorName
from scrimmage.rocket_league.physics.columns import (
    BALL_COLUMNS,
    BIG_PADS,
    BUMPS,
    CAR_COLUMNS,
    COUNTS,
    DEMOLITIONS,
    SMALL_PADS,
    TOUCHED_AT,
    TOUCHES,
    WORLD_COLUMNS,
)
from scrimmage.rocket_league.physics.geometry import GOAL_LINE, TICKS_PER_SECOND
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.prediction import BallPrediction, ball_prediction
from scrimmage.rocket_league.physics.simulator import Simulator

_MOMENT = ("world", "cars", "ticks", "controls", "scoreboard")  # the arrays that `previous` follows


class ArenaState:
    """The ball, pads and cars of many arenas. The named arrays are views of two blocks, `world` and `cars`.

    Shapes are [arenas, ...] for the ball and [arenas, cars, ...] for cars. Units are RLGym's; flags are 0 or 1.
    The first half of the car slots is blue and the second orange. A slot with no car is all zeros.
    """

    def __init__(
        self, arenas: int, team_size: int, simulator: SimulatorName = "rocketsim", *, has_previous: bool = True
    ) -> None:
        slots = 2 * team_size
        self.simulator = simulator  # which one predicts the ball
        self.zero_padding = team_size  # the team size that the default observation has room for
        self.team = np.repeat([0, 1], team_size)  # [cars]
        self.side = np.repeat(np.array([1, -1], np.float32), team_size)  # [cars]: the sign of y at the goal it attacks
        self.ticks = np.zeros(arenas, np.int64)  # physics ticks since the episode began
        self.controls = np.zeros((arenas, slots, 8), np.float32)  # the last action
        self.shared: dict[str, Array] = {}  # each [arenas]: `steps`, and the values of `game.shared`
        self.physics = [Physics()] * arenas
        self.memories = Memory(arenas)

        # How the last action has ended the episode, if it has.
        self.terminated = np.zeros(arenas, np.bool_)
        self.truncated = np.zeros(arenas, np.bool_)

        # The scoreboard, which stays at 0 unless an episode is a match.
        self.scoreboard = np.zeros((arenas, 4))
        self.score = self.scoreboard[:, 0:2]  # blue's goals and orange's
        self.clock = self.scoreboard[:, 2]  # seconds left, or 0 in overtime
        self.is_overtime = self.scoreboard[:, 3]

        self.world = np.zeros((arenas, WORLD_COLUMNS), np.float32)
        self.ball_position = self.world[:, 0:3]
        self.ball_velocity = self.world[:, 3:6]
        self.ball_angular_velocity = self.world[:, 6:9]
        self.pad_timers = self.world[:, 9:]

        self.cars = np.zeros((arenas, slots, CAR_COLUMNS), np.float32)
        # The visible columns.
        self.position = self.cars[..., 0:3]
        self.forward = self.cars[..., 3:6]
        self.up = self.cars[..., 6:9]
        self.velocity = self.cars[..., 9:12]
        self.angular_velocity = self.cars[..., 12:15]
        self.boost = self.cars[..., 15]
        self.respawn_timer = self.cars[..., 16]
        self.on_ground = self.cars[..., 17]
        self.is_boosting = self.cars[..., 18]
        self.is_supersonic = self.cars[..., 19]
        # The private columns.
        self.is_holding_jump = self.cars[..., 20]
        self.handbrake = self.cars[..., 21]
        self.has_jumped = self.cars[..., 22]
        self.is_jumping = self.cars[..., 23]
        self.has_flipped = self.cars[..., 24]
        self.is_flipping = self.cars[..., 25]
        self.has_double_jumped = self.cars[..., 26]
        self.can_flip = self.cars[..., 27]
        self.air_time_since_jump = self.cars[..., 28]
        # The columns that `DefaultObs` does not show.
        self.has_flip = self.cars[..., 29]
        self.present = self.cars[..., 30]
        self.touches = self.cars[..., TOUCHES]
        self.demolitions = self.cars[..., DEMOLITIONS]
        self.bumps = self.cars[..., BUMPS]
        self.big_pads = self.cars[..., BIG_PADS]
        self.small_pads = self.cars[..., SMALL_PADS]
        self.touched_at = self.cars[..., TOUCHED_AT]  # `ticks` at the car's latest touch, or 0
        self._counted = np.zeros_like(self.cars[..., COUNTS])  # the simulator's counts at the last `read`

        # One action earlier. At an episode's start it equals this state.
        self.previous: ArenaState = (
            ArenaState(arenas, team_size, simulator, has_previous=False) if has_previous else self
        )
        self.previous.physics = self.physics
        self.previous.shared = self.shared

    @property
    def goal(self) -> Array:
        """[arenas]: 1 where blue has scored, -1 where orange has, else 0."""
        y = self.ball_position[:, 1]
        scored: Array = np.sign(y) * (np.abs(y) > GOAL_LINE)
        return scored

    is_last_toucher = property(events.is_last_toucher)
    shots = property(events.shots)
    saves = property(events.saves)
    scored = property(events.scored)
    assists = property(events.assists)
    flip_resets = property(events.flip_resets)

    @property
    def right(self) -> Array:
        """[arenas, cars, 3]: the third of a car's axes, beside `forward` and `up`."""
        return np.cross(self.up, self.forward)

    @property
    def lead(self) -> Array:
        """[arenas, cars]: the goals of the car's team less the other's."""
        return np.outer(self.score[:, 0] - self.score[:, 1], self.side)

    @property
    def action_seconds(self) -> Array:
        """[arenas]: the game time since `previous`."""
        seconds: Array = (self.ticks - self.previous.ticks) / TICKS_PER_SECOND
        return seconds

    def ball_prediction(self, seconds: float | Sequence[float]) -> BallPrediction:
        """The ball's `position` and `velocity` after this long, or at each of these times, if no car touches it."""
        return ball_prediction(self.simulator, self.world[:, :BALL_COLUMNS], self.physics, seconds)

    def arena_memory(self, name: str, shape: Sequence[int] = (), initial: float = 0, *, shared: bool = False) -> Array:
        """An array to write to, [arenas, *shape]. An arena's row is `initial` at each of its resets.

        It is the calling function's own. With `shared`, all functions that ask for this name get the same.
        """
        sizes = np.atleast_1d(shape).astype(int).tolist()
        return self.memories.fetch(name, (len(self.ticks), *sizes), initial, is_shared=shared)

    def car_memory(self, name: str, shape: Sequence[int] = (), initial: float = 0, *, shared: bool = False) -> Array:
        """As `arena_memory`, but [arenas, cars, *shape]."""
        return self.arena_memory(name, (len(self.team), *np.atleast_1d(shape)), initial, shared=shared)

    def read_only(self) -> "ArenaState":
        """A state for the user's functions that follows this one, so that a slip such as `-=` cannot harm the game."""
        shown = _ReadOnlyState.__new__(_ReadOnlyState)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                value = value.view()
                value.flags.writeable = False
            vars(shown)[name] = value
        vars(shown)["previous"] = shown if self.previous is self else self.previous.read_only()
        return shown

    def read(self, simulator: Simulator, arenas: Array | slice) -> None:
        """Show these arenas as they are now, with the events since the last `read`."""
        cars = simulator.cars[arenas]
        self.world[arenas] = simulator.world[arenas]
        self.cars[arenas] = cars
        self.cars[arenas, :, COUNTS] = cars[..., COUNTS] - self._counted[arenas]
        self._counted[arenas] = cars[..., COUNTS]

    def begin(self, arena: int) -> None:
        """The simulator has set this arena, so its counts begin anew."""
        self._counted[arena] = 0

    def remember(self, arenas: Array | slice) -> None:
        """Copy the present state of these arenas into `previous`."""
        for name in _MOMENT:
            getattr(self.previous, name)[arenas] = getattr(self, name)[arenas]

    def live_state(self) -> State:
        """For `saving.py`. `physics` and `shared` are left to whoever fills them."""
        now, previous = ({name: getattr(state, name) for name in _MOMENT} for state in (self, self.previous))
        return {"now": now, "previous": previous, "counted": self._counted, "memories": self.memories}


class _ReadOnlyState(ArenaState):
    """Its arrays cannot be replaced. A function may still add attributes of its own."""

    def __getattr__(self, name: str) -> NoReturn:
        names = [each for each in dir(self) if not each.startswith("_")]
        raise AttributeError(f"The state has no {name!r}. {suggestion(name, names)}")

    def __setattr__(self, name: str, value: object) -> None:
        if name in _OWN_ATTRIBUTES:
            raise ValueError(f"state.{name} is read-only")
        super().__setattr__(name, value)


_OWN_ATTRIBUTES = frozenset(vars(ArenaState(1, 1)))
