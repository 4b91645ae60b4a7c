"""Makes varied states for comparing ports: in a short time it plays goals, saves, flips, bumps and idling."""

import numpy as np

from scrimmage.core.lineups import draw_seed
from scrimmage.core.timesteps import RESET, STEP, EnvCommands
from scrimmage.games.config import GameConfig
from scrimmage.games.roster import DEFAULT_ROLE
from scrimmage.policies.actors import RandomActor
from scrimmage.rocket_league.game.game import RocketLeague
from scrimmage.rocket_league.game.part_config import StartConfig
from scrimmage.rocket_league.game.stages import RocketLeagueStages, table_of
from scrimmage.rocket_league.parts.actions import lookup
from scrimmage.rocket_league.parts.observations.default import default_obs
from scrimmage.rocket_league.players import chaser
from scrimmage.rocket_league.rlgym.parts import Parser

# For each arena: how often its cars chase the ball, in place of acting at random. Those of the last stand still.
_CHASING = np.array([1.0, 1.0, 0.95, 0.9, 0.8, 0.6, 0.0, 0.0])
_MORE_STARTS = ("random", "attack", "defence", "aerial", "wall")


class VariedPlay:
    """Half of its episodes begin from the config's starts, and half from the ready drills."""

    def __init__(self, config: GameConfig, rng: np.random.Generator) -> None:
        stages = RocketLeagueStages([_with_more_starts(config)])
        self.game = RocketLeague(stages)
        self.game.start(len(_CHASING))
        self.commands = EnvCommands.waiting(self.game.spec, len(_CHASING), len(stages.names))
        self.commands.shared[:] = list(stages.values(0).values())
        self._rng = rng
        self._at_random = RandomActor(self.game.spec.roles[DEFAULT_ROLE].action)
        for arena in range(len(_CHASING)):
            self._reset(arena)

    def play(self) -> None:
        """Carry out `commands`, and make the next."""
        tick = self.game.play(self.commands)
        self.commands.kind[:] = STEP
        for ending in tick.endings:
            self._reset(ending.game)
        self._choose_actions()

    def _reset(self, arena: int) -> None:
        self.commands.kind[arena] = RESET
        self.commands.seed[arena] = draw_seed(self._rng)

    def _choose_actions(self) -> None:
        arenas = self.game.arenas
        table = self.commands.actions[DEFAULT_ROLE]
        seats = table[..., 0].size
        seen = {name: array.reshape(seats, *array.shape[2:]) for name, array in self.game.outcome.columns.items()}
        table[:] = self._at_random.act(seen, {}, self._rng).action.reshape(table.shape)

        obs = default_obs(arenas.state)
        controls = (
            lookup().rows[chaser.chase(obs.reshape(-1, obs.shape[2]), None, self._rng)].reshape(*obs.shape[:2], -1)
        )
        controls[-1] = 0
        follows = self._rng.random(table.shape[:2]) < _CHASING[:, None]
        follows[-1] = True
        if not isinstance(arenas.loaded_view.actions, Parser):
            table[follows] = arenas.loaded_view.actions_for(controls)[follows]
        elif arenas.loaded_view.actions.space == lookup().space:  # most likely the usual table, inside some wrapper
            table[follows] = lookup().nearest(controls)[follows]


def _with_more_starts(config: GameConfig) -> GameConfig:
    game = table_of(config)
    assert game is not None
    starts = {name: start.model_copy(update={"weight": 1 / len(game.starts)}) for name, start in game.starts.items()}
    for name in _MORE_STARTS:
        starts[f"ready {name}"] = StartConfig(function=name, weight=1 / len(_MORE_STARTS))
    return config.model_copy(update={"rocket_league": game.model_copy(update={"starts": starts})})
