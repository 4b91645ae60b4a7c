"""The views of a training run's fixed opponents and of its teacher. This implements training/views.py."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.named import READY_PLAYERS
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.core.schedules import last_step_above_zero, peak
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State
from scrimmage.games.factory import GameRecipe
from scrimmage.league.league import actor_name
from scrimmage.league.players import SavedBot, has_weights, read_player
from scrimmage.learners.foreign_teacher import ForeignTeacher
from scrimmage.policies.snapshots import rebuild
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.parts.actions import MIRRORED, Actions, Table, distances
from scrimmage.rocket_league.players.comparing import act_alike, actions_of
from scrimmage.rocket_league.players.donors import PADDED_COLUMNS, how_to_keep_the_weights, teachers_view
from scrimmage.rocket_league.players.guests import ExtraViews
from scrimmage.rocket_league.players.more_actions import moved_to_actions_of
from scrimmage.rocket_league.players.resolver import ResolvedPlayer, ViewResolver
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.parts import Parser
from scrimmage.training.views import PART, MatchSetup, RunViews, Views

log = logging.getLogger(__name__)


class RocketLeagueViews(Views):
    padded_columns = PADDED_COLUMNS

    def of_run(
        self,
        config: RunConfig,
        recipe: GameRecipe,
        spec: GameSpec,
        checkpoint: Checkpoint | None,
        donor: SavedBot | None,
    ) -> RunViews:
        return _RunViews(config, recipe, spec, checkpoint, donor)

    def opponent_loader(self, recipe: GameRecipe, spec: GameSpec, *, sample: bool) -> Callable[[str], MatchSetup]:
        return partial(ViewResolver(recipe, spec).against, sample=sample)

    def ticks_per_action(self, recipe: GameRecipe, stage: int) -> float:
        tick_skip = RocketLeagueStages(recipe.stages.games).view(stage).tick_skip
        return ExtraViews.of(recipe).ticks_per_action(tick_skip)


class _RunViews:
    """One run's `RunViews`. It saves them with the run, so a resume does not need the players' own runs."""

    def __init__(
        self,
        config: RunConfig,
        recipe: GameRecipe,
        spec: GameSpec,
        checkpoint: Checkpoint | None,
        donor: SavedBot | None,
    ) -> None:
        self._resolver = ViewResolver(recipe, spec)
        self.donor = donor
        self._warm_start = config.warm_start
        self._saved = _read_views(checkpoint)
        self._league = checkpoint.read("league") if checkpoint and "league" in checkpoint.parts else None
        self._opponents: State = {} if config.league else self._saved["opponents"]  # by player, as they are saved
        self.idle_opponents: set[str] = set()
        guests = self._guests(config, is_new_run=checkpoint is None) if config.league else {}
        role = next(iter(spec.roles))
        views = ExtraViews({actor_name(name, role): view for name, view in guests.items()})
        names = list(guests)
        fixes = [f"set {config.league.how_to_pause(names)}"] if config.league and guests else []
        if fixes and config.stages:
            fixes.append("let no stage raise a paused weight")

        self._teacher = self._saved["teacher"] and View.from_json(self._saved["teacher"])
        if donor is not None and config.warm_start is not None:
            if self._resolver.own_views and config.warm_start.method != "distill":
                self.donor = donor = moved_to_actions_of(self._resolver.own_views[0], donor, config.warm_start.bot)
            self._teacher = teachers_view(self._resolver, donor, config.warm_start)
        if self._teacher is not None:
            steps = last_step_above_zero(config.warm_start.kl_weight) if config.warm_start else 0
            views = replace(views, teacher=self._teacher, teacher_steps=steps)
            names.append("the warm start's bot")
            fixes.append("start from a bot with this env's view" if donor else "start a new run from this one")
        self.recipe = self._resolver.recipe_with(views, " and ".join(names), f"To keep the env, {' and '.join(fixes)}.")

    @property
    def has_views(self) -> bool:
        return self._teacher is not None or any(player["view"] for player in self._opponents.values())

    def state_dict(self) -> State:
        return {"opponents": dict(self._opponents), "teacher": self._teacher and self._teacher.to_json()}

    def teacher(self, *, can_distill: bool) -> ForeignTeacher | None:
        view, donor, config = self._teacher, self.donor, self._warm_start
        if view is None or donor is None or config is None:
            return None
        own_view = self._resolver.own_views[0]
        advice = donor.checkpoint and f"To begin with its weights, {how_to_keep_the_weights(view, own_view)}."
        if not can_distill or config.method == "widen":
            raise UserError(
                f"{config.bot} has another view than this game, so its weights cannot be taken over. "
                f'PPO, A2C and EPO can learn from it, with method = "distill". {advice or ""}'.rstrip()
            )
        (snapshot,) = donor.networks.values()
        theirs, ours = (actions_of(each) for each in (view, own_view))
        translation = action_translation(theirs, ours, are_alike=act_alike(view, own_view))
        log.info("The run learns from %s by distillation, as that has a view of its own.", config.bot)
        if advice:
            log.info("%s", advice)
        return ForeignTeacher(rebuild(snapshot), translation)

    def _guests(self, config: RunConfig, *, is_new_run: bool) -> dict[str, View]:
        """Resolve the league's opponents. One whose weight is always 0 is not read, and keeps what was saved of it."""
        assert config.league is not None
        leagues = [config.at_stage(number).league for number in range(len(config.stages) + 1)]
        in_mid_episode = {name for _, name in self._league["playing"]} if self._league else set()
        guests = {}
        for name, opponent in config.league.opponents.items():
            has_weight = any(peak(league.opponents[name].weight) > 0 for league in leagues if league)
            if opponent.player in self._saved["opponents"]:
                self._opponents[opponent.player] = self._saved["opponents"][opponent.player]
            if not (has_weight or name in in_mid_episode):
                self.idle_opponents.add(name)
                continue
            player = self._resolve(opponent.player, is_new_run=is_new_run)
            if player.name not in READY_PLAYERS:
                self._opponents[player.name] = player.to_json()
            view = self._resolver.guest_view(player)
            if view and has_weight:
                guests[name] = view
            elif view:  # its last episodes are not worth what a guest costs for the whole session
                self.idle_opponents.add(name)
        return guests

    def _resolve(self, name: str, *, is_new_run: bool) -> ResolvedPlayer:
        if name in READY_PLAYERS:
            return self._resolver.resolve(name, None)
        if name in self._saved["opponents"]:
            return ResolvedPlayer.from_json(name, self._saved["opponents"][name])
        if self._league and name in self._league["copies"]:  # it had no view, and another bot may be at that path now
            return ResolvedPlayer(name, None)
        if not self._resolver.is_rocket_league or not (is_new_run or has_weights(name)):
            return ResolvedPlayer(name, None)  # the league reports a missing player
        return self._resolver.resolve(name, read_player(name))


def action_translation(theirs: Actions | Parser, ours: Actions | Parser, *, are_alike: bool) -> State:
    """The arrays with which a `ForeignTeacher` maps its own actions to the learner's. Empty if none are needed."""
    if not isinstance(theirs, Table) or isinstance(ours, Parser):  # what a parser's actions mean is unknown
        if are_alike:
            return {}
        raise UserError(
            "warm_start.bot has other actions than this game, or another mirror. They can be translated only from a "
            "table, and not into an RLGym parser's. Give the game the bot's actions."
        )
    controls = np.stack([theirs.rows, theirs.rows * MIRRORED])
    if isinstance(ours, Table):
        return {"distances": distances(controls, ours.rows)}  # [2, theirs, ours]
    return {"nearest": ours.nearest(controls)}  # [2, theirs, width]


def _read_views(checkpoint: Checkpoint | None) -> State:
    if checkpoint is None or PART not in checkpoint.parts:
        return {"opponents": {}, "teacher": None}
    return checkpoint.read(PART)
