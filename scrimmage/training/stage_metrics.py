"""Refuses a stage whose metric the run will never log."""

from fnmatch import fnmatchcase

from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.spaces import GameSpec
from scrimmage.metrics.episodes import SPREADS, role_prefixes
from scrimmage.metrics.log import Metrics

_LINES_TO_SHOW_UP = 3

_OF_EPISODES = [name + suffix for name in SPREADS for suffix in ("", "_std", "_min", "_max")]
_OF_THE_RUN = ["iteration", "steps", "steps_per_second", "episodes", "episodes_aborted", "stage", *_OF_EPISODES]
_OF_GRADIENTS = [
    *("kl", "clip_fraction", "entropy", "explained_variance", "value_mean", "policy_loss", "value_loss"),
    *("actor_grad_norm", "critic_grad_norm", "actor_lr", "critic_lr", "optimizer_steps", "policy_lag"),
    *("magnet_kl", "teacher_kl", "value_out_of_range"),
]
_OF_LEARNERS = {
    "ppo": _OF_GRADIENTS,
    "a2c": _OF_GRADIENTS,
    "epo": [*_OF_GRADIENTS, "gene_fitness/*", "gene_fitness_spread", "gene_diversity", "off_policy_sample_size"],
    "es": [
        *("fitness", "fitness_std", "fitness_min", "fitness_max", "unperturbed_fitness", "best_fitness"),
        *("sigma", "lr", "step_norm", "generations_since_record", "novelty", "novelty_std"),
    ],
}


class StageMetrics:
    """Scrimmage's own metrics are known from the config, and checked at once.

    Those that only the user's code can give must show up in the run's first lines.
    """

    def __init__(self, config: RunConfig, spec: GameSpec, entered: int, logged: Metrics) -> None:
        self._unseen: dict[str, str] = {}  # the stage's name, by its metric
        self._seen = set(logged)
        self._lines = 0
        for number, (name, stage) in enumerate(config.stages.items()):
            if stage.metric is None or number < entered:
                continue
            before = config.at_stage(number)
            known = _known_metrics(before, spec)
            if any(fnmatchcase(stage.metric, pattern) for pattern in known):
                continue
            if not _may_be_the_users(stage.metric, before):
                raise _refusal(name, stage.metric, "this run does not log before that stage", known)
            if not stage.metric.startswith("eval/"):  # an evaluation may be hours away
                self._unseen[stage.metric] = name

    def __call__(self, line: Metrics) -> None:
        """Hear of each line that is logged."""
        self._seen.update(line)
        self._lines += any(name.startswith("game/") for name in line) or bool(line.get("episodes"))
        for metric in self._unseen.keys() - self._seen:
            has_had_its_chance = not metric.startswith("game/") or any(name.startswith("game/") for name in self._seen)
            if self._lines >= _LINES_TO_SHOW_UP * (1 if has_had_its_chance else 10):
                problem = f"the run has not logged in {self._lines} iterations with episodes"
                raise _refusal(self._unseen[metric], metric, problem, sorted(self._seen))


def _known_metrics(config: RunConfig, spec: GameSpec) -> list[str]:
    of_the_game = config.game.built_in.stat_names() if config.game.built_in else []
    names = [*_OF_THE_RUN, *(f"game/{name}" for name in of_the_game)]
    for role, prefix in role_prefixes(spec.roles).items():
        names += [
            prefix + name for name in ("steps", *_OF_EPISODES, *_OF_LEARNERS.get(config.learner_of(role).kind, []))
        ]
    if config.league:
        names += ["league/rating", "league/rating_std", "league/rating/?v?", "league/snapshots", "league/win_rate/past"]
        names += [f"league/{table}/{name}" for name in config.league.opponents for table in ("win_rate", "rating_of")]
    for prefix in _evaluations(config):
        results = () if prefix == "eval/" else ("win_rate", "wins", "draws", "losses")
        names += [prefix + name for name in ("return", *results, *(f"game/{name}" for name in of_the_game))]
    return names


def _evaluations(config: RunConfig) -> list[str]:
    """What begins the names of each one's metrics."""
    if config.evaluation is None:
        return []
    return [f"eval/{name}/" for name in config.evaluation.opponents] or ["eval/"]


def _may_be_the_users(metric: str, config: RunConfig) -> bool:
    """An env may log anything under game/, and a callback or a learner of the user's under any name."""
    if metric.startswith(tuple(f"{prefix}game/" for prefix in ("", *_evaluations(config)))):
        return config.game.built_in is None
    kinds = {learner.kind for learner in (config.learner, *map(config.learner_of, config.roles))}
    has_own_code = bool(config.callbacks) or not kinds <= _OF_LEARNERS.keys()
    return has_own_code and not metric.startswith(("eval/", "league/"))


def _refusal(stage: str, metric: str, problem: str, choices: list[str]) -> UserError:
    return UserError(
        f"stages.{stage}.metric is {metric!r}, which {problem}. {suggestion(metric, dict.fromkeys(choices))}"
    )
