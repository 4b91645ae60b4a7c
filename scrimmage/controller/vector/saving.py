"""The open episodes of a vector game, as a part of a checkpoint, and back."""

from collections.abc import Container

import torch

from scrimmage.controller.vector.game import VectorGame
from scrimmage.controller.vector.seating import NO_DEAL, Deal
from scrimmage.controller.vector.stepper import Stepper
from scrimmage.core.state import State
from scrimmage.metrics.episodes import EpisodeMetrics
from scrimmage.policies.network import Tensors


def episodes_state(stepper: Stepper, game: VectorGame) -> State:
    """Copies, on the device. The sums for the metrics and the league are there even if the game has no state."""
    seating = stepper.seating
    return {
        "game": None if stepper.is_midway else game.state_dict(),
        "deals": [seating.older.to_json(), seating.newest.to_json()],
        "tensors": {
            part: {name: each.clone() for name, each in own.items()} for part, own in stepper.tensors().items()
        },
        "stats": stepper.scoreboard.stats_state(),
        "trial_stats": stepper.trials.stats_state(),
    }


def saved_deals(saved: State | None) -> tuple[Deal, Deal]:
    """The older and the newest."""
    older, newest = map(Deal.from_json, saved["deals"]) if saved else (NO_DEAL, NO_DEAL)
    return older, newest


def load_episodes(stepper: Stepper, game: VectorGame, actors: Container[str], saved: State | None) -> str | None:
    """Load an `episodes_state`. If that fails, returns a sentence that says why, and no deal is in play."""
    if saved is None:
        return "They were host games, and the games are now one vector game."
    if saved["game"] is None:
        return "The env has no state_dict, or it had failed when the run was saved."
    seating = stepper.seating
    older, newest = saved_deals(saved)
    if any(opponent.actor not in actors for opponent in older.opponents + newest.opponents):
        return "One of their opponents is gone."
    if saved["tensors"]["games"]["is_active"].shape != seating.opponent.shape:
        return "The number of games or of seats has changed."

    seating.older, seating.newest = older, newest
    stepper.acting.apply_deal()
    cause = _load_tensors(stepper, game, saved)
    if cause is not None:
        seating.older = seating.newest = NO_DEAL
    return cause


def report_ended_episodes(stepper: Stepper, actors: Container[str], saved: State, tally: EpisodeMetrics) -> None:
    """If the open episodes cannot continue, those that had ended since the last review still count."""
    opponents = [each for deal in saved_deals(saved) for each in deal.opponents if each.actor in actors]
    stats = {tuple(each["names"]): each["sums"] for each in saved["stats"]}
    stepper.scoreboard.report(saved["tensors"]["scoreboard"], stats, opponents, tally)
    aborted, *_ = saved["tensors"]["faults"]["counts"]
    tally.add_up("episodes_aborted", int(aborted.sum()))


def _load_tensors(stepper: Stepper, game: VectorGame, saved: State) -> str | None:
    scoreboard = saved["tensors"]["scoreboard"]
    records = stepper.scoreboard.fit_records(scoreboard["records"])
    arrays = saved["tensors"] | {"scoreboard": scoreboard | {"records": records}}
    tensors = stepper.tensors()
    if _shapes(tensors) != _shapes(arrays):
        return "The game's columns, or what a player remembers, have changed."
    if not game.load_state_dict(saved["game"]):
        return "The game has changed, and cannot go on from its saved state."
    for part, own in tensors.items():
        for name, tensor in own.items():
            tensor.copy_(torch.from_numpy(arrays[part][name]))
    stepper.scoreboard.load_stats(saved["stats"])
    stepper.trials.load_stats(saved["trial_stats"])
    return None


def _shapes(parts: dict[str, Tensors]) -> dict[tuple[str, str], tuple[int, ...]]:
    return {(part, name): tuple(each.shape) for part, own in parts.items() for name, each in own.items()}
