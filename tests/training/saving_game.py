"""A batch of games that can give its state."""

import os
from pathlib import Path

import numpy as np

from scrimmage.core.spaces import ActionSpace, GameSpec, ObsSpace, RoleSpec
from scrimmage.core.timesteps import RESET, STEP, Ending, Tick, Timesteps

ROLE = RoleSpec(ObsSpace.vector(3), ActionSpace.discrete(3))


class Walk:
    """Two seats walk along a line, and are paid for staying near 0. An episode's length follows from its seed.

    Each step leaves a file in `steps`, if that is given, and a step that is played twice raises an error.
    """

    def __init__(self, shortest=3, saves_state=True, steps=None):
        self.spec = GameSpec({"default": ROLE}, max_seats=2, teams=2, saves_state=saves_state)
        self._shortest, self._steps = shortest, steps

    def start(self, count):
        self._state = {"seed": np.zeros(count, np.int64), "time": np.zeros(count, np.int64), "x": np.zeros((count, 2))}

    def play(self, commands):
        seed, time, x = self._state.values()
        is_reset, is_step = commands.kind == RESET, commands.kind == STEP
        seed[is_reset], time[is_reset] = commands.seed[is_reset], 0
        x[is_reset] = seed[is_reset, None] % [7, 5] - 3
        time += is_step
        x[is_step] += (commands.actions["default"][is_step, :, 0] - 1) * (1 + commands.shared[is_step, :1] / 1000)
        for game in np.flatnonzero(is_step) if self._steps else ():
            Path(self._steps, f"{seed[game]}-{time[game]}").touch(exist_ok=False)

        is_over = is_step & (time == self._shortest + seed % 9)
        rows = Timesteps.zeros(ROLE, x.size)
        rows.game[:], rows.seat[:] = np.divmod(np.arange(x.size), 2)
        rows.team[:] = rows.seat
        rows.reward[:] = -np.tanh(np.abs(x) * is_step[:, None]).ravel()
        rows.truncated[:] = is_over.repeat(2)
        rows.acting[:] = ~rows.truncated
        rows.columns["obs"][:] = np.tanh(np.stack([x.ravel(), x[:, ::-1].ravel(), time.repeat(2) / 10], axis=1))
        endings = [Ending(game, stats={"x": x[game, 0]}) for game in np.flatnonzero(is_over).tolist()]
        return Tick(np.flatnonzero(commands.kind), {"default": rows.take(commands.kind.repeat(2) > 0)}, endings)

    def state_dict(self):
        if os.environ.get("WALK_FAULT") == "cannot_save":
            raise RuntimeError("no state today")
        return {"walk": {name: array.copy() for name, array in self._state.items()}}

    def load_state_dict(self, state, games):
        if os.environ.get("WALK_FAULT") == "cannot_load":
            raise KeyError("velocity")
        for name, array in self._state.items():
            array[games] = state["walk"][name]
        return games != 1 if os.environ.get("WALK_FAULT") == "refuses_one" else np.ones(len(games), bool)

    def close(self):
        pass
