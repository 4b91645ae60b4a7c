"""Compares the built-in game's parts with the RLGym parts that they were ported from, on the same played states."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.state import Array
from scrimmage.rocket_league.game.arenas import StepResult
from scrimmage.rocket_league.game.config import OriginalsConfig
from scrimmage.rocket_league.game.host_arenas import HostArenas
from scrimmage.rocket_league.game.part_config import PartConfig, spec_of
from scrimmage.rocket_league.parts import kinds, masks
from scrimmage.rocket_league.parts.calling import TABLE
from scrimmage.rocket_league.parts.factory import Parts, engine_delay, is_an_env
from scrimmage.rocket_league.parts.kinds import Kind
from scrimmage.rocket_league.physics.columns import CONTROLS
from scrimmage.rocket_league.players.view import flattened
from scrimmage.rocket_league.rlgym.bridge import Bridge
from scrimmage.rocket_league.rlgym.env import ArenaEnv
from scrimmage.rocket_league.rlgym.parts import BridgedPart, Parser

_TOLERANCE = 1e-4  # of the value, or of 1 if that is smaller: float32 rounds the two ways differently


class Comparison(NamedTuple):
    """Our answer and the original's for one tick, each [arenas, cars, ...]."""

    name: str
    ours: Array
    theirs: Array
    is_compared: Array  # [arenas]
    entry_names: Callable[[int], str] | None = None

    def differences(self, present: Array) -> Array:
        """[n, 3]: the arena, the car and the entry of each."""
        ours = self.ours.reshape(*present.shape, -1).astype(np.float64)
        theirs = self.theirs.reshape(*present.shape, -1).astype(np.float64)
        is_same = np.abs(ours - theirs) <= _TOLERANCE * np.maximum(np.abs(theirs), 1)
        return np.argwhere(~is_same & ((present > 0) & self.is_compared[:, None])[..., None])


