"""What training asks of the built-in game, where a player may see and act in its own way: through its own view."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.config.run import RunConfig
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array, State
from scrimmage.games.built_in import provided
from scrimmage.games.factory import GameRecipe
from scrimmage.league.players import SavedBot, Side
from scrimmage.learners.teacher import Teacher

PART = "views"


class Contest(NamedTuple):
    """A game with room for two players, and the actors of each side that has one."""

    recipe: GameRecipe
    spec: GameSpec
    home: Side | None
    away: Side | None


class RunViews(Protocol):
    """The views that a run's fixed opponents and its teacher bring."""

    recipe: GameRecipe  # the run's game, with room for them

    @property
    def has_views(self) -> bool:
        """Whether there is anything to save."""

    def state_dict(self) -> State: ...

    def teacher(self, *, can_distill: bool) -> Teacher | None:
        """The bot of a new run's warm start, if that has to teach through its own view."""


class Views(Protocol):
    """A user's env may play the same game, so every game is asked about. Any other is left as it is."""

    # By the choice of warm_start.inputs: from an observation's old and new size to the old columns' new places.
    padded_columns: Mapping[str, Callable[[int, int], Array | None]]

    def of_run(
        self, config: RunConfig, spec: GameSpec, checkpoint: Checkpoint | None, donor: SavedBot | None
    ) -> RunViews:
        """`donor` is the bot of a new run's warm start."""

    def contests(self, recipe: GameRecipe, spec: GameSpec, *, sample: bool) -> Callable[[str], Contest]:
        """A function that seats a player, by name, as the away side of this game."""

    def ticks_per_action(self, recipe: GameRecipe, stage: int) -> float:
        """How many ticks the game answers in one action of its own, since other views act in between."""


def built_in_views() -> Views:
    views: Views = provided("views")()
    return views
