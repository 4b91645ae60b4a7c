"""The [game] table."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from scrimmage.core.mirrors import Mirror
from scrimmage.core.schedules import AnySchedule, Schedule, value_at
from scrimmage.core.settings import AnyCase, Kwargs, Mark, Settings
from scrimmage.games.built_in import NAME, TABLE, BuiltInConfig, BuiltInTable
from scrimmage.games.masks import MaskRule
from scrimmage.usercode.references import GymnasiumId, Reference

SOURCES = ("factory", "gymnasium", NAME)


class GameConfig(Settings):
    """What to play."""

    factory: Reference | None = Field(
        None,
        description="A function that returns an RLGym, Gymnasium, PettingZoo or [vector](games.md#vector-games) env.",
    )
    gymnasium: GymnasiumId | None = Field(None, description="The id of a Gymnasium env, in place of `factory`.")
    rocket_league: BuiltInTable | None = None
    kwargs: Annotated[Kwargs, Mark.STAGED] = Field(
        {}, description="Keyword arguments for the factory or for `gymnasium.make`."
    )
    team: Reference | None = Field(None, description="A function `(env, agent)` that gives the agent's team, from 0.")
    winner: Reference | None = Field(
        None, description="A function `(env)` that gives the winning team at an episode's end, or `None` for a draw."
    )
    max_seats: int | None = Field(
        None, ge=1, le=4096, description="The most agents in one episode. By default 8, or as many as the game shows."
    )
    masks: Annotated[MaskRule, AnyCase] = Field(
        "auto", description="[Action masks](games.md#action-masks): `auto` goes by what the first reset shows."
    )
    mirror: Mirror | None = None
    copy_shared_parts: bool = Field(
        True, description="Give each env its own copy of a [part that all hold](games.md#games-that-share-a-process)."
    )
    outlier_factor: float = Field(
        1e4,
        ge=0,
        description="A number over a million, and this many times the game's usual ones, is an "
        "[outlier](troubleshooting.md#outliers). 0 is off.",
    )
    shared: Annotated[dict[str, AnySchedule], Mark.STAGED] = Field(
        {}, description="Numbers or schedules for RLGym's `shared_info`, and for `state.shared` on arrays."
    )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if len(given := [key for key in SOURCES if getattr(self, key) is not None]) > 1:
            raise ValueError(f"has both {given[0]} and {given[1]}; keep one")
        for key, fix in self.built_in.unused_beside_it.items() if self.built_in else ():
            if getattr(self, key) != GameConfig.model_fields[key].default:
                raise ValueError(f"has {key}, which {NAME} has no use for; {fix}")
        if "steps" in self.shared:
            raise ValueError("shares a value named steps, which is the step count's name; rename it")
        return self

    @property
    def built_in(self) -> BuiltInConfig | None:
        """The built-in game's table, if that is the game."""
        return self.rocket_league

    @property
    def name(self) -> str:
        """What messages call the game."""
        return self.factory or self.gymnasium or TABLE

    @property
    def has_source(self) -> bool:
        return any(getattr(self, key) is not None for key in SOURCES)

    def schedules(self) -> dict[str, Schedule]:
        """The shared values that follow the step count in `EnvCommands.shared`."""
        return self.shared | (self.built_in.schedules() if self.built_in else {})

    def shared_values(self, steps: int) -> dict[str, float]:
        """The step count, and where each schedule stands then."""
        return {"steps": steps} | {name: value_at(schedule, steps) for name, schedule in self.schedules().items()}
