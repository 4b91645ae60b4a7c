"""Chooses where a run plays: as a vector game on the learner's device, or as host games.

The choice follows from the config and the machine, and never from a timing, so that a run stays repeatable.
"""

import logging
from typing import NamedTuple

import torch

from scrimmage.config.layers import format_setting, with_settings
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.ram import ram_limit
from scrimmage.core.spaces import GameSpec
from scrimmage.devices import cuda
from scrimmage.games.built_in import provided
from scrimmage.games.factory import GameRecipe
from scrimmage.training.layout import if_trajectories_are_short
from scrimmage.training.ram import check_host_games, check_vector_game
from scrimmage.training.vector_defaults import (
    Capacity,
    Chosen,
    choose_defaults,
    faster_settings,
    learner_of,
    power_of_two_within,
)

log = logging.getLogger(__name__)

_GAMES_ON_A_CPU = 256
_LARGEST_CARD = Capacity(games=32_768, ram=80 * 10**9)
# A GPU's speed is estimated from its RAM: 8 GiB give 4,096 games, and 24 GiB give 16,384.
_CARD_BYTES_FOR_A_GAME = 1_250_000
_WORTH_ADVISING = 4  # times as many games


class Placement(NamedTuple):
    """Where the games play, and how many there are."""

    is_vector: bool
    games: int
    config: RunConfig  # with the defaults that follow the device. The run goes on with this one, and saves it
    lines: tuple[str, ...] = ()

    def announce(self) -> None:
        for line in filter(None, self.lines):
            log.info("%s", line)


def choose_placement(
    config: RunConfig, recipe: GameRecipe, spec: GameSpec, device: torch.device, pending_steps: int = 0
) -> Placement:
    """Choose a vector game or host games. Raises UserError if the run cannot play as configured, or cannot fit.

    `recipe` has the views of the run's guests and teachers, and `device` is the learner's. `pending_steps` are those
    of the checkpoint that the run goes on from.
    """
    if spec.vector_games:
        check_it_suits_a_vector_env(config, spec)
        return _as_a_vector_game(config, spec, device, pending_steps)
    if config.coordinator.acting == "device":
        if reason := _why_it_cannot_play_on(device, recipe):
            raise UserError(f'coordinator.acting = "device", but {reason}. Set coordinator.acting = "auto".')
        return _as_a_vector_game(config, spec, device, pending_steps)
    explanation = ""
    if config.game.built_in and cuda.is_cuda(device):
        explanation = _why_it_stays_off_the_card(config, recipe) or _why_the_physics_cannot_use(device)
        if not explanation:
            return _as_a_vector_game(config, spec, device, pending_steps)
    check_host_games(config, spec, pending_steps)
    return Placement(False, config.games, config, (explanation,))


def games_on_a_card(config: RunConfig, recipe: GameRecipe, spec: GameSpec) -> int:
    """The number of games if the run were a vector game on the largest GPU. 0 if they would be host games."""
    if not spec.vector_games and (config.game.built_in is None or _why_it_stays_off_the_card(config, recipe)):
        return 0
    return choose_defaults(config, spec, _LARGEST_CARD)[0]


def check_it_suits_a_vector_env(config: RunConfig, spec: GameSpec) -> None:
    coordinator = config.coordinator
    if coordinator.kind != "local":
        raise UserError(
            f'A vector env plays in the trainer\'s own process, and coordinator.kind = "{coordinator.kind}" cannot do '
            'that. Set coordinator.kind = "local", or let game.factory return a single env.'
        )
    if coordinator.games not in (None, spec.vector_games):
        raise UserError(
            f"coordinator.games = {coordinator.games}, but the vector env has num_envs = {spec.vector_games}, which "
            "is its number of games. Change that where the env is made, and add --set coordinator.games=none."
        )


def _why_it_cannot_play_on(device: torch.device, recipe: GameRecipe) -> str:
    """Why the game cannot be a vector game on this device, as a clause. Empty if it can."""
    if recipe.game.built_in is None:
        return "only the built-in game and a Gymnasium VectorEnv can play on the learner's device"
    if device.type != "cpu" and not cuda.is_cuda(device):
        return f"the built-in game's physics run on CUDA or on a CPU, and this run is on {device.type}"
    reason: str = provided("host_reason")(recipe)
    return reason


def _why_it_stays_off_the_card(config: RunConfig, recipe: GameRecipe) -> str:
    """A message on why the built-in game stays on the CPU, and how to change that. Empty if it can use the GPU."""
    if reason := _why_it_cannot_play_on(cuda.DEVICE, recipe):
        fix = "Without that, they could play there."
    elif asked := config.coordinator.asks_for_host_games:
        reason = f"the config has {_listed(asked)}"
        fix = f"To play there, add --set {' '.join(format_setting(key, None) for key in asked)}"
    else:
        return ""
    return (
        f"The games stay on the CPU, because {reason}. One machine's cores play a few hundred thousand steps a "
        f"second at most, and a large card plays millions. {fix}"
    )


def _why_the_physics_cannot_use(device: torch.device) -> str:
    """A message if the GPU or its driver is too old for Warp, which needs newer ones than torch. Otherwise empty."""
    fault: str = provided("card_fault")(device)
    return fault and f"The games stay on the CPU, which is many times slower. {fault}"


def _as_a_vector_game(config: RunConfig, spec: GameSpec, device: torch.device, pending_steps: int) -> Placement:
    card_bytes = cuda.module().get_device_properties(device).total_memory if cuda.is_cuda(device) else None
    capacity = _capacity_of_a_card(card_bytes) if card_bytes else Capacity(_GAMES_ON_A_CPU, ram_limit())
    games, chosen = choose_defaults(config, spec, capacity)
    filled = with_settings(config, chosen)
    check_vector_game(filled, spec, games, pending_steps, card_bytes)
    lines = [
        f"Games: {games:,}, as one vector game on the {'CPU' if device.type == 'cpu' else 'GPU'}.",
        f"Chosen for that, and kept by the run: {_listed(chosen)}." if chosen else "",
        if_trajectories_are_short(learner_of(filled, spec), games * spec.max_seats),
    ]
    if spec.vector_games:
        lines.append(_if_workers_are_asked_for(config))
    elif card_bytes:
        lines.append(_what_would_be_faster(config, spec, games, capacity))
    return Placement(True, games, filled, tuple(lines))


def _capacity_of_a_card(card_bytes: int) -> Capacity:
    return Capacity(min(power_of_two_within(card_bytes / _CARD_BYTES_FOR_A_GAME), _LARGEST_CARD.games), card_bytes)


def _if_workers_are_asked_for(config: RunConfig) -> str:
    coordinator = config.coordinator
    if not coordinator.workers and not coordinator.games_per_worker and coordinator.acting in ("auto", "device"):
        return ""
    return "A vector env has its own num_envs, so coordinator.workers, games_per_worker and acting do not apply."


def _what_would_be_faster(config: RunConfig, spec: GameSpec, games: int, capacity: Capacity) -> str:
    more_games, faster = faster_settings(config, spec, capacity)
    if more_games < _WORTH_ADVISING * games:
        return ""
    settings = " ".join(format_setting(key, value) for key, value in faster.items())
    return f"So few games leave most of the card idle. This is faster, with fewer and larger updates: --set {settings}"


def _listed(settings: Chosen | dict[str, str | int]) -> str:
    return ", ".join(format_setting(key, value) for key, value in settings.items())
