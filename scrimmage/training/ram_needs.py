"""Lower bounds on the RAM that a run needs. `Needs` holds bytes, under the config key that most affects them."""

from collections import Counter
from itertools import pairwise

from scrimmage.config.run import RunConfig
from scrimmage.core.columns import row_bytes
from scrimmage.core.schedules import peak
from scrimmage.core.spaces import GameSpec, RoleSpec
from scrimmage.learners.config import CPU_SLICE_SIZE, GPU_SLICE_SIZE, GradientConfig, RolloutConfig
from scrimmage.learners.es.config import ESConfig
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.image_layout import encoded_space, find_images

Needs = Counter[str]

NUM_ENVS = "the env's num_envs"  # in place of a key, since the config does not set it
PENDING = "checkpoint.save_pending"

_PROCESS_BYTES = 30_000_000
_ENV_BYTES = 2_000
_TORCH_BYTES = 150_000_000  # in each process that loads it
_BYTES_A_WEIGHT = 20  # itself, its gradient, two moments, and a copy to roll back to
_REST_OF_A_ROW = 22  # its reward, its log-probability, its link and the like
_BYTES_AN_ACTIVATION = 12  # before and after the nonlinearity, and its gradient


def of_host_games(config: RunConfig, spec: GameSpec, pending_steps: int = 0) -> Needs:
    """The needs of all processes of a run with host games. `pending_steps` come from the resumed checkpoint."""
    needs = of_networks(config, spec)
    needs.update(_of_learning(config, spec, pending_steps))
    if config.coordinator.kind == "ray":
        return needs
    process_bytes, game_bytes = _of_the_game(config)
    games_key = "coordinator.games" if config.coordinator.games else "coordinator.games_per_worker"
    needs["coordinator.workers"] = config.workers * (_PROCESS_BYTES + process_bytes)
    needs[games_key] = config.games * game_bytes
    if config.coordinator.kind == "local" and config.coordinator.acting == "workers":
        needs["coordinator.acting"] = config.workers * _of_a_worker_that_acts(config, spec)
    return needs


def of_a_vector_game(config: RunConfig, spec: GameSpec, games: int, pending_steps: int, *, is_on_a_card: bool) -> Needs:
    """The needs on the learner's device. The RAM of a user's own env is not known, and is left out."""
    needs = of_networks(config, spec)
    needs.update(_of_learning(config, spec, pending_steps))
    games_key = NUM_ENVS if spec.vector_games else "coordinator.games"
    seats = games * spec.max_seats
    needs[games_key] = games * _of_the_game(config)[1]
    for name, role in spec.roles.items():
        policy = config.policy_of(name)
        learner = config.learner_of(name)
        # A step holds each seat's row twice, and the input and the output of one layer at a time.
        needs[games_key] += seats * (of_a_step(config, spec, name) + 8 * max(policy.actor_layers, default=0))
        if isinstance(learner, GradientConfig):
            rows = slice_rows(learner, GPU_SLICE_SIZE if is_on_a_card else CPU_SLICE_SIZE)
            activations = sum(policy.actor_layers) + sum(policy.critic_layers) + _outputs(role)
            needs[key_of(config, name, "learner", "slice_size")] += rows * activations * _BYTES_AN_ACTIVATION
        elif isinstance(learner, ESConfig) and learner.strategy == "low_rank":
            needs[games_key] += seats * 4 * _low_rank_factors(learner, role, policy)
    return needs


def of_networks(config: RunConfig, spec: GameSpec) -> Needs:
    """The needs of the networks, their optimisers and the league's snapshots."""
    needs: Needs = Counter()
    for name, role in spec.roles.items():
        policy = config.policy_of(name)
        actor = _actors_weights(role, policy)
        critic = 0 if policy.module else _weights(role, policy, policy.critic_layers, policy.critic_bins or 1)
        needs[key_of(config, name, "policy", "hidden")] += _BYTES_A_WEIGHT * (actor + critic)
        if policy.recurrent:
            gates = 4 if policy.recurrent == "lstm" else 3
            weights = gates * policy.recurrent_size**2
            needs[key_of(config, name, "policy", "recurrent_size")] += _BYTES_A_WEIGHT * weights
        if config.league:
            needs["league.max_snapshots"] += 4 * actor * config.league.max_snapshots
    return needs


