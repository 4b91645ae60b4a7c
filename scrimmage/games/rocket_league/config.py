"""The [game.rocket_league] table."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from scrimmage.core.errors import suggestion
from scrimmage.core.references import Reference
from scrimmage.core.schedules import AnySchedule, FractionSchedule, RateSchedule, Schedule, peak
from scrimmage.core.settings import AnyCase, Settings
from scrimmage.games.rocket_league.rewards import REWARDS
from scrimmage.games.rocket_league.starts import STARTS


def _check_match(text: str) -> str:
    if not re.fullmatch(r"[1-3]v[0-3]", text):
        raise ValueError('should be the blue and the orange team\'s size, from "1v0" to "3v3"')
    return text


def _weight_alone(value: Any) -> Any:
    return value if isinstance(value, dict | Settings) else {"weight": value}


class RewardConfig(Settings):
    """One term of the reward. A bare number or schedule is its weight."""

    weight: AnySchedule = Field(1.0, description="What the term is multiplied by.")
    function: Reference | None = Field(None, description="Your `function(state)`. Without it, the name picks one.")
    zero_sum: bool = Field(False, description="Subtract the other team's mean.")
    team_spirit: FractionSchedule = Field(0.0, description="The part that is replaced by the team's mean.")


class StartConfig(Settings):
    """One way to begin an episode. A bare number or schedule is its weight."""

    weight: RateSchedule = Field(1.0, description="How often it is drawn, relative to the others.")
    function: Reference | None = Field(None, description="Your `function(start, rng)`. Without it, the name picks one.")


class RocketLeagueConfig(Settings):
    """Rocket League on arrays, in place of `game.factory`."""

    teams: list[Annotated[str, AnyCase, AfterValidator(_check_match)]] = Field(
        ["1v1"], min_length=1, description='Each episode draws one of these, such as "2v2" or "1v2". Repeat to favour.'
    )
    zero_padding: int | None = Field(
        None, ge=1, le=8, description="The team size that observations have room for. By default the largest."
    )
    observation: Reference | None = Field(None, description="Your `function(state)`, in place of `DefaultObs`.")
    tick_skip: int = Field(8, ge=1, le=120, description="Physics ticks, at 120 a second, for each action.")
    action_delay: bool = Field(True, description="Actions take effect one physics tick late, as in RLBot.")
    mask_actions: bool = Field(False, description="Mask actions that can do nothing, such as boosting with no boost.")
    max_seconds: float = Field(300.0, ge=0, description="Cut an episode off after this much game time. 0 is never.")
    no_touch_seconds: float = Field(30.0, ge=0, description="Or after this long without a touch. 0 is never.")
    rewards: dict[str, Annotated[RewardConfig, BeforeValidator(_weight_alone)]] = Field(
        {"goal": RewardConfig(weight=10), "touch": RewardConfig(weight=0.1)}, min_length=1
    )
    columns: dict[str, Reference] = Field(
        {}, description="[Columns of your own](extending.md#a-column-of-your-own): by name, a `function(state)`."
    )
    starts: dict[str, Annotated[StartConfig, BeforeValidator(_weight_alone)]] = Field(
        {"kickoff": StartConfig()}, min_length=1
    )

    @model_validator(mode="after")
    def _is_playable(self) -> Self:
        for kind, entries, ready in (("reward", self.rewards, REWARDS), ("start", self.starts, STARTS)):
            for name, entry in entries.items():
                if entry.function is None and name not in ready:
                    raise ValueError(f"has no ready {kind} {name!r}. {suggestion(name, ready)} Or give it a function")
        if not any(peak(start.weight) for start in self.starts.values()):
            raise ValueError("has no start with a weight above 0; raise one")
        if self.zero_padding is not None and self.zero_padding < self.largest_team:
            raise ValueError(f"has a team larger than its zero_padding; raise that to {self.largest_team}")
        return self

    @property
    def team_sizes(self) -> list[tuple[int, int]]:
        """Blue's and orange's number of cars, for each entry of `teams`."""
        return [(int(match[0]), int(match[2])) for match in self.teams]

    @property
    def largest_team(self) -> int:
        """The most cars that a team can have."""
        return max(max(blue, orange) for blue, orange in self.team_sizes)

    def schedules(self) -> dict[str, Schedule]:
        """The values that may change during a run. `RocketLeague.play` relies on their order."""
        weights = {f"reward/{name}": reward.weight for name, reward in self.rewards.items()}
        team_spirits = {f"team_spirit/{name}": reward.team_spirit for name, reward in self.rewards.items()}
        start_weights = {f"start/{name}": start.weight for name, start in self.starts.items()}
        return weights | team_spirits | start_weights
