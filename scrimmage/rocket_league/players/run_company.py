"""The views that a run's fixed opponents and its teacher bring. They are saved with it, as their weights are."""

import logging
from dataclasses import replace

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.named import READY_PLAYERS
from scrimmage.config.run import RunConfig, WarmStartConfig
from scrimmage.core.errors import ScrimmageError, UserError
from scrimmage.core.schedules import last_step_above_zero
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State
from scrimmage.league.league import actor_name
from scrimmage.league.players import SavedBot, has_weights, read_player
from scrimmage.learners.teacher import Teacher
from scrimmage.rocket_league.game.stages import RocketLeagueStages
from scrimmage.rocket_league.players.company import Company
from scrimmage.rocket_league.players.guest_list import Entrant, GuestList
from scrimmage.rocket_league.players.likeness import look_and_act_alike
from scrimmage.rocket_league.players.saved_views import view_of
from scrimmage.rocket_league.players.teaching import teach_through
from scrimmage.rocket_league.players.view import View
from scrimmage.training.views import PART

log = logging.getLogger(__name__)


class RunCompany:
    """`recipe` is the run's game with room for them all. `donor` is the bot of a new run's warm start."""

    def __init__(
        self, config: RunConfig, spec: GameSpec, checkpoint: Checkpoint | None, donor: SavedBot | None
    ) -> None:
        self._guest_list = GuestList(config.recipe, spec)
        self._donor = donor
        self._warm_start = config.warm_start
        saved = _saved_views(checkpoint)
        self._copied = checkpoint.read("league")["copies"] if checkpoint and "league" in checkpoint.parts else {}
        self._opponents: dict[str, Entrant] = {}  # by player
        guests = {}
        for name, opponent in (config.league.opponents if config.league else {}).items():
            entrant = self._entrant(opponent.player, saved["opponents"], is_new=checkpoint is None)
            if entrant.view is not None and self._guest_list.is_a_guest(entrant):
                guests[actor_name(name, next(iter(spec.roles)))] = entrant.view

        self._teacher = saved["teacher"] and View.from_json(saved["teacher"])
        if donor is not None and config.warm_start is not None:
            self._teacher = self._view_to_teach_through(donor, config.warm_start)
        company = Company(guests)
        if self._teacher is not None:
            steps = last_step_above_zero(config.warm_start.kl_weight) if config.warm_start else 0
            company = replace(company, teacher=self._teacher, teacher_steps=steps)
        self.recipe = self._guest_list.recipe_with(company)

    @property
    def has_views(self) -> bool:
        return self._teacher is not None or any(entrant.view for entrant in self._opponents.values())

    def state_dict(self) -> State:
        opponents = {player: entrant.to_json() for player, entrant in self._opponents.items()}
        return {"opponents": opponents, "teacher": self._teacher and self._teacher.to_json()}

    def teacher(self, *, can_distill: bool) -> Teacher | None:
        if self._teacher is None or self._donor is None or self._warm_start is None:
            return None
        pupils_view = RocketLeagueStages(self.recipe.stages.games).view(0)
        return teach_through(self._teacher, pupils_view, self._donor, self._warm_start, can_distill=can_distill)

    def _entrant(self, player: str, saved: State, *, is_new: bool) -> Entrant:
        if player in READY_PLAYERS:
            return self._guest_list.entrant(player, None)
        if player in saved:
            entrant = Entrant.from_json(saved[player])
        elif player in self._copied:
            entrant = Entrant(None)  # the copy came with no view, and what is at that path now may be another bot
        elif not self._guest_list.own_views or not (is_new or has_weights(player)):
            entrant = Entrant(None)  # the league will say what is wrong
        else:
            entrant = self._guest_list.entrant(player, read_player(player))
        self._opponents[player] = entrant
        return entrant

    def _view_to_teach_through(self, donor: SavedBot, config: WarmStartConfig) -> View | None:
        """None if the donor can read the game's own observations, or the user has said how."""
        own_views = self._guest_list.own_views
        if donor.checkpoint is None:
            if config.inputs is not None:
                raise UserError(f"{config.bot} teaches through its own view. Leave warm_start.inputs out.")
            return view_of(donor) if own_views else None
        if config.inputs is not None or config.method == "widen" or not own_views:
            return None
        try:
            view = view_of(donor)
        except ScrimmageError:
            if self._guest_list.fits(donor):
                return None
            raise
        entrant = self._guest_list.entrant(config.bot, donor)._replace(takes_any_timing=True)
        if view is None or (entrant.takes_any_padding and not self._guest_list.is_a_guest(entrant)):
            return None
        if not self._guest_list.fits(donor):
            return view
        if look_and_act_alike(view, own_views[0]):
            return None
        if config.method == "distill":
            return view
        log.warning(
            "%s has this game's spaces, but its observations or actions mean something else, so it will not play as it "
            'did. To learn from it through its own view, set warm_start.method = "distill".',
            config.bot,
        )
        return None


def _saved_views(checkpoint: Checkpoint | None) -> State:
    if checkpoint is None or PART not in checkpoint.parts:
        return {"opponents": {}, "teacher": None}
    return checkpoint.read(PART)