def of_a_step(config: RunConfig, spec: GameSpec, role: str) -> int:
    """The bytes for one step: its row in the rollout, and the copy that an update or a save makes."""
    policy = config.policy_of(role)
    states = {"lstm": 2, "gru": 1}.get(policy.recurrent or "", 0)
    numbers = spec.roles[role].action.width + states * policy.recurrent_size
    return 2 * (row_bytes(spec.roles[role].columns) + 4 * numbers + _REST_OF_A_ROW)


def slice_rows(learner: GradientConfig, usual: int) -> int:
    """The rows of a forward pass, on a device whose own slices have the `usual` size."""
    batch_size = int(peak(getattr(learner, "batch_size", learner.steps_per_iteration)))
    return min(learner.slice_size or usual, batch_size)


def key_of(config: RunConfig, role: str, table: str, name: str) -> str:
    """The dotted key that sets this for the role: the role's own if it has one, or else the common one."""
    is_its_own = role in config.roles and name in getattr(config.roles[role], table)
    return f"roles.{role}.{table}.{name}" if is_its_own else f"{table}.{name}"


def _of_the_game(config: RunConfig) -> tuple[int, int]:
    """The game's bytes for each process, and for each game."""
    return config.game.built_in.least_bytes() if config.game.built_in else (0, _ENV_BYTES)


def _of_learning(config: RunConfig, spec: GameSpec, pending_steps: int) -> Needs:
    """The needs of an iteration's steps and the buffer, or of an ES generation's noise."""
    needs: Needs = Counter()
    for name, role in spec.roles.items():
        policy = config.policy_of(name)
        learner = config.learner_of(name)
        if isinstance(learner, RolloutConfig):
            step = of_a_step(config, spec, name)
            key, steps = _largest_iteration(config, name)
            needs[key] += step * steps
            buffer_size = getattr(learner, "buffer_size", None) or 0
            needs[key_of(config, name, "learner", "buffer_size")] += step // 2 * buffer_size
            if config.checkpoint.save_pending:
                needs[PENDING] += step * max(pending_steps // len(spec.roles) - steps, 0)
        elif isinstance(learner, ESConfig):
            population = key_of(config, name, "learner", "population")
            if learner.strategy == "cma":
                needs[population] += learner.population * 20 * _actors_weights(role, policy)
            elif learner.strategy == "low_rank":
                needs[population] += learner.population * 12 * _low_rank_factors(learner, role, policy)
            else:
                needs[key_of(config, name, "learner", "noise_table")] = 4 * learner.noise_table
    return needs


def _of_a_worker_that_acts(config: RunConfig, spec: GameSpec) -> int:
    """The bytes that a worker adds if it acts: torch, the actors and ES's noise table."""
    total = _TORCH_BYTES
    copies = 1 + (config.league.max_snapshots if config.league else 0)
    for name, role in spec.roles.items():
        total += 4 * copies * _actors_weights(role, config.policy_of(name))
        learner = config.learner_of(name)
        if isinstance(learner, ESConfig) and learner.strategy not in ("cma", "low_rank"):
            total += 4 * learner.noise_table
    return total


def _largest_iteration(config: RunConfig, role: str) -> tuple[str, int]:
    """The largest `steps_per_iteration` over all stages: its dotted key, and its value."""
    steps = {}
    prefixes = ["", *(f"stages.{stage}.set." for stage in config.stages)]
    for prefix, staged in zip(prefixes, config.at_each_stage(), strict=True):
        learner = staged.learner_of(role)
        assert isinstance(learner, RolloutConfig)
        steps[prefix + key_of(staged, role, "learner", "steps_per_iteration")] = int(peak(learner.steps_per_iteration))
    return max(steps.items(), key=lambda entry: entry[1])  # of equal ones the first, which is where it was set


def _low_rank_factors(learner: ESConfig, role: RoleSpec, policy: PolicyConfig) -> int:
    return learner.rank * (_inputs(role, policy) + 2 * sum(policy.actor_layers))


def _actors_weights(role: RoleSpec, policy: PolicyConfig) -> int:
    return 0 if policy.module else _weights(role, policy, policy.actor_layers, _outputs(role))


def _inputs(role: RoleSpec, policy: PolicyConfig) -> int:
    return encoded_space(role.obs, find_images(role.obs, policy)).size


def _outputs(role: RoleSpec) -> int:
    return sum(role.action.choices) or role.action.width


def _weights(role: RoleSpec, policy: PolicyConfig, hidden: list[int], outputs: int) -> int:
    """The number of weights and biases in an MLP."""
    return sum((before + 1) * after for before, after in pairwise([_inputs(role, policy), *hidden, outputs]))
