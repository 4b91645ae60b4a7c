"""The columns of a simulator's `world`, `cars` and controls. Units are RLGym's, and flags are 0 or 1."""

from scrimmage.rocket_league.physics.geometry import PADS

CONTROLS = ("throttle", "steer", "pitch", "yaw", "roll", "jump", "boost", "handbrake")

# An arena: the ball's position, velocity and spin, and then the seconds until each pad is back.
BALL_COLUMNS = 9
WORLD_COLUMNS = BALL_COLUMNS + PADS

# A car begins with what `DefaultObs` shows of every car, in its order: position, forward, up, velocity and spin, and
# then boost, respawn_timer, on_ground, is_boosting and is_supersonic.
VISIBLE_COLUMNS = 20
# What it shows of the observer alone: is_holding_jump, handbrake, has_jumped, is_jumping, has_flipped, is_flipping,
# has_double_jumped, can_flip and air_time_since_jump.
PRIVATE_COLUMNS = 9
MEASURED_COLUMNS = VISIBLE_COLUMNS + PRIVATE_COLUMNS + 2  # and has_flip and present

# Counts of events. A simulator counts since the arena's last `set`, and an `ArenaState` since the last action.
# Touches are counted once a tick. Bumps count only against opponents, and do not include demolitions.
TOUCHES, DEMOLITIONS, BUMPS, BIG_PADS, SMALL_PADS = range(MEASURED_COLUMNS, MEASURED_COLUMNS + 5)
COUNTS = slice(TOUCHES, SMALL_PADS + 1)
TOUCHED_AT = COUNTS.stop  # the ticks from the last `set` to the end of the latest tick with a touch, or 0

BODY_ON_FLOOR = TOUCHED_AT + 1  # whether the car's body, not a wheel, touched the floor in the last tick
CAR_COLUMNS = BODY_ON_FLOOR + 1
