"""Chooses who acts under the local coordinator, and says how the run is laid out.

The choice follows from the config and the machine, and never from a timing, so that a run stays repeatable.
"""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from scrimmage.config.run import RunConfig
from scrimmage.core.schedules import peak
from scrimmage.core.spaces import GameSpec
from scrimmage.learners.config import PPOConfig, RolloutConfig
from scrimmage.learners.kinds import LearnerConfig
from scrimmage.policies.network import Network, is_critics
from scrimmage.training.ram import workers_can_act
from scrimmage.training.vector_defaults import gae_horizon

log = logging.getLogger(__name__)

MOST_TICKS_PER_REQUEST = 32  # of workers that act; a stop or a save waits for them

# Microseconds for a step on one core, roughly. `bench cores` measures them.
_BUILT_IN_GAME = 35.0
_OTHER_GAME = 150.0
_CONTROLLER_BESIDE_THE_NETWORK = 2.0
_FOR_EACH_WEIGHT = 1 / 30_000
_BUSIEST_CONTROLLER = 0.25  # the share of its time that acting may take. At 0.5, workers that act are 6% faster
# Learners of other kinds may have actors that another process cannot rebuild.
_KINDS_THAT_WORKERS_CAN_RUN = ("ppo", "a2c", "epo", "es")
_FEWEST_WORKERS_THAT_ACT = 2
_FEWEST_STEPS_PER_REQUEST = 256  # for each worker; with fewer, sending the weights costs more than acting does


class Layout(NamedTuple):
    """The processes and the games of a run."""

    workers: int
    games_per_worker: int
    workers_act: bool
    advice: str = ""

    def announce(self) -> None:
        if not self.workers:
            log.info("Games: %s", f"{self.games_per_worker}, in this process. {self.advice}".strip())
            return
        if self.workers == 1:
            workers = f"1 worker with {self.games_per_worker}."
            acting = "It acts for itself." if self.workers_act else "The controller acts for it."
        else:
            workers = f"{self.workers} workers with {self.games_per_worker} each."
            acting = "They act for themselves." if self.workers_act else "The controller acts for them."
        log.info("Games: %s", f"{workers} {acting} {self.advice}".strip())


def choose_layout(config: RunConfig, spec: GameSpec, networks: Iterable[Network]) -> Layout:
    """The layout for this config, with advice on it. `networks` must be on their device already."""
    advice = [_why_cores_are_idle(config)]
    if config.coordinator.games and config.coordinator.games_per_worker:
        advice.append("coordinator.games is set, so games_per_worker does not count.")
    if config.game.built_in:  # other games may leave most seats empty
        advice.append(if_trajectories_are_short(config.learner, config.games * spec.max_seats))
    workers_act = config.coordinator.acting == "workers"
    if config.coordinator.acting == "auto" and _would_outrun_the_controller(config, list(networks)):
        workers_act = workers_can_act(config, spec)
        if not workers_act:
            advice.append("They would be faster by themselves, but the memory is too small for that.")
    return Layout(config.workers, config.games_per_worker, workers_act, " ".join(filter(None, advice)))


def _would_outrun_the_controller(config: RunConfig, networks: list[Network]) -> bool:
    """Whether the workers would keep one thread so busy with acting that they would often wait for it."""
    learners = config.learners
    if config.workers < _FEWEST_WORKERS_THAT_ACT:
        return False
    if any(each.kind not in _KINDS_THAT_WORKERS_CAN_RUN for each in learners):
        return False
    if any(network.device.type != "cpu" for network in networks):
        return False
    iterations = [peak(each.steps_per_iteration) for each in learners if isinstance(each, RolloutConfig)]
    if any(steps < _FEWEST_STEPS_PER_REQUEST * config.workers for steps in iterations):
        return False
    weights = max(map(_weights_that_act, networks))
    controller = _CONTROLLER_BESIDE_THE_NETWORK + weights * _FOR_EACH_WEIGHT
    game = _BUILT_IN_GAME if config.game.built_in else _OTHER_GAME
    return config.workers * controller > _BUSIEST_CONTROLLER * game


def _weights_that_act(network: Network) -> int:
    return sum(parameter.numel() for name, parameter in network.named_parameters() if not is_critics(name))


def if_trajectories_are_short(learner: LearnerConfig, seats: int) -> str:
    """Advice if an iteration has fewer ticks than GAE looks ahead. Past its end, only the critic's estimate is left."""
    if not isinstance(learner, PPOConfig):
        return ""
    ticks = max(int(peak(learner.steps_per_iteration)) // seats, 1)
    horizon = gae_horizon(learner)
    if ticks >= horizon:
        return ""
    return (
        f"An iteration has only {ticks} ticks, and GAE looks about {horizon} ahead, so "
        f"learner.steps_per_iteration = {horizon * seats} may learn better."
    )


def _why_cores_are_idle(config: RunConfig) -> str:
    if config.coordinator.workers is not None:
        return ""
    limits = config.limits_on_workers()
    if config.workers == limits["cores"]:
        return ""
    if config.workers == limits["memory"]:
        return f"The cores could keep {limits['cores']} busy, but the memory is too small for that."
    key = "coordinator.games" if "games" in limits else "learner.steps_per_iteration"
    return f"The cores could keep {limits['cores']} busy, if {key} were larger."
