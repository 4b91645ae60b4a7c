"""One stage of the game: its starts, rewards, statistics and endings."""

import math

from scrimmage.core.state import State
from scrimmage.rocket_league.arrays import AnyArray, take
from scrimmage.rocket_league.game import fingerprints
from scrimmage.rocket_league.game.config import RocketLeagueConfig
from scrimmage.rocket_league.game.scoring import RewardMix
from scrimmage.rocket_league.game.starting import StartSampler
from scrimmage.rocket_league.game.statistics import Stat, Statistics, by_car, sum_by_side
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.calling import ArrayPart
from scrimmage.rocket_league.parts.factory import Parts
from scrimmage.rocket_league.physics.geometry import TICKS_PER_SECOND
from scrimmage.rocket_league.players.view import LoadedView, View, check_ticks
from scrimmage.rocket_league.rlgym.bridge import Bridge
from scrimmage.rocket_league.rlgym.parts import Mutator

_NEVER = 2**62  # in place of a time limit


class Rules:
    """One stage's parts and time limits. The parts are called for all arenas, and told which are in this stage.

    `shared_names` names the columns of the shared values, which include the stage's schedules.
    """

    def __init__(
        self, config: RocketLeagueConfig, parts: Parts, loaded_view: LoadedView, shared_names: list[str]
    ) -> None:
        check_ticks(loaded_view.repeats, config.tick_skip)
        self.config = config
        self.start_sampler = StartSampler(config, parts)
        self.rewards = RewardMix(config.rewards, parts)
        self.statistics = Statistics(config.statistics, parts)
        self.endings = {
            name: parts.load(ending.kind, ending.spec(name), f"endings.{name}")
            for name, ending in config.endings.items()
        }
        self.bridge = Bridge([*loaded_view.parts, *self.endings.values(), *self.rewards.parts.values()], parts.state)
        mutators = [part for part in self.start_sampler.parts.values() if isinstance(part, Mutator)]
        self.rlgym_parts = [*self.bridge.parts, *mutators]
        self.uses_rlgym = bool(self.rlgym_parts)
        self.max_ticks = _tick_limit(config.max_seconds)
        self.max_idle_ticks = _tick_limit(config.no_touch_seconds)
        self._state = parts.state
        self._weight_columns = parts.state.constant([shared_names.index(f"reward/{name}") for name in config.rewards])
        self._spirit_columns = parts.state.constant(
            [shared_names.index(f"team_spirit/{name}") for name in config.rewards]
        )
        self._start_columns = parts.state.constant([shared_names.index(f"start/{name}") for name in config.starts])
        self.fingerprints = _fingerprints(config, loaded_view.view)

    def start_weights(self, shared: AnyArray) -> AnyArray:
        """[starts, ...], from shared values of [names, ...]."""
        return take(shared, self._start_columns, axis=0)

    def check_endings(self, has_stepped: AnyArray, ticks: AnyArray, idle_ticks: AnyArray) -> None:
        """Set `terminated` and `truncated` in the state by every ending except RLGym's done conditions."""
        state = self._state
        is_too_long = ticks >= self.max_ticks
        is_idle = idle_ticks >= self.max_idle_ticks
        state.terminated |= (state.goal != 0) & has_stepped
        state.truncated |= (is_too_long | is_idle) & has_stepped
        for name, part in self.endings.items():
            if isinstance(part, ArrayPart):
                part(has_stepped)
                flags = state.truncated if self.config.endings[name].kind is kinds.TRUNCATION else state.terminated
                flags |= self.is_ended_by(name) & has_stepped

    def is_ended_by(self, name: str) -> AnyArray:
        """[arenas]: this ending's latest result."""
        return self._cars_that_end(name).any(axis=1)

    def reward(self, shared: AnyArray, has_stepped: AnyArray, has_played: AnyArray) -> AnyArray:
        """[arenas, cars]. It also counts the action for the statistics."""
        weights = take(shared, self._weight_columns, axis=1)
        team_spirits = take(shared, self._spirit_columns, axis=1)
        reward = self.rewards(weights, team_spirits, has_stepped, has_played)
        self.statistics.add(has_stepped)
        return reward

    def clear(self, mask: AnyArray) -> None:
        """Reset the episode totals of these arenas."""
        self.rewards.clear(mask)
        self.statistics.clear(mask)

    def live_state(self) -> State:
        return {"rewards": self.rewards.live_state(), "statistics": self.statistics.live_state()}

    def stats(self) -> dict[str, Stat]:
        endings = {f"ending/{name}": Stat(sum_by_side(self._cars_that_end(name)) > 0) for name in self.endings}
        return self.rewards.stats() | endings | self.statistics.stats()

    def _cars_that_end(self, name: str) -> AnyArray:
        said = by_car(self.endings[name].latest, self._state, f"endings.{name}")
        return (said != 0) & (self._state.present > 0)


def _fingerprints(config: RocketLeagueConfig, view: View) -> dict[str, int]:
    """A fingerprint for each setting that cannot be added or changed in mid-episode. Removing one is harmless."""
    settings = (
        view.team_size,
        view.zero_padding,
        view.mirror,
        view.mask_actions,
        config.tick_skip,
        config.action_delay,
    )
    found = {"game": fingerprints.fingerprint(*settings, config.physics, config.match_seconds > 0)}
    specs = {"observation": view.observation, "actions": view.actions}
    specs |= {f"columns.{name}": spec for name, spec in view.columns.items()}
    specs |= {f"endings.{name}": ending.spec(name) for name, ending in config.endings.items()}
    found |= {name: fingerprints.of_part(spec) for name, spec in specs.items()}
    for name, term in config.rewards.items():
        spec = term.spec(name)
        if term.potential or not spec.is_ready:  # a ready reward can be added at any time
            found[f"rewards.{name}"] = fingerprints.of_part(spec, term.potential)
    return found


def _tick_limit(seconds: float) -> int:
    """A time limit in physics ticks. 0 seconds means that there is none."""
    return math.ceil(min(seconds * TICKS_PER_SECOND, _NEVER)) if seconds else _NEVER
