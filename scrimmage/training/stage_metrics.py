"""Tells the user when a stage waits for a metric that the run does not log."""

import logging
from difflib import SequenceMatcher

from scrimmage.checkpoints.named import code_in_config
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.schedules import peak
from scrimmage.core.spaces import GameSpec
from scrimmage.learners.kinds import LearnerConfig
from scrimmage.metrics.episodes import role_prefixes
from scrimmage.metrics.log import Metrics
from scrimmage.training.evaluator import EPISODE_COUNTS, MATCH_RESULTS

log = logging.getLogger(__name__)

_LINES_TO_SHOW_UP = 3  # lines with episodes
_TYPOS_SIMILARITY = 0.8
# Only so that a typo of these is refused at the start. A name that is missing here is checked a little later.
_USUAL = ("episode_return", "episode_length", "entropy", "explained_variance", "clip_fraction", "league/rating")


class StageMetrics:
    """Checks the stages' metrics: at once if the config decides their names, and else against the logged lines.

    Some metrics appear late. So a missing one stops the run, after a save, only if it is clearly a mistake.
    """

    def __init__(
        self, config: RunConfig, spec: GameSpec, entered: int, logged: Metrics, *, has_callbacks: bool = False
    ) -> None:
        self._config = config
        self._has_callbacks = has_callbacks or bool(config.callbacks)  # which may log any name, at any time
        self._awaited: dict[str, str] = {}  # the stage's name, by its metric
        self._seen = set(logged)
        self._lines = 0
        self._steps_of_roles = {f"{prefix}steps" for prefix in role_prefixes(spec.roles).values()}
        self._users_names = {*spec.roles, *(config.league.opponents if config.league else ())}
        for number, (name, stage) in enumerate(config.stages.items()):
            if stage.metric is None or number < entered:
                continue
            before = config.at_stage(number)
            choices = _choices_in_the_config(stage.metric, before)
            if choices is None and self._is_a_usual_one_mistyped(stage.metric):
                choices = list(_USUAL)
            if choices is None or self._may_be_logged_too(stage.metric, choices, before):
                self._awaited[stage.metric] = name
            elif stage.metric not in choices:
                raise UserError(_message(name, stage.metric, "this run does not log before that stage", choices))

    def __call__(self, line: Metrics) -> None:
        """Check a line that has been logged."""
        self._seen.update(line)
        if not line.get("episodes") or not self._steps_of_roles <= self._seen:
            return
        self._lines += 1
        if self._lines < _LINES_TO_SHOW_UP:
            return
        for metric in self._awaited.keys() - self._seen:
            meant = [name for name in sorted(self._seen) if self._is_a_typo_of(name, metric)]
            problem = f"the run has not logged in {self._lines} iterations with episodes"
            if meant or not (self._has_callbacks or _may_come_late(metric, self._config)):
                raise UserError(_message(self._awaited[metric], metric, problem, meant or sorted(self._seen)))
            if self._lines == _LINES_TO_SHOW_UP and not metric.startswith("eval/"):
                log.warning(
                    "stages.%s.metric is %r, which %s. The stage waits for it. So far the run logs: %s.",
                    *(self._awaited[metric], metric, problem, ", ".join(sorted(self._seen))),
                )

    def _may_be_logged_too(self, metric: str, choices: list[str], config: RunConfig) -> bool:
        """Whether a name that is not among those of the config may come from a timing, or from the user's code."""
        if metric in choices or any(self._is_a_typo_of(name, metric) for name in choices):
            return False
        prefix, game, name = metric.partition("game/")
        of_the_game = [choice for choice in choices if game and choice.startswith(prefix + game)]
        if self._has_callbacks or not of_the_game:
            return self._has_callbacks
        table = name.partition("/")[0]  # such as the rewards, whose names are all in the config
        has_code = bool(code_in_config(config.model_dump(mode="json", include={"game"})))
        return table == "microseconds" or (has_code and not any(f"/{table}/" in choice for choice in of_the_game))

    def _is_a_usual_one_mistyped(self, metric: str) -> bool:
        has_own_learner = any(getattr(learner, "factory", None) for learner in self._config.learners)
        if metric in _USUAL or self._has_callbacks or has_own_learner:
            return False  # the user's code may log any name
        return any(abs(len(name) - len(metric)) <= 2 and self._is_a_typo_of(name, metric) for name in _USUAL)

    def _is_a_typo_of(self, logged: str, metric: str) -> bool:
        """Whether `metric` lacks only the prefix of `logged`, or has one part between slashes slightly wrong."""
        if logged.count("/") != metric.count("/"):
            return logged.endswith(f"/{metric}") and not logged.startswith("eval/")
        pairs = [pair for pair in zip(metric.split("/"), logged.split("/"), strict=True) if pair[0] != pair[1]]
        written, right = pairs[0]
        if "game/" in metric:  # an env's own names may be alike, as level_1 and level_2 are
            return len(pairs) == 1 and written.lower().replace("_", "") == right.lower().replace("_", "")
        is_close = SequenceMatcher(None, written.lower(), right).ratio() >= _TYPOS_SIMILARITY
        return len(pairs) == 1 and is_close and written not in self._users_names


def _choices_in_the_config(metric: str, config: RunConfig) -> list[str] | None:
    """All the metrics of this one's family, if the config alone decides them."""
    evaluations = []
    if config.evaluation is not None:
        evaluations = [f"eval/{name}/" for name in config.evaluation.opponents] or ["eval/"]
    game = config.game.built_in
    if game is None and metric.startswith(tuple(f"{prefix}game/" for prefix in ("", *evaluations))):
        return None  # an env may log anything
    stats = [f"game/{name}" for name in game.stat_names()] if game else []
    if metric.startswith("game/"):
        return stats
    if metric.startswith("eval/"):
        results = MATCH_RESULTS if evaluations != ["eval/"] else ()
        return [prefix + name for prefix in evaluations for name in ("return", *EPISODE_COUNTS, *results, *stats)]
    if metric.startswith("league/") and config.league is None:
        return []
    if config.league and metric.startswith(("league/win_rate/", "league/rating_of/")):
        family = "/".join(metric.split("/")[:2])
        weights = {name: each.weight for name, each in config.league.opponents.items()}
        if family == "league/win_rate":  # a rating stays, but a win rate needs games
            weights = {name: each for name, each in (weights | {"past": config.league.past}).items() if peak(each)}
        names = [f"{family}/{name}" for name in weights]
        return None if metric.startswith(tuple(names)) else names  # a team size or _std may follow
    return None


def _may_come_late(metric: str, config: RunConfig) -> bool:
    """Whether the metric may first appear late. Only plain PPO and A2C log all theirs from the start."""
    are_plain = all(map(_is_plain, config.learners))
    is_occasional = "/" in metric or metric == "update_discarded"  # a game's, the league's, a role's or a fault's
    return is_occasional or not are_plain or bool(config.warm_start)


def _is_plain(learner: LearnerConfig) -> bool:
    adds_terms = getattr(learner, "factory", None) or peak(getattr(learner, "magnet_coef", 0))
    return learner.kind in ("ppo", "a2c") and not adds_terms


def _message(stage: str, metric: str, problem: str, choices: list[str]) -> str:
    fix = suggestion(metric, choices) if choices else "The config has no such league or evaluation."
    return f"stages.{stage}.metric is {metric!r}, which {problem}. {fix}"
