"""The [game.rocket_league] table."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from scrimmage.core.columns import CRITIC_OBS
from scrimmage.core.errors import suggestion
from scrimmage.core.schedules import Schedule, peak
from scrimmage.core.settings import AnyCase, Mark, Settings
from scrimmage.core.state import State
from scrimmage.games.built_in import TABLE, BuiltInConfig
from scrimmage.rocket_league.game.part_config import (
    EndingConfig,
    NamedPart,
    RewardConfig,
    StartConfig,
    StatisticConfig,
    check_if_ready,
    key_of_a_path,
    spec_of,
)
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.physics.geometry import MOST_CARS_A_TEAM
from scrimmage.rocket_league.physics.mutators import HITBOXES, Physics
from scrimmage.rocket_league.physics.simulator import SimulatorName
from scrimmage.rocket_league.players.view import ReadyMask, View

_STATS_OF_EVERY_EPISODE = ("touch_rate", "touches", "goal_rate")
_STATS_OF_A_MATCH = ("goals/blue", "goals/orange", "overtime_rate")
SLIGHT_JITTER = {"distance": 2.0, "yaw": 0.005}  # a kickoff plays as ever, but never twice the same
_WARPS_BYTES = 50_000_000  # in each process
_BYTES_A_BODY_IN_WARP = 5_900  # a car or the ball
_BYTES_AN_ARENA_IN_ROCKETSIM = 250_000


def _check_match(text: str) -> str:
    if not re.fullmatch(r"[1-4]v[0-4]", text):
        raise ValueError('should be the blue and the orange team\'s size, from "1v0" to "4v4"')
    return text


def _check_hitbox(name: str) -> str:
    if name not in HITBOXES:
        raise ValueError(f"should be a hitbox. {suggestion(name, HITBOXES).removesuffix('.')}")
    return name


def _weight_alone(value: Any) -> Any:
    if key := key_of_a_path(value):
        raise ValueError(f"should be a weight, or a table, as {{ {key} = {value!r}, weight = 1 }}")
    if value is False:
        raise ValueError("should be a weight. To take it away, delete its line. false is for a stage or --set")
    return value if isinstance(value, dict | Settings) else {"weight": value}


def _function_alone(value: Any) -> Any:
    if value is True:
        return {}
    return {"function": value} if isinstance(value, str) else value


def _one_or_more(value: Any) -> Any:
    """Take a lone text for a list of one, so that `--set` needs no brackets and quotes."""
    return [value] if isinstance(value, str) else value


Match = Annotated[str, AnyCase, AfterValidator(_check_match)]
Hitbox = Annotated[str, AnyCase, AfterValidator(_check_hitbox)]
Reward = Annotated[RewardConfig, BeforeValidator(_weight_alone)]
Start = Annotated[StartConfig, BeforeValidator(_weight_alone)]
Ending = Annotated[EndingConfig, BeforeValidator(_function_alone)]
Statistic = Annotated[StatisticConfig, BeforeValidator(_function_alone)]


def _factor(description: str, least: float = 0.0, most: float = 10.0) -> Any:
    return Field(1.0, ge=least, le=most, description=f"{description} From {least:g} to {most:g}.")


class MutatorsConfig(Settings):
    """Changes to the physics. A factor of 1 is the standard game."""

    gravity: float = _factor("A factor.")
    boost_consumption: float = _factor("A factor. 0 is unlimited boost.")
    boost_strength: float = _factor("A factor.")
    ball_size: float = _factor("A factor of its radius.", 0.25, 3.0)
    ball_weight: float = _factor("A factor.", 0.1)
    ball_bounciness: float = _factor("A factor.", most=1.6)
    ball_max_speed: float = _factor("A factor.", 0.1)
    respawn_seconds: float = Field(3.0, ge=1.5, le=60, description="How long a demolished car is away. From 1.5 to 60.")
    demolitions: Annotated[Literal["normal", "on_contact", "disabled"], AnyCase] = Field(
        "normal", description="When a bump demolishes."
    )
    unlimited_flips: bool = Field(False, description="A car can flip again and again in the air.")
    dodge_deadzone: float = Field(0.5, ge=0, le=1, description="How far the stick must move for a jump to be a flip.")


class OriginalsConfig(Settings):
    """The RLGym parts that `scrimmage check` [compares yours with](rocket-league.md#check-a-port)."""

    env: NamedPart | None = Field(None, description="A factory of a whole env, for all of the game but its starts.")
    observation: NamedPart | None = Field(None, description="An observation builder.")
    actions: NamedPart | None = Field(None, description="An action parser.")
    rewards: dict[str, NamedPart] = Field({}, description="By the names of your rewards.")
    endings: dict[str, NamedPart] = Field({}, description="By the names of your endings.")


class RocketLeagueConfig(BuiltInConfig):
    """[Rocket League on arrays](rocket-league.md), in place of `game.factory`."""

    only_for_check = ("originals",)
    unused_beside_it: ClassVar[dict[str, str]] = dict.fromkeys(("kwargs", "team", "winner", "max_seats"), "remove it")
    padded_observations = ("default_obs", "foresight")

    simulator: Annotated[SimulatorName, AnyCase, Mark.KEPT] = Field(
        "warp", description="[What plays the physics.](rocket-league.md#simulators)"
    )
    teams: Annotated[list[Match], BeforeValidator(_one_or_more), Mark.STAGED] = Field(
        ["1v1"], min_length=1, description='Each episode draws one of these, such as "2v2" or "1v2". Repeat to favour.'
    )
    team_slots: int | None = Field(
        None,
        ge=1,
        le=MOST_CARS_A_TEAM,
        description="The car slots of each team in the state. By default the largest team.",
    )
    zero_padding: int | None = Field(
        None, ge=1, le=8, description="The team size that ready observations have room for. By default `team_slots`."
    )
    observation: NamedPart | None = Field(None, description="What a car sees. By default RLGym's `DefaultObs`.")
    actions: NamedPart | None = Field(None, description="What its actions mean. By default RLGym's table of 90.")
    shared_info: NamedPart | None = Field(None, description="An RLGym `SharedInfoProvider`, for RLGym's parts.")
    mirror: bool = Field(False, description="Every car sees itself on the same half, left or right, of the field.")
    tick_skip: Annotated[int, Mark.STAGED] = Field(
        8, ge=1, le=120, description="Physics ticks, at 120 a second, for each action."
    )
    action_delay: Annotated[int, Mark.STAGED] = Field(
        1, ge=0, le=120, description="Physics ticks until an action takes effect. `true` is 1."
    )
    mask_actions: Annotated[ReadyMask, AnyCase] = Field(
        False,
        description='Mask actions that can do nothing, such as boosting with no boost. `"gigalearn"` is '
        "[GigaLearn's mask](parts.md#actions).",
    )
    max_seconds: Annotated[float, Mark.STAGED] = Field(
        300.0, ge=0, description="Cut an episode off after this much game time. 0 is never."
    )
    no_touch_seconds: Annotated[float, Mark.STAGED] = Field(
        30.0, ge=0, description="Or after this long without a touch. 0 is never."
    )
    match_seconds: Annotated[float, Mark.STAGED] = Field(
        0.0, ge=0, strict=True, description="Play [matches](rocket-league.md#matches) this long. 0 is off."
    )
    max_overtime_seconds: Annotated[float, Mark.STAGED] = Field(
        300.0, gt=0, description="A match is a draw after this much overtime."
    )
    hitboxes: Annotated[list[Hitbox], BeforeValidator(_one_or_more), Mark.STAGED] = Field(
        ["octane"], min_length=1, description=f"Each car draws one of these: {', '.join(HITBOXES)}."
    )
    time_parts: bool = Field(
        False, description="Log [what each part costs](rocket-league.md#what-each-part-costs), even if none is RLGym's."
    )
    rewards: Annotated[dict[str, Reward], Mark.STAGED] = Field(
        {"goal": RewardConfig(weight=10), "touch": RewardConfig(weight=0.1)}, min_length=1
    )
    columns: dict[str, NamedPart] = Field(
        {}, description=f"[Columns of your own](extending.md#a-column-of-your-own), such as `{CRITIC_OBS}`, by name."
    )
    starts: Annotated[dict[str, Start], Mark.STAGED] = Field({"kickoff": StartConfig()}, min_length=1)
    endings: Annotated[dict[str, Ending], Mark.STAGED] = Field({})
    statistics: Annotated[dict[str, Statistic], Mark.STAGED] = Field({})
    mutators: Annotated[MutatorsConfig | None, Mark.STAGED] = None
    originals: Annotated[OriginalsConfig | None, Mark.REPLACED] = None

    @field_validator("observation", mode="before")
    @classmethod
    def _is_the_default_unless_named(cls, observation: Any) -> Any:
        return {"function": "default"} | observation if isinstance(observation, dict) else observation

    @field_validator("mask_actions", mode="wrap")
    @classmethod
    def _names_a_ready_mask(cls, mask: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(mask)
        except ValidationError:  # it has a line for each member of the union
            raise ValueError('should be true, false or "gigalearn"') from None

    @model_validator(mode="after")
    def _names_parts_that_exist(self) -> Self:
        tables = (
            (kinds.REWARD, self.rewards),
            (kinds.START, self.starts),
            (kinds.TERMINATION, self.endings),
            (kinds.STATISTIC, self.statistics),
        )
        for kind, entries in tables:
            for name, entry in entries.items():
                check_if_ready(kind, entry.spec(name))
        singles = [(kinds.OBSERVATION, self.observation), (kinds.ACTION, self.actions)]
        singles += [(kinds.PROVIDER, self.shared_info), *((kinds.COLUMN, part) for part in self.columns.values())]
        for kind, part in singles:
            if part is not None:
                check_if_ready(kind, spec_of(part))
        return self

    @model_validator(mode="after")
    def _is_playable(self) -> Self:
        if not any(peak(start.weight) for start in self.starts.values()):
            raise ValueError("has no start with a weight above 0; raise one")
        for key, room in (("team_slots", self.team_slots), ("zero_padding", self.zero_padding)):
            if room is not None and room < self.largest_team:
                raise ValueError(f"has a team larger than its {key}; raise that to {self.largest_team}")
        for name in self.statistics.keys() & {*_STATS_OF_EVERY_EPISODE, *_STATS_OF_A_MATCH}:
            raise ValueError(f"has a statistic named {name!r}, which the game logs itself; rename it")
        return self

    @property
    def team_sizes(self) -> list[tuple[int, int]]:
        """Blue's and orange's number of cars, for each entry of `teams`."""
        return [(int(match[0]), int(match[2])) for match in self.teams]

    @property
    def largest_team(self) -> int:
        """The most cars that a team can have, or that there are to be slots for."""
        return max(self.team_slots or 0, *(max(blue, orange) for blue, orange in self.team_sizes))

    @property
    def physics(self) -> Physics:
        return Physics(**self.mutators.model_dump()) if self.mutators else Physics()

    def view(self, team_size: int) -> View:
        """How its players meet the game. `team_size` is the largest team of any of the run's stages."""
        return View(
            observation=spec_of(self.observation or "default"),
            actions=spec_of(self.actions or "lookup"),
            team_size=team_size,
            zero_padding=self.zero_padding or team_size,
            tick_skip=self.tick_skip,
            action_delay=self.action_delay,
            mirror=self.mirror,
            mask_actions=self.mask_actions,
            shared_info=spec_of(self.shared_info) if self.shared_info else None,
            columns={name: spec_of(part) for name, part in self.columns.items()},
            hitbox=self.hitboxes[0],
            usual_team_size=max(map(max, self.team_sizes)),
        )

    def schedules(self) -> dict[str, Schedule]:
        """The values that may change during an episode."""
        weights = {f"reward/{name}": reward.weight for name, reward in self.rewards.items()}
        team_spirits = {f"team_spirit/{name}": reward.team_spirit for name, reward in self.rewards.items()}
        start_weights = {f"start/{name}": start.weight for name, start in self.starts.items()}
        return weights | team_spirits | start_weights

    def stat_names(self) -> list[str]:
        """What it logs for its episodes, each after `game/`."""
        names = [*_STATS_OF_EVERY_EPISODE, *(_STATS_OF_A_MATCH if self.match_seconds else ())]
        names += [f"{table}/{name}" for name in self.rewards for table in ("reward", "reward_share")]
        names += [f"ending/{name}" for name in self.endings]
        for name, statistic in self.statistics.items():
            names += [name, f"{name}/blue", f"{name}/orange"] if statistic.by_team else [name]
        return names

    def least_bytes(self) -> tuple[int, int]:
        if self.simulator == "rocketsim":
            return 0, _BYTES_AN_ARENA_IN_ROCKETSIM
        return _WARPS_BYTES, _BYTES_A_BODY_IN_WARP * (2 * max(map(max, self.team_sizes)) + 1)

    def for_judging(self) -> Self:
        return self.model_copy(update={"simulator": "rocketsim"})

    def with_varied_starts(self) -> Self:
        jittered = {"function": "jittered_kickoff", "kwargs": SLIGHT_JITTER}
        starts = {
            name: start.model_copy(update=jittered) if start.spec(name).function == "kickoff" else start
            for name, start in self.starts.items()
        }
        return self.model_copy(update={"starts": starts})

    @classmethod
    def keys_for_spaces_of(cls, stages: Sequence[Self]) -> State:
        return {"team_slots": largest_team_of(stages)}

    @classmethod
    def explain_new_spaces(cls, before: Sequence[Self], after: Sequence[Self]) -> str:
        old = largest_team_of(before)
        new = largest_team_of(after)
        if new < old:
            return f"To keep its room for teams of {old}, set {TABLE}.team_slots = {old}. "
        return f"It has room for teams of {old} only. " if new > old else ""


def largest_team_of(stages: Sequence[RocketLeagueConfig]) -> int:
    return max(stage.largest_team for stage in stages)
