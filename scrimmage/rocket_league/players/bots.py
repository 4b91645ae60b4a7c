"""Any player, as a bot that drives one car in the user's own code."""

from pathlib import Path

import numpy as np

from scrimmage.checkpoints.named import is_script
from scrimmage.checkpoints.trust import trusting
from scrimmage.core import columns
from scrimmage.core.columns import Columns
from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace
from scrimmage.core.state import Array
from scrimmage.league.players import read_teacher
from scrimmage.policies.actors import Actor, NetworkActor, RandomActor
from scrimmage.policies.snapshots import rebuild
from scrimmage.rocket_league.parts.actions import ACTIONS
from scrimmage.rocket_league.physics.geometry import MOST_CARS_A_TEAM
from scrimmage.rocket_league.players.guests import finder_for
from scrimmage.rocket_league.players.saved_views import required_view, with_room_for
from scrimmage.rocket_league.players.yardsticks import default_view
from scrimmage.rocket_league.runtime.driver import Bot


def load_bot(player: str | Path, sample: bool = False, seed: int | None = None, *, trust: bool = False) -> Bot:
    """A run, a checkpoint, Necto's or Nexto's file, "ball_chaser" or "random", with its own view.

    It takes its most likely action, or with `sample` draws one, by `seed`.
    `trust` lets a run from elsewhere run the code of its network and its view.
    """
    name = str(player)
    if is_script(name):
        raise UserError(f"{name} is a script, which has no view of its own. Call it yourself, with an observation.")
    rng = np.random.default_rng(seed)
    if name.lower() == "random":
        view = default_view()
        return Bot(view, _ActorPolicy(RandomActor(ActionSpace.discrete(ACTIONS)), rng), finder_for(view))
    with trusting(trust):
        saved = read_teacher(name)
        view, saved = with_room_for(MOST_CARS_A_TEAM, required_view(name, saved), saved)
        (snapshot,) = saved.networks.values()
        network = rebuild(snapshot)
        actor = NetworkActor(network, deterministic=network.is_greedy or not sample)
        bot = Bot(view, _ActorPolicy(actor, rng), finder_for(view))
        bot.prepare(1)
    return bot


class _ActorPolicy:
    def __init__(self, actor: Actor, rng: np.random.Generator) -> None:
        self._actor = actor
        self._rng = rng

    def reset(self) -> None:
        self._state = columns.allocate(self._actor.state_columns, 1)

    def act(self, seen: Columns) -> Array:
        action, _, self._state = self._actor.act(seen, self._state, self._rng)
        return action
