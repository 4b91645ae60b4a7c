"""The vector env for RocketSim and for RLGym's parts, which play on numpy, arena by arena."""

import numpy as np
import torch
from torch import Tensor

from scrimmage.core.spaces import GameSpec
from scrimmage.core.timesteps import RESET, STEP, EnvCommands
from scrimmage.games.generators import global_generators_restored
from scrimmage.games.roles import DEFAULT_ROLE
from scrimmage.rocket_league.game.arenas import StepResult
from scrimmage.rocket_league.game.host_arenas import HostArenas
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.game.starting import StartRequest
from scrimmage.rocket_league.vector.env import RocketLeagueEnv


class HostEnv(RocketLeagueEnv):
    """Picks from the same series as `DeviceEnv`, but draws a start only when a game needs it. It has one stage."""

    arenas: HostArenas

    def __init__(self, stages: RocketLeagueStages, spec: GameSpec, games: int, device: torch.device, why: str) -> None:
        arenas = HostArenas(stages, games, {}, spec.roles[DEFAULT_ROLE])
        super().__init__(stages, spec, arenas, device, is_in_a_run=False)
        self._why = why
        self._commands = EnvCommands.waiting(spec, games, len(stages.names))

    @property
    def why_not_capturable(self) -> str:
        return self._why

    def _play(self, actions: Tensor) -> StepResult:
        arenas = self.arenas
        is_reset = self._must_reset.cpu()
        commands = self._commands
        commands.kind[:] = np.where(is_reset.numpy(), RESET, STEP)
        commands.actions[DEFAULT_ROLE][:] = self._array(actions)
        commands.shared[:] = list(self._values.values())

        (series,) = self._series
        for_names = self._picker.draw(is_reset | torch.from_numpy(arenas.awaits_kickoff), is_reset)
        weights = torch.from_numpy(arenas.rules[0].start_weights(commands.shared.T))
        places = series.places(self._picker, weights, for_names).tolist()
        commands.seed[:] = self._picker.counters.numpy() % 2**32  # for what RLGym's parts draw

        def choose(row: int) -> StartRequest:
            return series.at(places[row])

        with global_generators_restored():  # RLGym's parts reseed them, and they belong to the caller
            return arenas.play(commands, choose)
