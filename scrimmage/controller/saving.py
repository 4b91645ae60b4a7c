"""The controller's state as the parts of a checkpoint, and back. docs/checkpoints.md says what each part holds."""

from collections.abc import Mapping
from typing import Any

from scrimmage.controller.base import Controller
from scrimmage.core.state import State, generator_state, restore_generator


def pending_steps(controller: Controller[Any]) -> dict[str, int]:
    """By role: the steps that have been collected, and not yet learned from."""
    steps = {}
    for role, updater in controller.updaters.items():
        held = updater.pending.rollout.steps if updater.pending else 0
        steps[role] = controller.collector.steps_recorded(role) + held
    return steps


def save_parts(controller: Controller[Any], *, with_buffer: bool = True, with_pending: bool = True) -> dict[str, State]:
    """A snapshot. Without the pending data, its steps are not counted either."""
    learners = {role: updater.learner.state_dict() for role, updater in controller.updaters.items()}
    buffers = {role: state.pop("buffer", {}) for role, state in learners.items()}
    learners_pending = {role: state.pop("pending", {}) for role, state in learners.items()}
    matchmaker = controller.matchmaker.state_dict()
    matchmaker_pending = matchmaker.pop("pending")
    role_steps = dict(controller.role_steps)
    if not with_pending:
        role_steps = {role: role_steps[role] - steps for role, steps in pending_steps(controller).items()}

    parts: dict[str, State] = {}
    parts["policy"] = {role: network.snapshot() for role, network in controller.networks.items()}
    parts["training"] = {
        "role_steps": role_steps,
        "iteration": controller.iteration,
        "schedule_steps": controller.schedule_steps,
        "matchmaker": matchmaker,
        "acting_generator": generator_state(controller.acting_rng),
        **controller.collector.outliers_state(),
        "learners": learners,
    }
    if controller.league:
        parts["league"] = controller.league.state_dict()
    if with_buffer:
        parts["buffer"] = buffers
    if with_pending:
        parts["pending"] = {
            "collector": controller.collector.state_dict(),
            "updaters": {role: updater.state_dict() for role, updater in controller.updaters.items()},
            "learners": learners_pending,
            "matchmaker": matchmaker_pending,
            "tally": controller.tally.state_dict(),
        }
        if controller.saved_games:
            parts["pending"]["saved_games"] = controller.saved_games
    return parts


def load_parts(controller: Controller[Any], parts: Mapping[str, State], snapshots: Mapping[str, State]) -> int:
    """Continue from `save_parts`, before `start`. Returns how many open episodes have no game any more."""
    collector = controller.collector
    training = parts["training"]
    pending = parts.get("pending")
    controller.role_steps = {role: training["role_steps"][role] for role in controller.role_steps}
    controller.iteration = training["iteration"]
    controller.schedule_steps = training["schedule_steps"]
    controller.follow_schedules()
    controller.matchmaker.load_state_dict(training["matchmaker"] | {"pending": pending and pending["matchmaker"]})
    restore_generator(controller.acting_rng, training["acting_generator"])
    collector.load_outliers(training)

    for role, updater in controller.updaters.items():
        updater.learner.network.restore(parts["policy"][role])
        optional = {
            "buffer": parts.get("buffer", {}).get(role, {}),
            "pending": pending["learners"][role] if pending else {},
        }
        updater.learner.load_state_dict(training["learners"][role] | optional)
        updater.load_state_dict(pending["updaters"][role] if pending else {})
    if controller.league and "league" in parts:
        controller.league.load_state_dict(parts["league"], snapshots)
    if not pending:
        return 0
    controller.saved_games = pending.get("saved_games")
    controller.tally.load_state_dict(pending["tally"])
    displaced: int = collector.load_state_dict(pending["collector"])
    return displaced
