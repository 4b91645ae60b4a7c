"""Plays the built-in game by hand, and sets up scenes for it."""

from pathlib import Path

import numpy as np

from scrimmage.core.timesteps import RESET, STEP, EnvCommands
from scrimmage.games.config import GameConfig
from scrimmage.rocket_league.game.game import RocketLeague
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.parts.actions import lookup_table
from scrimmage.rocket_league.parts.factory import PartSpec
from scrimmage.rocket_league.players.guests import ExtraViews
from scrimmage.rocket_league.players.view import View

OWN = Path(__file__).with_name("own_parts.py").as_posix()
TOOLS = "rlgym_tools.rocket_league"
STOCK = "rlgym.rocket_league"
PLAIN = View(PartSpec("default", {}), PartSpec("lookup", {}), team_size=1, zero_padding=1)


def action(throttle=0, steer=0, pitch=0, roll=0, jump=0, boost=0, handbrake=0):
    return lookup_table().tolist().index([throttle, steer, pitch, steer, roll, jump, boost, handbrake])


IDLE = action()
FULL_BOOST = action(throttle=1, boost=1)


def scene(**values):
    """The `starts` table that sets these fields of a start."""
    return {"scene": {"function": f"{OWN}:set_fields", "kwargs": values}}


def skip_onnx(monkeypatch):
    """For a test of an RLBot folder that does not run its policy, whose export takes seconds."""
    monkeypatch.setattr("scrimmage.rocket_league.tools.rlbot_folder.to_onnx", lambda network, with_mask: b"")


def skip_trials(monkeypatch):
    """For a test of the other files in an included bot's RLBot folder. Its view is not tried out either."""
    skip_onnx(monkeypatch)
    for trial in ("_trial_run", "refuse_unknown_inputs"):
        monkeypatch.setattr(f"scrimmage.rocket_league.tools.rlbot_export.{trial}", lambda view: None)


class Driver:
    simulator = "warp"

    def __init__(self, arenas=1, shared=None, guests=None, teacher=None, later=(), masks="auto", **settings):
        """`later` has the changes of each further stage."""
        tables = [{"simulator": self.simulator} | settings | changes for changes in ({}, *later)]
        self.stages = stages = RocketLeagueStages(
            [GameConfig(rocket_league=each, shared=shared or {}, masks=masks) for each in tables]
        )
        self.game = RocketLeague(stages, ExtraViews(guests or {}, teacher))
        self.game.start(arenas)
        self.state = self.game.state
        self.commands = EnvCommands.waiting(self.game.spec, arenas, len(stages.names))
        self.commands.shared[:] = list(stages.values(0).values())

    def play(self, command, seed=0, actions=0):
        self.commands.kind[:] = command
        self.commands.seed[:] = seed
        table = self.commands.actions["default"]
        table[:] = actions if table.shape[2] > 1 else np.asarray(actions)[..., None]
        self.tick = self.game.play(self.commands)
        return self.tick.roles["default"]

    def episode(self, actions=IDLE, most=60, seed=0):
        """Yields the rows after each action."""
        self.play(RESET, seed)
        for _ in range(most):
            yield self.play(STEP, actions=actions)
            if self.tick.endings:
                return

    def totals(self, names, **how):
        """Each of the state's events, summed over an episode, by car."""
        counts = [[getattr(self.state, name)[0].copy() for name in names] for _ in self.episode(**how)]
        return dict(zip(names, np.sum(counts, axis=0).tolist(), strict=True))
