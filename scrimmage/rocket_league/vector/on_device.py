"""The vector env whose whole state is tensors. A step makes no transfer and no wait, and a save is a copy."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import torch
from torch import Tensor

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array, State
from scrimmage.games.roles import DEFAULT_ROLE
from scrimmage.rocket_league.arrays import to_device, to_host, write_where
from scrimmage.rocket_league.game.arenas import Arenas, StartInfo, StepResult
from scrimmage.rocket_league.game.saving import restore, snapshot
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.parts.calling import TABLE, leaves
from scrimmage.rocket_league.vector.env import RocketLeagueEnv
from scrimmage.rocket_league.vector.starts import StartPool


class DeviceEnv(RocketLeagueEnv):
    """Plays in Warp. Each stage has a pool of starts, which is drawn when the run enters the stage."""

    def __init__(
        self, stages: RocketLeagueStages, spec: GameSpec, games: int, device: torch.device, *, is_in_a_run: bool
    ) -> None:
        arenas = Arenas(stages, games, spec.roles[DEFAULT_ROLE], device)
        super().__init__(stages, spec, arenas, device, is_in_a_run=is_in_a_run)
        self._pools: dict[int, StartPool] = {}  # by stage
        self._shared: Tensor = to_device(np.array(list(self._values.values()), np.float64), device)
        self._every_game: Tensor = to_device(np.ones(games, np.bool_), device)

    @property
    def why_not_capturable(self) -> str:
        names = [f"{TABLE}.{name}" for name in self.arenas.parts.on_host]
        if not names:
            return ""
        kilobytes = sum(block.nbytes for block in self.arenas.state.blocks()) / 1e3
        needs = "needs" if len(names) == 1 else "need"
        return (
            f"{' and '.join(names)} {needs} numpy, so every step waits for the card and downloads {kilobytes:,.0f} kB "
            "(a part with the decorator any_array stays on the card)"
        )

    def state_dict(self) -> dict[str, Tensor]:
        """Copies on the device, by name. The pools are left out, since they follow from their series."""
        if not self._is_seeded:
            return {}
        numbers = {"seed": self._series[0].seed, "calls": self._calls}
        numbers |= {"steps": int(self._values["steps"]), "stage": self._stage}
        numbers |= {f"renewed {stage}": series.renewed for stage, series in enumerate(self._series)}
        state = {name: torch.full((1,), number, device=self.device) for name, number in numbers.items()}
        return _flattened(state | snapshot(self._live_state()) | {"arenas": self.arenas.state_dict()})

    def load_state_dict(self, state: Mapping[str, Any]) -> Array:
        """Go on from a `state_dict` of any device, in tensors or arrays. Returns whose episodes continue, [games].

        The next step resets the other games. With another number of games, that is all of them.
        """
        saved = _nested({name: to_host(array) for name, array in state.items()})
        if not {"seed", "calls", "steps", "stage", "counters", "arenas"} <= saved.keys():
            raise UserError("This is no state of the built-in game. Give what its state_dict() returned after a reset.")
        for stage, series in enumerate(self._series):
            series.seed = saved["seed"].item()
            series.renewed = saved.get(f"renewed {stage}", np.array(0)).item()
        self._calls = saved["calls"].item()
        if not self._is_followed:
            stage = min(saved["stage"].item(), len(self._series) - 1)
            self._follow(self._stages.values(saved["steps"].item(), stage))
        self._is_seeded = True

        games = np.arange(self.num_envs)
        goes_on = np.zeros(self.num_envs, np.bool_)
        stages = {self._stage}
        if len(saved["counters"]) == self.num_envs:
            restore(self._live_state(), saved, games)
            goes_on = self.arenas.load_state_dict(saved["arenas"], games, may_go_on=~goes_on)
            stages |= set(saved["arenas"]["stage"][goes_on].tolist())
            goes_on |= saved["must_reset"]  # those had no open episode to lose
        else:
            self._picker.seed(saved["counters"].max() + games)
        self._must_reset |= to_device(~goes_on, self.device)
        self.arenas.stages_in_play = sorted(stages)
        self._prepare_starts()
        return goes_on

    def _live_state(self) -> State:
        return {"counters": self._picker.counters, "for_sizes": self._picker.for_sizes, "must_reset": self._must_reset}

    def _follow(self, shared: Mapping[str, float]) -> None:
        before = self._values
        super()._follow(shared)
        for column, (name, value) in enumerate(self._values.items()):
            if value != before[name]:
                self._shared[column].fill_(value)  # unlike an assignment, this uploads nothing

        arenas = self.arenas
        if self._is_seeded and arenas.stages_in_play != [self._stage]:
            # This waits for the GPU, but only until the last episodes of earlier stages have ended.
            stages = arenas.stage.masked_fill(self._must_reset, self._stage).cpu().unique().tolist()
            arenas.stages_in_play = sorted({self._stage, *stages})
            self._prepare_starts()

    def _prepare_starts(self) -> None:
        for stage in self.arenas.stages_in_play:
            if stage in self._pools:
                self._pools[stage].catch_up()
            else:
                self._pools[stage] = StartPool(self._series[stage], self.arenas, stage)

    def _play(self, actions: Tensor) -> StepResult:
        is_reset = self._must_reset
        self.arenas.set_shared_values(self._shared, self._stage, is_reset, self._every_game)
        return self.arenas.step(actions, ~is_reset, is_reset, self._set_starts)

    def _set_starts(self, has_begun: Tensor, is_reset: Tensor) -> StartInfo:
        """A later kickoff of a match comes from the stage that the match began in."""
        arenas = self.arenas
        for_names = self._picker.draw(has_begun, is_reset)
        by_stage = []
        for stage in arenas.stages_in_play:
            is_in = has_begun & (arenas.stage == stage)
            weights = arenas.rules[stage].start_weights(arenas.shared.T)
            places = self._series[stage].places(self._picker, weights, for_names)
            by_stage.append((is_in, self._pools[stage].set_where(is_in, places)))
        (_, kickoffs), *others = by_stage
        for is_in, own in others:
            for of_all, of_the_stage in zip(kickoffs, own, strict=True):
                write_where(of_all, is_in, of_the_stage)
        return kickoffs


def _flattened(state: State) -> dict[str, Tensor]:
    """Each leaf under its path. A name may have slashes of its own, which are escaped as in a URL."""
    return {"/".join(quote(name, safe=" :") for name in path): leaf for path, leaf in leaves(state).items()}


def _nested(by_path: Mapping[str, Array]) -> State:
    state: State = {}
    for path, leaf in by_path.items():
        *folders, name = map(unquote, path.split("/"))
        node = state
        for folder in folders:
            node = node.setdefault(folder, {})
        node[name] = leaf
    return state
