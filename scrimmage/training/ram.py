"""Refuses a run that cannot fit in the RAM or on the GPU, and names the settings to lower."""

from collections.abc import Callable
from functools import partial
from typing import Any

from scrimmage.config.layers import format_setting, with_settings
from scrimmage.config.run import RunConfig
from scrimmage.core.commands import as_typed
from scrimmage.core.errors import UserError
from scrimmage.core.nvidia import find_card
from scrimmage.core.ram import ram_limit
from scrimmage.core.schedules import peak
from scrimmage.core.spaces import GameSpec
from scrimmage.learners.config import GPU_SLICE_SIZE, GradientConfig
from scrimmage.training import ram_needs
from scrimmage.training.ram_needs import NUM_ENVS, PENDING, Needs, key_of, slice_rows

Estimate = Callable[[RunConfig], Needs]

_COMFORTABLE_SHARE = 0.5  # of the RAM; the estimate is a lower bound, and other programs need some too
_SHARE_FOR_PENDING_STEPS = 0.25
_MOST_HALVINGS = 200
_TICKS_WORTH_KEEPING = 32  # in an iteration
_REMEDIES = {
    "coordinator.acting": "Let the controller act, as workers that act take",
    PENDING: "Leave out the checkpoint's steps that have not been learned from, which take",
}


def check_ram(config: RunConfig, spec: GameSpec, pending_steps: int = 0) -> None:
    """Raise UserError, with the key to lower, if the run cannot fit. This is before its device is known.

    `pending_steps` are those of the checkpoint that the run goes on from.
    """
    try:
        check_host_games(config, spec, pending_steps)
    except UserError:
        if not _may_be_a_vector_game(config, spec):
            raise
        # The networks are built on the CPU. The rest is checked when the run has been placed.
        _check(config, spec, partial(ram_needs.of_networks, spec=spec))


def check_host_games(config: RunConfig, spec: GameSpec, pending_steps: int) -> None:
    _check(config, spec, partial(ram_needs.of_host_games, spec=spec, pending_steps=pending_steps))


def check_vector_game(
    config: RunConfig, spec: GameSpec, games: int, pending_steps: int, card_bytes: int | None
) -> None:
    """As `check_ram`, for a vector game. `card_bytes` is the size of the GPU's RAM, or None with no GPU."""

    def estimate(changed: RunConfig) -> Needs:
        count = changed.coordinator.games or games
        return ram_needs.of_a_vector_game(changed, spec, count, pending_steps, is_on_a_card=bool(card_bytes))

    _check(with_settings(config, {} if spec.vector_games else {"coordinator.games": games}), spec, estimate, card_bytes)


def workers_can_act(config: RunConfig, spec: GameSpec) -> bool:
    """Whether there is room to spare if each worker loads torch and the actors."""
    acting = config.model_copy(update={"coordinator": config.coordinator.model_copy(update={"acting": "workers"})})
    return ram_needs.of_host_games(acting, spec).total() <= _COMFORTABLE_SHARE * ram_limit()


def leaves_pending_steps_out(config: RunConfig, spec: GameSpec, pending_steps: int) -> bool:
    """Whether a resume drops its checkpoint's pending steps: only if they are large and `save_pending` is off."""
    step = max(ram_needs.of_a_step(config, spec, role) for role in spec.roles)
    return not config.checkpoint.save_pending and pending_steps * step > _SHARE_FOR_PENDING_STEPS * ram_limit()


def _may_be_a_vector_game(config: RunConfig, spec: GameSpec) -> bool:
    coordinator = config.coordinator
    if spec.vector_games or coordinator.acting == "device":
        return True
    if config.game.built_in is None or coordinator.asks_for_host_games:
        return False
    return config.device == "cuda" or (config.device == "auto" and find_card() is not None)


def _check(config: RunConfig, spec: GameSpec, estimate: Estimate, card_bytes: int | None = None) -> None:
    needs = estimate(config)
    limit = card_bytes or ram_limit()
    if needs.total() <= limit:
        return
    key, largest = needs.most_common(1)[0]
    fitting = _settings_that_fit(config, spec, estimate, _COMFORTABLE_SHARE * limit)
    where = "the GPU's memory, and the card has" if card_bytes else "RAM, and the limit here is"
    remedy = _REMEDIES.get(key, f"Lower {key}, which takes")
    advice = f" These fit: --set {as_typed(*fitting)}" if fitting else ""
    raise UserError(
        f"This config needs at least {needs.total() / 1e9:,.1f} GB of {where} {limit / 1e9:,.1f} GB. "
        f"{remedy} {largest / 1e9:,.1f} GB.{advice}"
    )


def _settings_that_fit(config: RunConfig, spec: GameSpec, estimate: Estimate, room: float) -> list[str]:
    """Halve the largest need until the total fits in `room`. Returns KEY=VALUE for each change, or [] on failure."""
    changes: dict[str, Any] = {}
    for _ in range(_MOST_HALVINGS):
        needs = estimate(config)
        if needs.total() <= room:
            return [format_setting(key, value) for key, value in changes.items()]
        unchangeable = needs.pop(NUM_ENVS, 0)
        if unchangeable >= room:
            break
        key, _ = needs.most_common(1)[0]
        smaller = _halved(config, spec, key)
        changes |= smaller
        try:
            config = with_settings(config, smaller)
        except UserError:
            break
    return []


def _halved(config: RunConfig, spec: GameSpec, key: str) -> dict[str, Any]:
    """Settings that roughly halve the RAM that is counted under `key`."""
    if key == "coordinator.acting":
        return {key: "controller"}
    if key == PENDING:
        return {key: False}
    if key == "coordinator.games":
        return {key: max((config.coordinator.games or 0) // 2, 1)}
    if key in ("coordinator.workers", "coordinator.games_per_worker"):
        return {key: max(getattr(config, key.removeprefix("coordinator.")) // 2, 1)}
    *owners, table, name = key.split(".")
    if owners[:1] == ["stages"]:  # stages.NAME.set
        config = config.at_stage(list(config.stages).index(owners[1]) + 1)
    role = owners[-1] if owners[-2:-1] == ["roles"] else ""  # no role has this name, so it gets the common tables
    settings = {"policy": config.policy_of(role), "learner": config.learner_of(role), "league": config.league}[table]
    if name == "hidden":
        layers = {each: getattr(settings, each) or [] for each in ("hidden", "actor_hidden", "critic_hidden")}
        return {
            key_of(config, role, "policy", each): [max(width // 2, 1) for width in widths]
            for each, widths in layers.items()
            if widths
        }
    if name == "slice_size" and isinstance(settings, GradientConfig):
        return {key: slice_rows(settings, GPU_SLICE_SIZE) // 2}
    half = int(peak(getattr(settings, name, None) or 0)) // 4 * 2  # even, as a population must be
    smaller = {key: half}
    if name == "buffer_size" and half < peak(getattr(settings, "steps_per_iteration", 0)):
        smaller[key_of(config, role, "learner", "steps_per_iteration")] = half
    games = config.coordinator.games or 0
    if name == "steps_per_iteration" and half < games * spec.max_seats * _TICKS_WORTH_KEEPING and not spec.vector_games:
        smaller["coordinator.games"] = max(games // 2, 1)  # so that the trajectories keep their length
    return smaller
