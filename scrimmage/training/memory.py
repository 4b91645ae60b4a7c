"""Which setting to lower: before a run that cannot fit in the machine's memory, and after one has filled a GPU's."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from scrimmage.buffers.rollout import rollout_layout
from scrimmage.config.layers import combine, format_setting, read_layer
from scrimmage.config.run import RunConfig
from scrimmage.core.columns import row_bytes
from scrimmage.core.commands import as_typed
from scrimmage.core.errors import UserError
from scrimmage.core.memory import is_out_of_gpu_memory, memory_limit
from scrimmage.core.schedules import peak
from scrimmage.core.spaces import GameSpec, RoleSpec
from scrimmage.learners.config import GPU_SLICE_SIZE, GradientConfig, RolloutConfig
from scrimmage.learners.es.config import ESConfig

_PROCESS_BYTES = 30_000_000
_ARENA_BYTES = 250_000
_ENV_BYTES = 2_000
_TORCH_BYTES = 150_000_000  # in each process that loads it
_BYTES_A_WEIGHT = 20  # itself, its gradient, two moments, and a copy to roll back to
_COMFORTABLE_SHARE = 0.5  # of the memory; the estimate is a lower bound, and other programs need some too
_MOST_HALVINGS = 200


def check_memory(config: RunConfig, spec: GameSpec) -> None:
    """Raise UserError, with the key to lower, if the run cannot fit."""
    needs = least_bytes(config, spec)
    total = memory_limit()
    if needs.total() > total:
        key, largest = needs.most_common(1)[0]
        fitting = _settings_that_fit(config, spec, _COMFORTABLE_SHARE * total)
        remedy = f"Lower {key}, which takes"
        if key == "coordinator.acting":
            remedy = "Let the controller act, as workers that act take"
        advice = f" These fit: --set {as_typed(*fitting)}" if fitting else ""
        raise UserError(
            f"This config needs at least {needs.total() / 1e9:,.1f} GB of memory, and the limit here is "
            f"{total / 1e9:,.1f} GB. {remedy} {largest / 1e9:,.1f} GB.{advice}"
        )


def workers_can_act(config: RunConfig, spec: GameSpec) -> bool:
    """Whether there is room to spare if each worker loads torch and the actors."""
    acting = config.model_copy(update={"coordinator": config.coordinator.model_copy(update={"acting": "workers"})})
    return least_bytes(acting, spec).total() <= _COMFORTABLE_SHARE * memory_limit()


def _settings_that_fit(config: RunConfig, spec: GameSpec, room: float) -> list[str]:
    """Halves whatever takes the most, again and again. Returns KEY=VALUE for each change, or [] if that fails."""
    changes: dict[str, Any] = {}
    for _ in range(_MOST_HALVINGS):
        needs = least_bytes(config, spec)
        if needs.total() <= room:
            return [format_setting(key, value) for key, value in changes.items()]
        key, _ = needs.most_common(1)[0]
        smaller = _halved(config, key)
        changes |= smaller
        try:
            config = combine([read_layer(config)], smaller)
        except UserError:
            break
    return []


def _halved(config: RunConfig, key: str) -> dict[str, Any]:
    """The settings with which what `key` stands for takes about half as much."""
    if key == "coordinator.acting":
        return {key: "controller"}
    if key in ("coordinator.workers", "coordinator.games_per_worker"):
        return {key: max(getattr(config, key.removeprefix("coordinator.")) // 2, 1)}
    *owners, table, name = key.split(".")
    if owners[:1] == ["stages"]:  # stages.NAME.set
        config = config.at_stage(list(config.stages).index(owners[1]) + 1)
    role = owners[-1] if owners[-2:-1] == ["roles"] else ""  # no role has this name, so it gets the common tables
    settings = {"policy": config.policy_of(role), "learner": config.learner_of(role), "league": config.league}[table]
    if name == "hidden":
        layers = {each: getattr(settings, each) or [] for each in ("hidden", "critic_hidden")}
        return {
            _key_of(config, role, "policy", each): [max(width // 2, 1) for width in widths]
            for each, widths in layers.items()
            if widths
        }
    smaller = {key: int(peak(getattr(settings, name, None) or 0)) // 4 * 2}  # even, as a population must be
    if name == "buffer_size" and smaller[key] < peak(getattr(settings, "steps_per_iteration", 0)):
        smaller[_key_of(config, role, "learner", "steps_per_iteration")] = smaller[key]
    return smaller


def _key_of(config: RunConfig, role: str, table: str, name: str) -> str:
    """The key that gives the role this setting: its own, if it has one."""
    is_its_own = role in config.roles and name in getattr(config.roles[role], table)
    return f"roles.{role}.{table}.{name}" if is_its_own else f"{table}.{name}"


def _largest_iteration(config: RunConfig, role: str) -> tuple[str, int]:
    """The key that sets it, which may be a stage's, and its steps."""
    steps = {}
    for number, prefix in enumerate(["", *(f"stages.{stage}.set." for stage in config.stages)]):
        staged = config.at_stage(number)
        learner = staged.learner_of(role)
        assert isinstance(learner, RolloutConfig)
        steps[prefix + _key_of(staged, role, "learner", "steps_per_iteration")] = int(peak(learner.steps_per_iteration))
    return max(steps.items(), key=lambda entry: entry[1])  # of equal ones the first, which is where it was set


