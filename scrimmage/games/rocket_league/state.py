"""The state of a batch of arenas, as arrays. Rewards, observations and endings are functions of this."""

import numpy as np

from scrimmage.core.state import Array

TICKS_PER_SECOND = 120
PADS = 34
GOAL_LINE = 5215.5  # how far along y the ball's centre must be
CAR_MAX_SPEED = 2300.0
BALL_MAX_SPEED = 6000.0

BALL_COLUMNS = 9
VISIBLE_COLUMNS = 20  # what `DefaultObs` shows of every car, in its order
PRIVATE_COLUMNS = 9  # what it shows of the observer alone
CAR_COLUMNS = VISIBLE_COLUMNS + PRIVATE_COLUMNS + 4  # and has_flip, present, touches and demolitions


class ArenaState:
    """The ball, pads and cars of many arenas. The named arrays are views of two blocks, `world` and `cars`.

    Shapes are [arenas, ...] for the ball and [arenas, cars, ...] for cars. Units are RLGym's; flags are 0 or 1.
    The first half of the car slots is blue and the second orange. A slot with no car is all zeros.
    """

    def __init__(self, arenas: int, team_size: int, *, has_previous: bool = True) -> None:
        slots = 2 * team_size
        self.zero_padding = team_size  # the team size that the default observation has room for
        self.team = np.repeat([0, 1], team_size)  # [cars]
        self.side = np.repeat(np.array([1, -1], np.float32), team_size)  # [cars]: the sign of y at the goal it attacks
        self.ticks = np.zeros(arenas, np.int64)  # physics ticks since the episode began
        self.controls = np.zeros((arenas, slots, 8), np.float32)  # the last action

        self.world = np.zeros((arenas, BALL_COLUMNS + PADS), np.float32)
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
        self.touches = self.cars[..., 31]  # since the last action
        self.demolitions = self.cars[..., 32]  # since the last action

        # One action earlier. At an episode's start it equals this state.
        self.previous: ArenaState = ArenaState(arenas, team_size, has_previous=False) if has_previous else self

    @property
    def goal(self) -> Array:
        """[arenas]: 1 where blue has scored, -1 where orange has, else 0."""
        y = self.ball_position[:, 1]
        scored: Array = np.sign(y) * (np.abs(y) > GOAL_LINE)
        return scored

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

    def remember(self, arenas: Array | slice) -> None:
        """Copy the present state of these arenas into `previous`."""
        self.previous.world[arenas] = self.world[arenas]
        self.previous.cars[arenas] = self.cars[arenas]
        self.previous.ticks[arenas] = self.ticks[arenas]
        self.previous.controls[arenas] = self.controls[arenas]


class _ReadOnlyState(ArenaState):
    """Its own attributes cannot be replaced. A function may still add some, to remember things by."""

    def __setattr__(self, name: str, value: object) -> None:
        if name in _OWN_ATTRIBUTES:
            raise ValueError(f"state.{name} is read-only")
        super().__setattr__(name, value)


_OWN_ATTRIBUTES = frozenset(vars(ArenaState(1, 1)))
