"""Baseline players, wrapped as networks: Necto and Nexto from the user's own files, and the ball-chaser.

Checkpoints name this module and its classes `Chaser` and `Scripted`, so renaming any of them needs a migration.
"""

import hashlib
import io
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace, ObsSpace, Part, RoleSpec
from scrimmage.core.state import State
from scrimmage.games.roles import DEFAULT_ROLE
from scrimmage.league.players import BuiltInPlayers, SavedBot
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.network import Network
from scrimmage.policies.snapshots import without_critic
from scrimmage.rocket_league.parts.actions import ACTIONS
from scrimmage.rocket_league.parts.factory import PartSpec
from scrimmage.rocket_league.parts.observations.default import OWN_CAR
from scrimmage.rocket_league.physics.columns import VISIBLE_COLUMNS
from scrimmage.rocket_league.players import chaser, necto
from scrimmage.rocket_league.players.view import View

# TorchScript can hold code, so only the files with these hashes are loaded.
_BY_HASH = {
    "137f94924afb0402af7ae9f12b7f2d7e47adff962afad4dbed7bf864c34c542b": "necto",
    "bf5343b5eeacac6bf7cdb75dac4a5c14ba0f94d820eae75f00a211b6119d69fa": "nexto",
}
_MOST_BYTES = 20_000_000
_ROWS_AT_ONCE = 50  # a larger batch outgrows the cache, and takes half as long again for each row
_SURE = 20.0  # the logit of the ball-chaser's one choice


class Yardsticks(BuiltInPlayers):
    def read_file(self, file: Path) -> SavedBot:
        return _necto_or_nexto(file)

    def script_for(self, roles: Iterable[RoleSpec]) -> Callable[..., Any]:
        for role in roles:
            if not chaser.can_play(role):
                raise UserError(
                    f"ball_chaser needs Rocket League's DefaultObs and 90 lookup actions, but this game has {role}. "
                    "Choose another opponent, or write a script for these spaces."
                )
        return chaser.chase

    def script_as_network(self) -> SavedBot:
        return _as_saved(default_view(), "Chaser", {})


def default_view(team_size: int = 3) -> View:
    """RLGym's stock parts, with room for teams of this size."""
    role = RoleSpec(ObsSpace.vector(OWN_CAR + 2 * team_size * VISIBLE_COLUMNS), ActionSpace.discrete(ACTIONS))
    return View(PartSpec("default", {}), PartSpec("lookup", {}), team_size, team_size, spaces=role.to_json())


def _necto_or_nexto(file: Path) -> SavedBot:
    """Whichever of the two the file holds. Nexto always takes its likeliest action, and scripts its kickoffs."""
    name, _ = _load(file.resolve())
    rows = necto.necto_table()
    actions = PartSpec("table", {"rows": rows}) if name == "necto" else PartSpec("lookup", {})
    parts = Part(("query",), (necto.FEATURES + 8,)), Part(("entities",), (necto.ENTITIES, necto.FEATURES))
    role = RoleSpec(ObsSpace(parts), ActionSpace.discrete(len(rows) if name == "necto" else ACTIONS))
    view = replace(
        default_view(necto.TEAM_SIZE),
        observation=PartSpec(name, {}),
        actions=actions,
        tick_skip=necto.TICK_SKIP,
        action_delay=necto.DELAY,
        spaces=role.to_json(),
        scripted_kickoff=name == "nexto",
    )
    return _as_saved(view, "Scripted", {"file": file.resolve().as_posix()}, is_greedy=name == "nexto")


class _Player(nn.Module):
    """A `policy.module` with no weights of its own, which computes on the CPU. As a critic it returns 0."""

    def __init__(self, space: ObsSpace, outputs: int) -> None:
        super().__init__()
        self._space = space
        self._outputs = outputs

    def forward(self, obs: Tensor) -> Tensor:
        if self._outputs == 1:
            return obs.new_zeros(len(obs), 1)
        return self.logits(obs.cpu()).to(obs.device)

    def logits(self, obs: Tensor) -> Tensor:
        raise NotImplementedError


class Chaser(_Player):
    def logits(self, obs: Tensor) -> Tensor:
        actions = chaser.chase(obs.numpy(), None, np.random.default_rng(0))
        return _SURE * nn.functional.one_hot(torch.from_numpy(actions).long(), ACTIONS).float()


class Scripted(_Player):
    """Necto or Nexto. A run that copies it keeps the file's path, and none of its weights."""

    def __init__(self, space: ObsSpace, outputs: int, file: str) -> None:
        super().__init__(space, outputs)
        self._file = Path(file)

    def logits(self, obs: Tensor) -> Tensor:
        return torch.cat([self._logits_of(rows) for rows in obs.split(_ROWS_AT_ONCE)])

    def _logits_of(self, obs: Tensor) -> Tensor:
        _, model = _load(self._file)
        parts = self._space.view(obs)
        is_there = parts["entities"][..., :5].any(dim=2)  # the first five features say what an entity is
        is_there[:, 0] = True
        logits = torch.empty(len(obs), self._outputs)
        # The model's own mask does not fully hide an entity, so absent cars are removed from the input.
        patterns, pattern_of_row = is_there[:, : necto.CARS].unique(dim=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            rows = pattern_of_row == number
            is_kept = torch.cat([pattern, torch.ones(necto.ENTITIES - necto.CARS, dtype=torch.bool)])
            entities = parts["entities"][rows][:, is_kept]
            with torch.no_grad(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
                outputs, _ = model((parts["query"][rows, None], entities, torch.zeros(entities.shape[:2])))
            logits[rows] = outputs if isinstance(outputs, Tensor) else _of_all_combinations(outputs)
        return logits


def _of_all_combinations(choices: list[Tensor]) -> Tensor:
    """From the logits of Necto's five independent choices, each [rows, 1, n], to logits for its table's rows."""
    logits = choices[0].flatten(1)
    for choice in choices[1:]:
        logits = (logits[:, :, None] + choice).flatten(1)
    return logits


def _as_saved(view: View, module: str, kwargs: State, *, is_greedy: bool = False) -> SavedBot:
    config = PolicyConfig(hidden=[], module=f"{__name__}:{module}", kwargs=kwargs)
    snapshot = without_critic(Network(view.role, config).snapshot())
    return SavedBot(None, {DEFAULT_ROLE: snapshot | {"is_greedy": is_greedy}}, view.to_json())


@cache
def _load(file: Path) -> tuple[str, Any]:
    """The bot's name and its model. The bytes that are hashed are the bytes that are loaded."""
    if not file.is_file():
        raise UserError(f"There is no file {file}. Put Necto's or Nexto's back there.")
    data = file.read_bytes() if file.stat().st_size <= _MOST_BYTES else b""
    name = _BY_HASH.get(hashlib.sha256(data).hexdigest())
    if name is None:
        raise UserError(
            f"{file} is not loaded: its SHA-256 is not that of necto-model.pt or nexto-model.pt from "
            "github.com/Rolv-Arild/Necto, and such a file can hold code. Fetch that again. If it is a policy of "
            "rlgym-ppo or rlgym-learn-algos, use `scrimmage import`."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch calls TorchScript deprecated
        return name, torch.jit.load(io.BytesIO(data), map_location="cpu")
