"""One stage of the game: how its episodes begin, what they pay, and when they end."""

import math

import numpy as np

from scrimmage.core.state import Array, State
from scrimmage.rocket_league.game import fingerprints
from scrimmage.rocket_league.game.config import RocketLeagueConfig
from scrimmage.rocket_league.game.scoring import RewardMix
from scrimmage.rocket_league.game.starting import Starter
from scrimmage.rocket_league.game.statistics import Statistics, by_car
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.factory import ArrayPart, Parts
from scrimmage.rocket_league.physics.geometry import TICKS_PER_SECOND
from scrimmage.rocket_league.players.view import View, Viewer, check_ticks
from scrimmage.rocket_league.rlgym.bridge import Bridge


class Rules:
    """Its parts are called for all arenas at once, and told which of them are in this stage.

    `shared_names` are the columns of the shared values, among which are its schedules.
    """

    def __init__(self, config: RocketLeagueConfig, parts: Parts, viewer: Viewer, shared_names: list[str]) -> None:
        check_ticks(viewer.repeats, config.tick_skip)
        self.config = config
        self.starter = Starter(config, parts)
        self.rewards = RewardMix(config.rewards, parts)
        self.statistics = Statistics(config.statistics, parts)
        self.endings = {
            name: parts.load(ending.kind, ending.spec(name), f"endings.{name}")
            for name, ending in config.endings.items()
        }
        self.bridge = Bridge([*viewer.parts, *self.endings.values(), *self.rewards.parts.values()], parts.state)
        self._state = parts.state
        self._weight_columns = np.array([shared_names.index(f"reward/{name}") for name in config.rewards])
        self._spirit_columns = np.array([shared_names.index(f"team_spirit/{name}") for name in config.rewards])
        self._start_columns = np.array([shared_names.index(f"start/{name}") for name in config.starts])
        self.fingerprints = _fingerprints(config, viewer.view)

    @property
    def uses_rlgym(self) -> bool:
        return bool(self.bridge.parts) or self.starter.has_mutators

    def start_weights(self, shared: Array) -> Array:
        """From one arena's shared values."""
        weights: Array = shared[self._start_columns]
        return weights

    def judge(self, has_stepped: Array, idle_ticks: Array) -> None:
        """Add to the state's `terminated` and `truncated`, by all but RLGym's done conditions."""
        state = self._state
        is_too_long = state.ticks >= _tick_limit(self.config.max_seconds)
        is_idle = idle_ticks >= _tick_limit(self.config.no_touch_seconds)
        state.terminated |= (state.goal != 0) & has_stepped
        state.truncated |= (is_too_long | is_idle) & has_stepped
        for name, part in self.endings.items():
            if isinstance(part, ArrayPart):
                part(has_stepped)
                flags = state.truncated if self.config.endings[name].kind is kinds.TRUNCATION else state.terminated
                flags |= self.is_ended_by(name) & has_stepped

    def is_ended_by(self, name: str) -> Array:
        """[arenas]: what this ending has said last."""
        present = self._state.present
        said = by_car(self.endings[name].latest, present.shape, f"endings.{name}")
        is_ended: Array = ((said != 0) & (present > 0)).any(axis=1)
        return is_ended

    def reward(self, shared: Array, has_stepped: Array, has_played: Array) -> Array:
        """[arenas, cars]. It also counts the action for the statistics."""
        reward = self.rewards(shared[:, self._weight_columns], shared[:, self._spirit_columns], has_stepped, has_played)
        self.statistics.add(has_stepped)
        return reward

    def clear(self, arena: int) -> None:
        """Begin the accounts of a new episode."""
        self.rewards.clear(arena)
        self.statistics.clear(arena)

    def live_state(self) -> State:
        return {"rewards": self.rewards.live_state(), "statistics": self.statistics.live_state()}

    def stats(self, arena: int) -> dict[str, float]:
        """Of the episode that has ended in this arena."""
        cars = int(self._state.present[arena].sum())
        endings = {f"ending/{name}": float(self.is_ended_by(name)[arena]) for name in self.endings}
        return self.rewards.stats(arena, cars) | endings | self.statistics.stats(arena)


def _fingerprints(config: RocketLeagueConfig, view: View) -> dict[str, int]:
    """Of all that cannot begin or change in the middle of an episode, by name. Taking any of it away does no harm."""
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
        if term.potential or spec.function not in kinds.REWARDS:  # a ready one can begin at any moment
            found[f"rewards.{name}"] = fingerprints.of_part(spec, term.potential)
    return found


def _tick_limit(seconds: float) -> float:
    """A time limit in physics ticks. 0 seconds means that there is none."""
    return seconds * TICKS_PER_SECOND if seconds else math.inf
