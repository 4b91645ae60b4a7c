"""The state of a batch of arenas, as arrays. Rewards, observations and endings are functions of this."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn

import numpy as np

from scrimmage.core.errors import suggestion
from scrimmage.core.state import Array, State
from scrimmage.rocket_league.arrays import AnyArray, Constants, Device, namespace, sign, to_device, write_where, zeros
from scrimmage.rocket_league.game import events
from scrimmage.rocket_league.game.memory import PartMemory
from scrimmage.rocket_league.physics.columns import (
    BALL_COLUMNS,
    BIG_PADS,
    BODY_ON_FLOOR,
    BUMPS,
    CAR_COLUMNS,
    COUNTS,
    DEMOLITIONS,
    SMALL_PADS,
    TOUCHED_AT,
    TOUCHES,
    WORLD_COLUMNS,
)
from scrimmage.rocket_league.physics.geometry import (
    BACK_OF_NET,
    BALL_RADIUS,
    GOAL_HEIGHT,
    GOAL_LINE,
    GRAVITY,
    TICKS_PER_SECOND,
    cross,
)
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.packing import pack_physics
from scrimmage.rocket_league.physics.prediction import BallPrediction, ball_prediction
from scrimmage.rocket_league.physics.simulator import Simulator, SimulatorName

_MOMENT = ("world", "cars", "ticks", "controls", "scoreboard")  # the arrays that `previous` follows


class ArenaState:
    """The ball, pads and cars of many arenas. The named arrays are views of two blocks, `world` and `cars`.

    Shapes are [arenas, ...] for the ball and [arenas, cars, ...] for cars. Units are RLGym's; flags are 0 or 1.
    The first half of the car slots is blue and the second orange. A slot with no car is all zeros.

    The arrays are numpy's, or with a `device` they are tensors there. They are only ever written in place.
    """

    def __init__(
        self,
        arenas: int,
        team_size: int,
        simulator: SimulatorName = "rocketsim",
        device: Device = None,
        *,
        is_standard: bool = False,
        has_previous: bool = True,
    ) -> None:
        slots = 2 * team_size
        self.simulator = simulator  # for `ball_prediction`
        self.zero_padding = team_size  # the team size that the default observation has room for
        self.ticks = zeros(arenas, "int64", device)  # physics ticks since the episode began
        self.device: Device = None if device is None else self.ticks.device
        self.constants = Constants()
        self.team = self.constant(np.repeat([0, 1], team_size))  # [cars]
        self.side = self.constant(np.repeat([1.0, -1.0], team_size))  # [cars]: the sign of y at the goal it attacks
        # [cars, 3]: multiply a vector by this to see the field as each car does, attacking +y.
        self.half_turn = self.constant(np.repeat([[1.0, 1, 1], [-1, -1, 1]], team_size, axis=0))
        self.controls = zeros((arenas, slots, 8), "float32", device)  # the last action
        self.shared: dict[str, AnyArray] = {}  # each [arenas]: `steps`, and the values of `game.shared`
        self.physics = to_device(pack_physics([Physics()]).repeat(arenas, axis=0), device)  # the mutators, packed
        self.is_standard = is_standard  # no arena will ever have mutators, so a GPU need not compute their effects
        self.memories = PartMemory(arenas, self.device)

        # How the last action has ended the episode, if it has.
        self.terminated = zeros(arenas, "bool", device)
        self.truncated = zeros(arenas, "bool", device)

        # The scoreboard, which stays at 0 unless an episode is a match.
        self.scoreboard = zeros((arenas, 4), "float64", device)
        self.score = self.scoreboard[:, 0:2]  # blue's goals and orange's
        self.clock = self.scoreboard[:, 2]  # seconds left, or 0 in overtime
        self.is_overtime = self.scoreboard[:, 3]

        self.world = zeros((arenas, WORLD_COLUMNS), "float32", device)
        self.ball_position = self.world[:, 0:3]
        self.ball_velocity = self.world[:, 3:6]
        self.ball_angular_velocity = self.world[:, 6:9]
        self.pad_timers = self.world[:, 9:]

        self.cars = zeros((arenas, slots, CAR_COLUMNS), "float32", device)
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
        self.body_on_floor = self.cars[..., BODY_ON_FLOOR]
        self._counted = zeros(self.cars[..., COUNTS].shape, "float32", device)  # the simulator's counts at `read`

        # One action earlier. At an episode's start it equals this state.
        self.previous: ArenaState = (
            ArenaState(arenas, team_size, simulator, device, is_standard=is_standard, has_previous=False)
            if has_previous
            else self
        )
        for name in ("physics", "shared", "constants", "team", "side", "half_turn"):
            setattr(self.previous, name, getattr(self, name))

    @property
    def xp(self) -> Any:
        """The array API's functions for these arrays."""
        return namespace(self.device)

    def constant(self, values: Any) -> AnyArray:
        """Numbers that never change, as an array of the state's kind. They are uploaded once. Floats become float32."""
        return self.constants.on(self.device, values)

    def goal_points(
        self, depth: float = BACK_OF_NET, height: float = GOAL_HEIGHT / 2, *, own: bool = False
    ) -> AnyArray:
        """[cars, 3]: a point in the middle of the goal that each car attacks, or with `own` defends."""
        return self.constant(_goal_points(len(self.team) // 2, -depth if own else depth, height))

    def mutator(self, name: str) -> AnyArray:
        """[arenas]: the value of this key of [game.rocket_league.mutators]."""
        return self.physics[:, Physics._fields.index(name)]

    @property
    def gravity(self) -> AnyArray:
        """[arenas]: the acceleration downward."""
        return self._everywhere(GRAVITY) if self.is_standard else GRAVITY * self.mutator("gravity")

    @property
    def ball_radius(self) -> AnyArray:
        """[arenas]"""
        return self._everywhere(BALL_RADIUS) if self.is_standard else BALL_RADIUS * self.mutator("ball_size")

    @property
    def ball_growth(self) -> AnyArray:
        """[arenas]: how much larger the ball's radius is than the standard one."""
        return self._everywhere(0.0) if self.is_standard else self.ball_radius - BALL_RADIUS

    @property
    def goal_line(self) -> AnyArray:
        """[arenas]: how far along y the ball's centre must be."""
        return self._everywhere(GOAL_LINE) if self.is_standard else self.ball_radius + (GOAL_LINE - BALL_RADIUS)

    @property
    def goal(self) -> AnyArray:
        """[arenas]: 1 where all of the ball is in orange's goal, -1 where it is in blue's, else 0."""
        y = self.ball_position[:, 1]
        return sign(y) * (abs(y) > self.goal_line)

    @property
    def is_alive(self) -> AnyArray:
        """[arenas, cars]: false while a car is demolished. Until it respawns, it shows where and how it was hit."""
        return self.respawn_timer == 0

    is_last_toucher = property(events.is_last_toucher)
    shots = property(events.shots)
    saves = property(events.saves)
    scored = property(events.scored)
    assists = property(events.assists)
    flip_resets = property(events.flip_resets)

    @property
    def right(self) -> AnyArray:
        """[arenas, cars, 3]: the third of a car's axes, beside `forward` and `up`."""
        return cross(self.up, self.forward)

    @property
    def lead(self) -> AnyArray:
        """[arenas, cars]: the goals of the car's team minus the other team's."""
        return (self.score[:, :1] - self.score[:, 1:]) * self.side

    @property
    def action_seconds(self) -> AnyArray:
        """[arenas]: the game time since `previous`."""
        xp = self.xp
        return xp.astype(self.ticks - self.previous.ticks, xp.float64) / TICKS_PER_SECOND

    def ball_prediction(self, seconds: float | Sequence[float]) -> BallPrediction:
        """The ball's `position` and `velocity` after this long, or at each of these times, if no car touches it."""
        return ball_prediction(self.simulator, self.world[:, :BALL_COLUMNS], self.physics, seconds)

    def arena_memory(
        self, name: str, shape: Sequence[int] = (), initial: float = 0, *, shared: bool = False
    ) -> AnyArray:
        """An array to write to, [arenas, *shape]. An arena's row is `initial` at each of its resets.

        Each function gets its own array. With `shared`, all functions that ask for this name get the same one.
        """
        sizes = np.atleast_1d(shape).astype(int).tolist()
        return self.memories.fetch(name, (len(self.ticks), *sizes), initial, is_shared=shared)

    def car_memory(self, name: str, shape: Sequence[int] = (), initial: float = 0, *, shared: bool = False) -> AnyArray:
        """As `arena_memory`, but [arenas, cars, *shape]."""
        return self.arena_memory(name, (len(self.team), *np.atleast_1d(shape)), initial, shared=shared)

    def blank(self, arenas: int, device: Device) -> "ArenaState":
        """A new state of zeros, with this one's team size, padding and simulator."""
        state = ArenaState(arenas, len(self.team) // 2, self.simulator, device, is_standard=self.is_standard)
        state.zero_padding = self.zero_padding
        return state

    def read_only(self) -> "ArenaState":
        """A read-only view of this state for the user's functions, so that a mistaken `-=` cannot change the game.

        A tensor cannot be made read-only, so `ArrayPart` looks for writes to those.
        """
        shown = _ReadOnlyState.__new__(_ReadOnlyState)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                value = value.view()
                value.flags.writeable = False
            vars(shown)[name] = value
        vars(shown)["previous"] = shown if self.previous is self else self.previous.read_only()
        return shown

    def blocks(self) -> list[AnyArray]:
        """The arrays that change during play, including those of `previous`. The named arrays are views of these."""
        moments = [getattr(state, name) for state in (self, self.previous) for name in _MOMENT]
        return [*moments, self.physics, self.terminated, self.truncated]

    def read(self, simulator: Simulator, mask: AnyArray) -> None:
        """Copy the arenas in `mask`, [arenas], from the simulator. Events are counted since the last `read`."""
        counts = simulator.cars[..., COUNTS]
        write_where(self.world, mask, simulator.world)
        write_where(self.cars, mask, simulator.cars)
        write_where(self.cars[..., COUNTS], mask, counts - self._counted)
        write_where(self._counted, mask, counts)

    def begin(self, mask: AnyArray) -> None:
        """Call this when the simulator has set these arenas, since its event counts restart at 0."""
        write_where(self._counted, mask, 0)

    def remember(self, mask: AnyArray) -> None:
        """Copy the present state of these arenas into `previous`."""
        for name in _MOMENT:
            write_where(getattr(self.previous, name), mask, getattr(self, name))

    def live_state(self) -> State:
        """For `saving.py`. `physics` and `shared` are restored by the class that fills them."""
        now, previous = self._live_moment(), self.previous._live_moment()
        return {"now": now, "previous": previous, "counted": self._counted, "memories": self.memories}

    def _live_moment(self) -> State:
        """`body_on_floor` is a leaf of its own, since older checkpoints have `cars` without that column."""
        moment = {name: getattr(self, name) for name in _MOMENT}
        return moment | {"cars": self.cars[..., :BODY_ON_FLOOR], "body_on_floor": self.body_on_floor}

    def _everywhere(self, value: float) -> AnyArray:
        return self.xp.broadcast_to(self.constant([value]), self.ticks.shape)


class _ReadOnlyState(ArenaState):
    """Its arrays cannot be replaced. A function may still add attributes of its own."""

    def __getattr__(self, name: str) -> NoReturn:
        names = [each for each in dir(self) if not each.startswith("_")]
        raise AttributeError(f"The state has no {name!r}. {suggestion(name, names)}")

    def __setattr__(self, name: str, value: object) -> None:
        if name in _OWN_ATTRIBUTES:
            raise ValueError(f"state.{name} is read-only")
        super().__setattr__(name, value)


@cache
def _goal_points(team_size: int, depth: float, height: float) -> Array:
    points = np.array([[0, depth, height], [0, -depth, height]], np.float32).repeat(team_size, axis=0)
    points.flags.writeable = False
    return points


_OWN_ATTRIBUTES = frozenset(vars(ArenaState(1, 1)))
