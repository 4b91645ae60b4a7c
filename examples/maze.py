"""A deceptive maze: the straight way to the goal leads into a cup, and the way around it first leads no closer.

- - - goal - - -

  +--------+
  |        |
    start
"""

import math

import gymnasium
import numpy as np

GOAL = 10.0
HALF_WIDTH, RIM, BOTTOM = 4.0, 2.5, 6.0  # of the cup
SPEED, TICKS = 0.6, 40


class Maze(gymnasium.Env):
    """The return is how far the walker has come toward the goal line."""

    observation_space = gymnasium.spaces.Box(-2, 2, (2,))
    action_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))

    def reset(self, seed=None, options=None):
        self.x = self.y = 0.0
        self.ticks = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        (right, up), before = action.tolist(), self.y
        pace = SPEED / max(math.hypot(right, up), 1)
        x, y = self.x + pace * right, self.y + pace * up
        if not (RIM < self.y < BOTTOM and (abs(x) < HALF_WIDTH) != (abs(self.x) < HALF_WIDTH)):
            self.x = x
        if not (abs(self.x) < HALF_WIDTH and (y < BOTTOM) != (self.y < BOTTOM)):
            self.y = y
        self.ticks += 1
        arrived, obs = self.y >= GOAL, np.array([self.x, self.y], np.float32) / GOAL
        info = {"metrics": {"x": self.x, "y": self.y, "arrived": arrived}}
        return obs, self.y - before, arrived, self.ticks >= TICKS, info
