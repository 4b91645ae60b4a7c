"""The defaults of a vector game: its games, iteration and batch, and how often it saves, evaluates and takes snapshots.

Only "open" keys, which the config does not set, are chosen. A saved config sets them all, so a resume keeps them.
"""

import math
from typing import NamedTuple

from scrimmage.config.layers import with_settings
from scrimmage.config.run import RunConfig
from scrimmage.core.schedules import lowest, peak
from scrimmage.core.spaces import GameSpec
from scrimmage.learners.config import A2CConfig, GradientConfig, PPOConfig, RolloutConfig
from scrimmage.learners.es.config import ESConfig
from scrimmage.learners.kinds import LearnerConfig
from scrimmage.training.ram_needs import of_a_step

Chosen = dict[str, int]  # by dotted key

GAMES = "coordinator.games"
# Keys that count steps, each with the iterations that it should span.
INTERVALS = {"league.snapshot_every_steps": 20, "checkpoint.every_steps": 200, "evaluation.every_steps": 400}
_FEWEST_INTERVALS_IN_A_RUN = 10
_USUAL_ITERATION = 50_000  # the intervals' own defaults suit iterations up to this

_LONGEST_HORIZON = 32  # ticks; trajectories of this length lose little by being cut off
_SHORTEST_HORIZON = 16
_FEWEST_GAMES = 128
_GAMES_FOR_AN_EPISODE = 8  # of ES
_ROLLOUTS_SHARE_OF_RAM = 0.35
_BATCHES_IN_AN_ITERATION = 16
_MOST_BATCHES_IN_AN_ITERATION = 64
_SMALLEST_BATCH = 256
_LARGEST_BATCH = 32_768  # fills the largest card


class Capacity(NamedTuple):
    """How much work a device can take."""

    games: int  # that keep it busy
    ram: int  # in bytes


class _Needs(NamedTuple):
    """The iteration sizes that suit a kind of learner."""

    ticks: int
    fewest_steps: int
    fewest_in_a_run: int
    share_of_the_games: float  # of those that keep the device busy


_PPO = _Needs(ticks=_LONGEST_HORIZON, fewest_steps=2048, fewest_in_a_run=200, share_of_the_games=1)
# An iteration is a single optimiser step, so a run needs many, and one batch holds all its steps.
_A2C = _Needs(ticks=5, fewest_steps=80, fewest_in_a_run=5000, share_of_the_games=1 / 8)


