"""Makes the learner that a config asks for."""

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import GameSpec
from scrimmage.learners.a2c import A2C
from scrimmage.learners.base import Learner
from scrimmage.learners.config import A2CConfig, AnyLearner, CustomConfig, EPOConfig
from scrimmage.learners.custom import Custom
from scrimmage.learners.epo import EPO
from scrimmage.learners.es.config import ESConfig
from scrimmage.learners.es.learner import ES
from scrimmage.learners.ppo import PPO
from scrimmage.policies.config import Genome
from scrimmage.policies.network import Network


def genome_of(config: AnyLearner) -> Genome | None:
    return Genome(config.population, config.gene_size, config.conditioning) if isinstance(config, EPOConfig) else None


def make_learner(
    config: AnyLearner, network: Network, spec: GameSpec, rng: np.random.Generator, threads: int
) -> Learner:
    if isinstance(config, ESConfig):
        return ES(config, network, rng, one_side=_plays_one_side(config, spec))
    if isinstance(config, EPOConfig):
        return EPO(config, network, rng, threads, one_side=_plays_one_side(config, spec))
    if isinstance(config, CustomConfig):
        return Custom(config, network, rng)
    return (A2C if isinstance(config, A2CConfig) else PPO)(config, network, rng, threads)


def _plays_one_side(config: ESConfig | EPOConfig, spec: GameSpec) -> bool:
    """Against itself a variant always breaks even. But teams in a game that names no winner may well cooperate."""
    needs_a_rival = len(spec.roles) == 1 and (spec.knows_winner or config.fitness == "win")
    if config.fitness == "win" and (spec.teams < 2 or (needs_a_rival and config.sides == "all")):
        raise UserError(
            'learner.fitness = "win" needs an opposing team, and sides other than "all". Use "return", or name the '
            "teams with game.team."
        )
    return spec.teams > 1 and (config.sides == "one" or (config.sides == "auto" and needs_a_rival))
