"""The boundary between the controller and an algorithm."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from scrimmage.buffers.recording import Recording
from scrimmage.core.errors import UserError
from scrimmage.core.lineups import EpisodeRequest, Performance
from scrimmage.core.schedules import Schedule, value_at
from scrimmage.core.spaces import GameSpec, RoleSpec
from scrimmage.core.state import State
from scrimmage.learners.teacher import Teacher
from scrimmage.metrics.episodes import SPREADS
from scrimmage.metrics.log import Metrics
from scrimmage.policies.actors import LiveActor, NetworkActor
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.network import Network

# The run itself logs these, so a user's learner cannot log under their names.
RUN_METRICS = (
    *("iteration", "steps", "steps_per_second", "stage", "episodes", "episodes_aborted"),
    *("collectors", "steps_dropped"),  # under Ray
    *(name + suffix for name in SPREADS for suffix in ("", "_std", "_min", "_max")),
)


class Setup(NamedTuple):
    """What a run gives each learner, beside its config and its network."""

    game: GameSpec
    rng: np.random.Generator  # for this learner alone
    threads: int = 1
    teacher: Teacher | None = None  # only a learner that follows gradients can have one
    teacher_weight: Schedule = 0.0
    imitation_steps: int = 0
    is_vector: bool = False  # the game plays on the learner's device, so `overlap` is off by default


class Learner(ABC):
    """Trains one role. `steps` is always the run's step count, which schedules follow.

    The defaults suit a learner that learns from rollouts. One that tries variants of its policy, as ES and EPO do,
    also asks for their episodes and gets their results.
    """

    overlaps = False  # whether `learn` may run beside the collecting of the next iteration
    # A round is a fixed list of episodes, such as an ES generation. No role learns until all of them are played.
    in_rounds = False

    def __init__(self, config: Any, network: Network, setup: Setup) -> None:
        self.config = config
        self.network = network  # the policy as trained so far
        self.rng = setup.rng
        self.recording = Recording(state_columns=network.state_columns)

    @classmethod
    def make_network(cls, config: Any, role: RoleSpec, policy: PolicyConfig, seed: int, *, bf16: bool) -> Network:
        """A new network of the kind that it trains."""
        return Network(role, policy, seed, bf16=bf16)

    def steps_wanted(self, steps: int) -> int:
        """How many steps the next update needs."""
        return round(value_at(self.config.steps_per_iteration, steps))

    @abstractmethod
    def learn(self, rollout: Any, steps: int) -> Metrics:
        """Update the network from what `recording` asked for, and return metrics. If it raises, nothing has changed."""

    @abstractmethod
    def state_dict(self) -> State:
        """Its state, without the network. What is under "buffer" and "pending" may be left out of a checkpoint."""

    @abstractmethod
    def load_state_dict(self, state: State) -> None:
        """Go on from a `state_dict`. The network has been restored already, from `played_network`."""

    def reconfigure(self, config: Any) -> None:
        """Go on with a stage's config. It differs only in keys that take a schedule."""
        self.config = config

    def forget_fitness(self) -> None:  # noqa: B027
        """The game or the opponents have changed, so later results cannot be compared with earlier ones."""

    def actor(self, network: Network) -> LiveActor:
        """The actor that plays its seats. `network` is its own, or with overlap a copy."""
        return NetworkActor(network)

    def played_network(self) -> Network:
        """The policy that is evaluated, and that a checkpoint offers to its readers."""
        return self.network

    def next_request(self) -> EpisodeRequest | None:
        """The episodes that it wants played next. None when its round has no more."""
        return EpisodeRequest()

    def take(self, performance: Performance) -> None:  # noqa: B027
        """Take the result of one variant's episode. An aborted episode is played again first."""

    def round_progress(self) -> float:
        """The share of its round that has been played."""
        return 0.0

    def end_round(self) -> None:  # noqa: B027
        """Called when all requests have been played. All roles then learn, unless a learner has new requests."""

    def end_iteration(self) -> Metrics:
        """Called when its rollout is taken, in the collecting thread, while no update of its own runs."""
        return {}


def plays_one_side(fitness: str, sides: str, game: GameSpec) -> bool:
    """Whether a variant on trial plays one team, against another variant, or else all teams.

    Against itself a variant always breaks even. But teams in a game that names no winner may well cooperate.
    """
    needs_a_rival = len(game.roles) == 1 and (game.knows_winner or fitness == "win")
    if fitness == "win" and (game.teams < 2 or (needs_a_rival and sides == "all")):
        raise UserError(
            'learner.fitness = "win" needs an opposing team, and sides other than "all". Use "return", or name the '
            "teams with game.team."
        )
    if game.teams < 2:
        return False
    return sides == "one" or (sides == "auto" and needs_a_rival)