def choose_defaults(config: RunConfig, spec: GameSpec, capacity: Capacity) -> tuple[int, Chosen]:
    """The number of games, and the values of the keys that are open."""
    learner = learner_of(config, spec)
    games = spec.vector_games or _games_asked_for(config)
    if isinstance(learner, ESConfig):
        # These games are not written down, so that they follow the population.
        games = games or _one_wave(learner, 2 * capacity.games)
        return games, _intervals(config, games * spec.max_seats * _PPO.ticks)
    assert isinstance(learner, RolloutConfig)
    needs = _A2C if isinstance(learner, A2CConfig) else _PPO
    chosen: Chosen = {}

    # A buffer's size was written with the usual iteration in mind.
    has_a_buffer = getattr(learner, "buffer_size", None) is not None
    is_iteration_open = _is_open(config, "steps_per_iteration") and not has_a_buffer
    if is_iteration_open:
        games = games or _games_that_use_the_device(config, spec, needs, capacity)
        seats = games * spec.max_seats
        ticks = max(min(needs.ticks, int(_steps_that_fit(config, spec, capacity) / seats)), 1)
        steps = max(seats * ticks, needs.fewest_steps)
        chosen[learner_key(config, spec, "steps_per_iteration")] = steps
    else:
        steps = _shortest_iteration(config, spec)
        games = games or _games_for_an_iteration(learner, steps // spec.max_seats, capacity.games)

    if isinstance(learner, PPOConfig) and _is_open(config, "batch_size"):
        smallest = _SMALLEST_BATCH if is_iteration_open else int(peak(learner.batch_size))
        batch_size = min(max(steps // _BATCHES_IN_AN_ITERATION, smallest), _LARGEST_BATCH)
        if is_iteration_open or batch_size > smallest:
            chosen[learner_key(config, spec, "batch_size")] = batch_size
    if not spec.vector_games and not config.coordinator.games:
        chosen[GAMES] = games
    return games, chosen | _intervals(config, steps)


def faster_settings(config: RunConfig, spec: GameSpec, capacity: Capacity) -> tuple[int, Chosen]:
    """The games and the settings that the built-in game would get, if the config left all of them open."""
    learner = learner_of(config, spec)
    if isinstance(learner, ESConfig):
        if learner.strategy != "low_rank" or _games_asked_for(config):  # any other's cost grows with the population
            return 0, {}
        # The host's work grows with the episodes that are asked for, and not with the games that each is played in.
        population = capacity.games // _GAMES_FOR_AN_EPISODE // learner.episodes // 2 * 2  # even, as it must be
        larger = {learner_key(config, spec, "population"): population} if population > learner.population else {}
        return capacity.games, larger | {GAMES: capacity.games}
    assert isinstance(learner, RolloutConfig)
    names = sorted({"steps_per_iteration", "batch_size", "buffer_size"} & type(learner).model_fields.keys())
    keys = [key for name in names for key in (f"learner.{name}", learner_key(config, spec, name))]
    opened = with_settings(config, dict.fromkeys([*keys, GAMES, "coordinator.games_per_worker"]))
    if not _is_open(opened, "steps_per_iteration"):  # a stage sets it
        return 0, {}
    games, settings = choose_defaults(opened, spec, capacity)
    steps = settings[learner_key(opened, spec, "steps_per_iteration")]
    if buffer_size := getattr(learner, "buffer_size", None):
        iterations = buffer_size / peak(learner.steps_per_iteration)
        settings[learner_key(opened, spec, "buffer_size")] = int(steps * iterations)
    return games, {key: value for key, value in settings.items() if key not in INTERVALS}


def is_chosen_by_a_run(key: str) -> bool:
    """Whether a run of a vector game may have written this dotted key into its own config."""
    return key in (GAMES, *INTERVALS) or key.endswith(("learner.steps_per_iteration", "learner.batch_size"))


def learner_of(config: RunConfig, spec: GameSpec) -> LearnerConfig:
    """The learner config of a vector game's only role."""
    return config.learner_of(next(iter(spec.roles)))


def learner_key(config: RunConfig, spec: GameSpec, name: str) -> str:
    """The dotted key that gives the one role's learner this setting."""
    role = next(iter(spec.roles))
    has_its_own_table = role in config.roles and config.roles[role].learner
    return f"roles.{role}.learner.{name}" if has_its_own_table else f"learner.{name}"


def gae_horizon(learner: GradientConfig) -> int:
    """About how many ticks ahead GAE looks."""
    return round(1 / max(1 - peak(learner.gamma) * peak(learner.gae_lambda), 1 / _LONGEST_HORIZON))


def _games_asked_for(config: RunConfig) -> int | None:
    coordinator = config.coordinator
    return coordinator.games or (coordinator.games_per_worker if coordinator.workers == 0 else None)


def _is_open(config: RunConfig, name: str) -> bool:
    """Whether neither [learner], a role nor a stage sets this key of the learner."""
    of_roles = [key for role in config.roles.values() for key in role.learner]
    of_stages = [key.rpartition("learner.")[2] for stage in config.stages.values() for key in stage.keys]
    return name not in {*config.learner.model_fields_set, *of_roles, *of_stages}


def _one_wave(learner: ESConfig, most_games: int) -> int:
    """The number of games for ES: a generation's episodes are played in the fewest waves of equal size."""
    episodes = learner.population * learner.episodes + learner.unperturbed_episodes
    return math.ceil(episodes / math.ceil(episodes / most_games))


def _games_that_use_the_device(config: RunConfig, spec: GameSpec, needs: _Needs, capacity: Capacity) -> int:
    """Enough games to keep the device busy, unless that gives too few updates, or too many batches in each."""
    learner = learner_of(config, spec)
    steps_of_a_game = spec.max_seats * needs.ticks
    games = capacity.games * needs.share_of_the_games
    if config.total_steps:
        games = min(games, config.total_steps / needs.fewest_in_a_run / steps_of_a_game)
    if isinstance(learner, PPOConfig) and not _is_open(config, "batch_size"):
        games = min(games, _MOST_BATCHES_IN_AN_ITERATION * lowest(learner.batch_size) / steps_of_a_game)
    games = max(games, _FEWEST_GAMES * needs.share_of_the_games)
    return power_of_two_within(min(games, _steps_that_fit(config, spec, capacity) / steps_of_a_game))


def _steps_that_fit(config: RunConfig, spec: GameSpec, capacity: Capacity) -> float:
    return _ROLLOUTS_SHARE_OF_RAM * capacity.ram / of_a_step(config, spec, next(iter(spec.roles)))


def _shortest_iteration(config: RunConfig, spec: GameSpec) -> int:
    """The smallest `steps_per_iteration`, over its schedule and all the stages."""
    learners = [learner_of(staged, spec) for staged in config.at_each_stage()]
    return int(min(lowest(each.steps_per_iteration) for each in learners if isinstance(each, RolloutConfig)))


def _games_for_an_iteration(learner: RolloutConfig, steps_of_a_seat: int, most_games: int) -> int:
    """The most games that leave each trajectory long enough for GAE."""
    if isinstance(learner, A2CConfig):
        ticks = _A2C.ticks
    elif isinstance(learner, GradientConfig):
        ticks = max(gae_horizon(learner), _SHORTEST_HORIZON)
    else:
        ticks = _LONGEST_HORIZON
    return power_of_two_within(min(steps_of_a_seat // ticks, most_games))


def _intervals(config: RunConfig, iteration: int) -> Chosen:
    """Longer `INTERVALS` for a run with large iterations, which would otherwise save and evaluate at every one."""
    if iteration <= _USUAL_ITERATION:
        return {}
    chosen = {}
    for key, iterations in INTERVALS.items():
        table_name, name = key.split(".")
        table = getattr(config, table_name)
        if table is None or name in table.model_fields_set:
            continue
        steps = iterations * iteration
        if config.total_steps:
            steps = min(steps, config.total_steps // _FEWEST_INTERVALS_IN_A_RUN)
        if steps > getattr(table, name):
            chosen[key] = int(float(f"{steps:.0e}"))  # a round number
    return chosen


def power_of_two_within(limit: float) -> int:
    """The largest power of two that is not above the limit, and at least 1."""
    return 1 << (max(int(limit), 1).bit_length() - 1)
