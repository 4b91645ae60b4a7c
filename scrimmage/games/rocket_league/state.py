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
CAR_COLUMNS = VISIBLE_COLUMNS + PRIVATE_COLUMNS + 4


class ArenaState:
    """Shapes are [arenas, ...] for the ball and [arenas, cars, ...] for cars. Units are RLGym's; flags are 0 or 1.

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
        self.ball_position, self.ball_velocity, self.ball_angular_velocity, self.pad_timers = np.split(
            self.world, [3, 6, 9], axis=1
        )

        self.cars = np.zeros((arenas, slots, CAR_COLUMNS), np.float32)
        self.position, self.forward, self.up, self.velocity, self.angular_velocity = np.split(
            self.cars[..., :15], 5, axis=2
        )
        scalars = np.moveaxis(self.cars[..., 15:], 2, 0)
        self.boost, self.respawn_timer, self.on_ground, self.is_boosting, self.is_supersonic = scalars[:5]
        self.is_holding_jump, self.handbrake, self.has_jumped, self.is_jumping, self.has_flipped = scalars[5:10]
        self.is_flipping, self.has_double_jumped, self.can_flip, self.air_time_since_jump = scalars[10:14]
        self.has_flip, self.present = scalars[14:16]
        self.touches, self.demolitions = scalars[16:]  # since the last action

        # One action earlier. At an episode's start it equals this state.
        self.previous: ArenaState = ArenaState(arenas, team_size, has_previous=False) if has_previous else self

    @property
    def goal(self) -> Array:
        """[arenas]: 1 where blue has scored, -1 where orange has, else 0."""
        y = self.ball_position[:, 1]
        scored: Array = np.sign(y) * (np.abs(y) > GOAL_LINE)
        return scored

    def protect(self) -> None:
        """Make the named views read-only, so that a slip such as `-=` in a reward cannot change the observations."""
        for state in (self, self.previous):
            for view in vars(state).values():
                if isinstance(view, np.ndarray) and view.base is not None:
                    view.flags.writeable = False

    def remember(self, arenas: Array | slice) -> None:
        for name in ("world", "cars", "ticks", "controls"):
            getattr(self.previous, name)[arenas] = getattr(self, name)[arenas]