@contextmanager
def explaining_a_full_gpu(config: RunConfig) -> Iterator[None]:
    """Turn running out of GPU memory into a UserError, with the keys to lower."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_gpu_memory(error):
            raise
        details = ". ".join(str(error).partition("\n")[0].split(". ")[:3]).rstrip(". ")  # the rest is on torch's cache
        raise UserError(
            f"The GPU's memory is full ({details}). Close any other program that uses it. {_how_to_need_less(config)}"
        ) from None


def _how_to_need_less(config: RunConfig) -> str:
    tables = {"learner": config.learner}
    tables |= {f"roles.{name}.learner": config.learner_of(name) for name, role in config.roles.items() if role.learner}
    slices = []
    keys = []
    for name, learner in tables.items():
        if isinstance(learner, GradientConfig):
            batch_size = int(peak(getattr(learner, "batch_size", learner.steps_per_iteration)))
            rows = min(learner.slice_size or GPU_SLICE_SIZE, batch_size)
            slices.append(f"{name}.slice_size={max(rows // 4, 1)}")
        if isinstance(learner, ESConfig):
            keys += ["coordinator.games_per_worker", f"{name}.population"]
        else:
            keys.append(f"{name}.steps_per_iteration")
        if getattr(learner, "buffer_size", None):
            keys.append(f"{name}.buffer_size")
    first = f"Go on with --set {' '.join(slices)}, which changes only speed and rounding. " if slices else ""
    return (
        f"{first}To need less, lower {', '.join(dict.fromkeys(keys))} or, in a new run, policy.hidden. Steps that "
        "have been saved are learned from all at once, so make that one update with --set device=cpu."
    )


def least_bytes(config: RunConfig, spec: GameSpec) -> Counter[str]:
    """A lower bound, by the key that it depends on most."""
    needs: Counter[str] = Counter()
    snapshots = config.league.max_snapshots if config.league else 0
    if config.coordinator.kind != "ray":
        game_bytes = _ARENA_BYTES if config.game.built_in else _ENV_BYTES
        needs["coordinator.workers"] = config.workers * _PROCESS_BYTES
        needs["coordinator.games_per_worker"] = config.games * game_bytes
    workers_act = config.coordinator.kind == "local" and config.coordinator.acting == "workers"
    acting_workers = config.workers if workers_act else 0
    needs["coordinator.acting"] = acting_workers * _TORCH_BYTES
    for name, role in spec.roles.items():
        policy = config.policy_of(name)
        learner = config.learner_of(name)
        actor = 0 if policy.module else _weights(role, policy.hidden, sum(role.action.choices) or role.action.width)
        critic = 0 if policy.module else _weights(role, policy.critic_layers, policy.critic_bins or 1)
        needs[_key_of(config, name, "policy", "hidden")] += _BYTES_A_WEIGHT * (actor + critic)
        state_size = 0
        if policy.recurrent:
            gates, states = (4, 2) if policy.recurrent == "lstm" else (3, 1)
            state_size = states * policy.recurrent_size
            weights = gates * policy.recurrent_size**2
            needs[_key_of(config, name, "policy", "recurrent_size")] += _BYTES_A_WEIGHT * weights
        needs["coordinator.acting"] += acting_workers * 4 * actor * (1 + snapshots)
        if config.league:
            needs["league.max_snapshots"] += 4 * actor * snapshots
        if isinstance(learner, RolloutConfig):
            row = row_bytes(rollout_layout(role, {})) + 4 * state_size
            key, steps = _largest_iteration(config, name)
            needs[key] += 2 * row * steps
            needs[_key_of(config, name, "learner", "buffer_size")] += row * (getattr(learner, "buffer_size", None) or 0)
        elif isinstance(learner, ESConfig):
            population = _key_of(config, name, "learner", "population")
            if learner.strategy == "cma":
                needs[population] += learner.population * 20 * actor
            elif learner.strategy == "low_rank":
                factors = learner.rank * (role.obs.size + 2 * sum(policy.hidden))
                needs[population] += learner.population * 12 * factors
            else:
                needs[_key_of(config, name, "learner", "noise_table")] = 4 * learner.noise_table
                needs["coordinator.acting"] += acting_workers * 4 * learner.noise_table
    return needs


def _weights(role: RoleSpec, hidden: list[int], outputs: int) -> int:
    """Of an MLP."""
    return sum((before + 1) * after for before, after in pairwise([role.obs.size, *hidden, outputs]))
