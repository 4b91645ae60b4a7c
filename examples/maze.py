"""A deceptive maze: the straight way to the goal leads into a cup, and the way out of that leads away from the goal.

    goal
+---------+
|         |
|  start  |
"""

import gymnasium
import numpy as np

GOAL = (0.0, 10.0)
HALF_WIDTH, RIM, BOTTOM = 4.0, -2.0, 5.0  # of the cup
EDGE, SPEED, TICKS = 12.0, 0.7, 50


class Maze(gymnasium.Env):
    """The return is how much closer to the goal the walker came."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        self.x = self.y = 0.0
        self.ticks = 0
        return self.observe(), {}

    def step(self, action):
        before = self.distance()
        x, y = (
            min(max(now + SPEED * move, -EDGE), EDGE)
            for now, move in zip((self.x, self.y), action.tolist(), strict=True)
        )
        if not (RIM < self.y < BOTTOM and (abs(x) < HALF_WIDTH) != (abs(self.x) < HALF_WIDTH)):
            self.x = x
        if not (abs(self.x) < HALF_WIDTH and (y < BOTTOM) != (self.y < BOTTOM)):
            self.y = y
        self.ticks += 1
        arrived = self.distance() < 1.5
        info = {"metrics": {"x": self.x, "y": self.y, "arrived": arrived}}
        return self.observe(), before - self.distance(), arrived, self.ticks >= TICKS, info

    def observe(self):
        return np.array([self.x / EDGE, self.y / EDGE], np.float32)

    def distance(self):
        return ((self.x - GOAL[0]) ** 2 + (self.y - GOAL[1]) ** 2) ** 0.5