class Originals:
    """Plays the parts of [game.rocket_league.originals] beside the game's own, with a `shared_info` of their own."""

    def __init__(self, config: OriginalsConfig, arenas: HostArenas) -> None:
        self._arenas = arenas
        self._rules = arenas.rules[0]
        self._parts = Parts(arenas.state, arenas.parts.find)
        self._envs = [ArenaEnv(env.row) for env in arenas.envs]
        self._originals: dict[str, BridgedPart] = {}
        self._engine_delay = min(self._rules.config.action_delay, 1)
        self._load_named(config)
        provider = self._rules.config.shared_info
        if config.env is not None:
            provider = self._load_env(config.env) or provider
        providers = [self._parts.load(kinds.PROVIDER, spec_of(provider), "shared_info")] if provider else []
        self._bridge = Bridge([*providers, *self._originals.values()], arenas.state)
        # By part and arena: the controls that are yet to take effect, ours and theirs, each [cars, ticks, 8].
        self._queued: dict[tuple[str, int], tuple[Array, Array]] = {}
        self._parsed: dict[tuple[str, int], Array] = {}

    def before_playing(self, actions: Array, will_step: Array) -> None:
        """Let the original parsers read the actions, while the state is still the one that they were chosen for."""
        as_they_take_them = self._arenas.loaded_view.role.action.to_game(actions)
        for name, part in self._originals.items():
            if not isinstance(part, Parser):
                continue
            if part.space != self._arenas.loaded_view.role.action:
                raise UserError(f"The game has {self._arenas.loaded_view.role.action}, and its original {part.space}.")
            for row in np.flatnonzero(will_step).tolist():
                self._envs[row].install_generators()
                self._parsed[name, row] = part.parse(self._envs[row], as_they_take_them[row])

    def comparisons(self, outcome: StepResult) -> Iterator[Comparison]:
        """After a tick, step the originals, and yield each one's answer with ours."""
        self._follow(outcome)
        state = self._arenas.state
        shape = state.present.shape
        rewards = dict(zip(self._rules.rewards.parts, self._rules.rewards.terms, strict=True))
        for name, part in self._originals.items():
            table, _, entry = name.removeprefix("env.").partition(".")
            if table == "observation":
                ours = flattened(self._arenas.loaded_view.observation.latest)
                yield Comparison(name, ours, part.latest, outcome.has_begun | outcome.has_stepped, "entry {}".format)
                yield from self._masks(name, outcome)
            elif table == "actions":
                yield self._controls(name, outcome)
            elif table == "rewards":
                yield Comparison(name, rewards[entry] if entry else outcome.reward, part.latest, outcome.has_stepped)
            else:
                flags = {"terminated": state.terminated, "truncated": state.truncated}
                ours = self._rules.is_ended_by(entry) if entry else flags[table]
                theirs = part.latest.any(axis=1)
                by_car = [np.broadcast_to(each[:, None], shape) for each in (ours, theirs)]
                yield Comparison(name, by_car[0], by_car[1], outcome.has_stepped)

    def _load_named(self, config: OriginalsConfig) -> None:
        for table, ours in (("rewards", self._rules.config.rewards), ("endings", self._rules.config.endings)):
            for name in getattr(config, table).keys() - ours.keys():
                raise UserError(
                    f"{TABLE}.originals.{table}.{name} is none of the game's {table}. {suggestion(name, ours)}"
                )
        self._load("observation", kinds.OBSERVATION, config.observation)
        self._load("actions", kinds.ACTION, config.actions)
        for name, part in config.endings.items():
            self._load(f"endings.{name}", self._rules.config.endings[name].kind, part)
        for name, part in config.rewards.items():
            self._load(f"rewards.{name}", kinds.REWARD, part)

    def _load_env(self, factory: str | PartConfig) -> str | PartConfig | None:
        """Load each part of the factory's env. Returns the factory, if its env has a provider of shared_info."""
        env = self._parts.made_by(spec_of(factory), "originals.env")[0]
        if not is_an_env(env):
            raise UserError(f"{TABLE}.originals.env gives no RLGym v2 env. Name the function that builds it.")
        self._engine_delay = engine_delay(env)
        its_kinds = {"observation": kinds.OBSERVATION, "actions": kinds.ACTION, "rewards": kinds.REWARD}
        for name, kind in (its_kinds | {"terminated": kinds.TERMINATION, "truncated": kinds.TRUNCATION}).items():
            if getattr(env, kind.env_attribute) is not None:
                self._load(f"env.{name}", kind, factory)
        return factory if env.shared_info_provider is not None else None

    def _load(self, name: str, kind: Kind, named: str | PartConfig | None) -> None:
        if named is None:
            return
        part = self._parts.load(kind, spec_of(named), f"originals.{name}")
        if not isinstance(part, BridgedPart):
            raise UserError(f"{TABLE}.originals.{name} is no RLGym part. Name the class that yours was ported from.")
        if isinstance(part, Parser) and self._rules.config.mirror:
            part.mirror(self._arenas.state.shared)
        self._originals[name] = part

    def _follow(self, outcome: StepResult) -> None:
        state = self._arenas.state
        for row in np.flatnonzero(outcome.has_begun | outcome.has_stepped).tolist():
            env = self._envs[row]
            env.install_generators()
            env.state = self._arenas.game_state(row)
            if outcome.has_begun[row]:
                env.set_agents(self._arenas.envs[row].slots)
                self._bridge.prepare(env)
                self._bridge.reset(env)
                self._bridge.observe(env)
                self._queued = {key: queued for key, queued in self._queued.items() if key[1] != row}
            else:
                env.is_terminated = state.terminated.item(row)
                env.is_truncated = state.truncated.item(row)
                self._bridge.step(env)

    def _masks(self, name: str, outcome: StepResult) -> Iterator[Comparison]:
        """Compare the action masks, if either observation has one. One that has none allows all."""
        state = self._arenas.state
        view = self._arenas.loaded_view
        ours = masks.of_observation(view.observation.latest, state, view.role.action)
        if ours is None:
            ours = masks.of_rlgym(self._arenas.envs, state, view.role.action)
        theirs = masks.of_rlgym(self._envs, state, view.role.action)
        if ours is not None or theirs is not None:
            ours, theirs = np.broadcast_arrays(*(True if each is None else each for each in (ours, theirs)))
            has_played = outcome.has_begun | outcome.has_stepped
            yield Comparison(f"{name}.action_mask", ours, theirs, has_played, "action {}".format)

    def _controls(self, name: str, outcome: StepResult) -> Comparison:
        """What each car does at each tick of the action, so that the ticks and the delay are compared too."""
        config = self._rules.config
        ticks = config.tick_skip
        arenas, slots = outcome.reward.shape
        played = np.zeros((2, arenas, slots, ticks, len(CONTROLS)), np.float32)
        for row in np.flatnonzero(outcome.has_stepped).tolist():
            theirs = self._parsed[name, row]
            is_bare_parser = theirs.shape[1] == 1 and name == "actions"
            if theirs.shape[1] != ticks and not is_bare_parser:
                raise UserError(f"The original's actions last {theirs.shape[1]} ticks. Set {TABLE}.tick_skip to that.")
            delays = config.action_delay, config.action_delay if is_bare_parser else self._engine_delay
            waiting = self._queued.get((name, row)) or [np.zeros((slots, delay, len(CONTROLS))) for delay in delays]
            ours, theirs = (
                np.concatenate([earlier, np.broadcast_to(new, played.shape[2:])], axis=1)
                for earlier, new in zip(waiting, (outcome.controls[row], theirs), strict=True)
            )
            played[:, row] = ours[:, :ticks], theirs[:, :ticks]
            self._queued[name, row] = ours[:, ticks:], theirs[:, ticks:]
        played[..., 5:] = played[..., 5:] != 0  # the engine takes any other number for a pressed button
        return Comparison(name, played[0], played[1], outcome.has_stepped, _name_of_control)


def _name_of_control(entry: int) -> str:
    tick, control = divmod(entry, len(CONTROLS))
    return f"{CONTROLS[control]} at the action's tick {tick}"
