"""Chooses where a run plays: as a vector game on the learner's device, or as host games.

The choice follows from the config and the machine, and never from a timing, so that a run stays repeatable.
"""

import logging
from typing import NamedTuple

import torch

from scrimmage.config.layers import format_setting, with_settings
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.spaces import GameSpec
from scrimmage.devices import cuda
from scrimmage.games.built_in import provided
from scrimmage.games.factory import GameRecipe
from scrimmage.training.layout import if_trajectories_are_short
from scrimmage.training.vector_defaults import Chosen, choose_defaults, faster_settings, learner_of, power_of_two_within

log = logging.getLogger(__name__)

_GAMES_ON_A_CPU = 256
_GAMES_ON_THE_LARGEST_CARD = 32_768
# A card's memory stands for its size: 8 GiB give 4,096 games, and 24 GiB give 16,384.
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


def choose_placement(config: RunConfig, recipe: GameRecipe, spec: GameSpec, device: torch.device) -> Placement:
    """`recipe` has the views of the run's guests and teachers, and `device` is the learner's."""
    if spec.vector_games:
        _check_it_suits_a_vector_env(config, spec)
        return _as_a_vector_game(config, spec, device)
    if config.coordinator.acting == "device":
        if reason := _why_it_cannot_play_on(device, recipe):
            raise UserError(f'coordinator.acting = "device", but {reason}. Set coordinator.acting = "auto".')
        return _as_a_vector_game(config, spec, device)
    if config.game.built_in is None or not cuda.is_cuda(device):
        return Placement(False, config.games, config)
    reason, fix = _why_it_stays_off_the_card(config, recipe, device)
    if not reason:
        return _as_a_vector_game(config, spec, device)
    line = (
        f"The games stay on the CPU, because {reason}. One machine's cores play a few hundred thousand steps a "
        f"second at most, and a large card plays millions. {fix}"
    )
    return Placement(False, config.games, config, (line,))


def _check_it_suits_a_vector_env(config: RunConfig, spec: GameSpec) -> None:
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
    """A clause, or nothing if this is the built-in game and can be a vector game there."""
    if recipe.game.built_in is None:
        return "only the built-in game and a Gymnasium VectorEnv can play on the learner's device"
    if device.type != "cpu" and not cuda.is_cuda(device):
        return f"the built-in game's physics run on CUDA or on a CPU, and this run is on {device.type}"
    reason: str = provided("host_reason")(recipe)
    return reason


def _why_it_stays_off_the_card(config: RunConfig, recipe: GameRecipe, device: torch.device) -> tuple[str, str]:
    """A clause, and a sentence on what would be faster. Both are empty if nothing keeps it off."""
    coordinator = config.coordinator
    if reason := _why_it_cannot_play_on(device, recipe):
        return reason, "Without that, they could play there."
    asked: dict[str, str | int] = {}
    if coordinator.kind != "local":
        asked["coordinator.kind"] = coordinator.kind
    if coordinator.workers:
        asked["coordinator.workers"] = coordinator.workers
    if coordinator.acting != "auto":
        asked["coordinator.acting"] = coordinator.acting
    if not asked:
        return "", ""
    defaults = " ".join(f"{key}=none" for key in asked)
    return f"the config has {_listed(asked)}", f"To play there, add --set {defaults}"


def _as_a_vector_game(config: RunConfig, spec: GameSpec, device: torch.device) -> Placement:
    most_games = _games_that_fill(device)
    games, chosen = choose_defaults(config, spec, most_games)
    filled = with_settings(config, chosen)
    lines = [
        f"Games: {games:,}, as one vector game on {_name_of(device)}.",
        f"Chosen for that, and kept by the run: {_listed(chosen)}." if chosen else "",
        if_trajectories_are_short(learner_of(filled, spec), games * spec.max_seats),
    ]
    if spec.vector_games:
        lines.append(_if_workers_are_asked_for(config))
    elif cuda.is_cuda(device):
        lines.append(_what_would_be_faster(config, spec, games, most_games))
    return Placement(True, games, filled, tuple(lines))


def _games_that_fill(device: torch.device) -> int:
    if not cuda.is_cuda(device):
        return _GAMES_ON_A_CPU
    memory = cuda.module().get_device_properties(device).total_memory
    return min(power_of_two_within(memory / _CARD_BYTES_FOR_A_GAME), _GAMES_ON_THE_LARGEST_CARD)


def _if_workers_are_asked_for(config: RunConfig) -> str:
    coordinator = config.coordinator
    if not coordinator.workers and not coordinator.games_per_worker and coordinator.acting in ("auto", "device"):
        return ""
    return "A vector env has its own num_envs, so coordinator.workers, games_per_worker and acting do not apply."


def _what_would_be_faster(config: RunConfig, spec: GameSpec, games: int, most_games: int) -> str:
    more_games, faster = faster_settings(config, spec, most_games)
    if more_games < _WORTH_ADVISING * games:
        return ""
    settings = " ".join(format_setting(key, value) for key, value in faster.items())
    return f"So few games leave most of the card idle. This is faster, with fewer and larger updates: --set {settings}"


def _name_of(device: torch.device) -> str:
    return "the CPU" if device.type == "cpu" else "the GPU"


def _listed(settings: Chosen | dict[str, str | int]) -> str:
    return ", ".join(format_setting(key, value) for key, value in settings.items())
