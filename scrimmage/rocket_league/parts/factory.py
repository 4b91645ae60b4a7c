"""Makes the parts that a config names: ready ones, the user's array functions, and RLGym's own."""

import inspect
import reprlib
from collections.abc import Callable
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from scrimmage.core.errors import UserError
from scrimmage.games.adapters.rlgym_sim import as_rlgym_v2
from scrimmage.games.generators import global_generators_restored, seed_global_generators
from scrimmage.games.own_parts import PartCopier
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.calling import TABLE, ArrayPart, HostCopy, is_marked
from scrimmage.rocket_league.parts.kinds import Kind
from scrimmage.rocket_league.parts.mirror import MirroredState
from scrimmage.rocket_league.rlgym.parts import BRIDGED_CLASSES, BridgedPart

Find = Callable[[str, str], Any]  # (a reference, the config key for error messages) -> the object that it names


class PartSpec(NamedTuple):
    """A ready part's name or a reference to the user's, and its arguments."""

    function: str
    kwargs: dict[str, Any]

    @property
    def is_ready(self) -> bool:
        """Whether it names a part that comes with Scrimmage. Any other is named as "location:name"."""
        return ":" not in self.function


Part = ArrayPart | BridgedPart


class Parts:
    """All the parts of one batch of arenas. An RLGym part is made once for each arena, as for each env."""

    def __init__(self, state: ArenaState, find: Find, *, copy_shared: bool = True) -> None:
        self.state = state
        self.find = find
        self.on_host: list[str] = []  # the names of the user's functions that need numpy
        # If set, the parts that are loaded from then on keep the mirror image's shared memory too.
        self.mirrored: MirroredState | None = None
        self._copy_shared = copy_shared
        self._parts: dict[str, Part] = {}
        self._made: dict[str, list[Any]] = {}  # what a class or a factory has made for each arena

    def load(self, kind: Kind, spec: PartSpec, name: str) -> Part:
        """`name` is its key in [game.rocket_league]. Stages that leave a part as it is get the same one."""
        identity = repr((kind.env_attribute, spec, name))
        if identity not in self._parts:
            self._parts[identity] = self._load(kind, spec, name)
        return self._parts[identity]

    def costs(self) -> dict[str, float]:
        """The seconds that each part has taken so far, by name."""
        seconds: dict[str, float] = {}
        for part in self._parts.values():
            if part.seconds:
                seconds[part.name] = seconds.get(part.name, 0) + part.seconds
        return seconds

    def made_by(self, spec: PartSpec, name: str) -> list[Any]:
        """For each arena: what the class or the factory makes, or a copy of the object that is named."""
        if repr(spec) not in self._made:
            self._made[repr(spec)] = self._make_for_each_arena(spec, name)
        return self._made[repr(spec)]

    @cached_property
    def _host_copy(self) -> HostCopy | None:
        return None if self.state.device is None else HostCopy(self.state)

    def _load(self, kind: Kind, spec: PartSpec, name: str) -> Part:
        is_ready = spec.function in kind.ready
        target = kind.ready[spec.function] if is_ready else self.find(spec.function, f"{TABLE}.{name}")
        if is_ready or _is_an_array_function(target, kind, spec):
            _check_arguments(target, kind.arguments, spec, name)
            function = partial(target, **spec.kwargs)
            if is_ready and spec.kwargs:
                function = partial(_call_ready_part, function, name)
            if is_ready or kind is kinds.START:  # a start is not given the state
                return ArrayPart(name, function, self.state, is_ready=is_ready)
            return self._users_part(name, function, needs_numpy=not is_marked(target))
        is_another_class = isinstance(target, type) and not _rlgym_kind_of(target) and not hasattr(target, "step")
        if is_another_class and kind is not kinds.ACTION:
            raise UserError(
                f"{TABLE}.{name} names the class {target.__name__}, which is none of RLGym's parts. For arrays, write "
                f"a function, as in `def part({', '.join(kind.arguments)})`, or name an instance with such a __call__."
            )
        made = self.made_by(spec, name)
        if kind is kinds.ACTION and not is_an_env(made[0]) and not _rlgym_kind_of(made[0]):
            return ArrayPart(name, partial(kinds.ACTIONS["table"], made[0]), self.state)
        instances = [_part_of(each, kind, spec, name) for each in made]
        return BRIDGED_CLASSES[kind.env_attribute](name, instances, self.state)

    def _users_part(self, name: str, function: Callable[..., Any], *, needs_numpy: bool) -> ArrayPart:
        part = ArrayPart(name, function, self.state, host_copy=self._host_copy if needs_numpy else None)
        if needs_numpy and name not in self.on_host:
            self.on_host.append(name)
        if not needs_numpy and self.state.device is not None:
            part.try_on_a_spare_state()
        if self.mirrored is not None:
            part.after_sharing = partial(self.mirrored.follow_and_call, part)
        return part

    def _make_for_each_arena(self, spec: PartSpec, name: str) -> list[Any]:
        target = self.find(spec.function, f"{TABLE}.{name}")
        is_a_factory = isinstance(target, type) or (callable(target) and not _rlgym_kind_of(target))
        if is_a_factory:
            _check_arguments(target, (), spec, name)
        elif spec.kwargs:
            raise UserError(f"{TABLE}.{name}: {spec.function} is an instance, so it takes no kwargs. Name its class.")

        def make(seed: int = 0) -> SimpleNamespace:
            with global_generators_restored():
                seed_global_generators(seed)  # what it draws while it is made is then the same in every run
                made = target(**spec.kwargs) if is_a_factory else target
                env = as_rlgym_v2(made)
                return SimpleNamespace(made=_parts_of_env(env) if is_an_env(env) else made)

        holders = [make()]
        # A mutator may seed a generator of its own, and must not give every arena the same starts.
        makes_starts = is_an_env(holders[0].made) or _rlgym_kind_of(holders[0].made) is kinds.START
        holders += [make(arena if makes_starts else 0) for arena in range(1, len(self.state.ticks))]
        if self._copy_shared and len(holders) > 1:
            copier = PartCopier(make())
            for holder in holders:
                copier.separate(holder)
        return [holder.made for holder in holders]


def _call_ready_part(ready: "partial[Any]", name: str, *given: Any) -> Any:
    """Call a ready part. It fails only if its kwargs are wrong, so the error names them."""
    try:
        return ready(*given)
    except (ValueError, ArithmeticError) as error:
        raise UserError(f"{TABLE}.{name} cannot work with {ready.keywords}: {error}. Correct its kwargs.") from None


def is_an_env(made: Any) -> bool:
    """Whether it has the parts of an RLGym v2 env."""
    return all(hasattr(made, name) for name in ("reward_fn", "transition_engine", "shared_info_provider"))


def engine_delay(env: Any) -> int:
    """The ticks by which the env's engine delays the controls."""
    return int(getattr(env.transition_engine, "_rlbot_delay", True))


def _parts_of_env(env: Any) -> SimpleNamespace:
    """The env's parts without its engine and its renderer, so that those can be freed."""
    engine = SimpleNamespace(_rlbot_delay=engine_delay(env))
    return SimpleNamespace(**{name: getattr(env, name, None) for name in kinds.ENV_PARTS}, transition_engine=engine)


def _is_an_array_function(target: Any, kind: Kind, spec: PartSpec) -> bool:
    """False for a factory of RLGym's parts, which is called without a state."""
    if not kind.arguments or isinstance(target, type) or not callable(target) or _rlgym_kind_of(target):
        return False
    try:
        first = next(iter(inspect.signature(target).parameters.values()), None)
    except ValueError:
        return True  # a compiled function has no signature
    if first is None or kind.rlgym_method is None:
        return kind.rlgym_method is None
    is_wanted = first.default is first.empty and first.kind != first.VAR_KEYWORD and first.name not in spec.kwargs
    return first.name == kind.arguments[0] or is_wanted


def _check_arguments(target: Any, arguments: tuple[str, ...], spec: PartSpec, name: str) -> None:
    try:
        signature = inspect.signature(target)
    except ValueError:
        return
    try:
        signature.bind(*arguments, **spec.kwargs)
    except TypeError as error:
        call = ", ".join([*arguments, *(f"{key}=..." for key in spec.kwargs)])
        takes = ", ".join(signature.parameters) or "nothing"
        raise UserError(
            f"{TABLE}.{name}: {spec.function} cannot be called with ({call}): {error}. It takes {takes}. "
            "Correct it, or the part's kwargs."
        ) from None


def _rlgym_kind_of(part: Any) -> Kind | None:
    return next((kind for kind in kinds.RLGYM_KINDS if hasattr(part, kind.rlgym_method or "")), None)


def _part_of(made: Any, kind: Kind, spec: PartSpec, name: str) -> Any:
    """`made` itself, or from an env its part of this kind."""
    problem = f"{TABLE}.{name}: {spec.function}"
    if kind.rlgym_method is None:
        raise UserError(f"{problem} is no array function, which a {kind.noun} has to be. Write `def part(state)`.")
    part = getattr(made, kind.env_attribute) if is_an_env(made) else made
    if hasattr(part, kind.rlgym_method):
        return part
    if is_an_env(made):
        raise UserError(f"{problem} gives an env with no {kind.env_attribute}. Leave this part out.")
    if hasattr(part, "get_reward"):
        raise UserError(f"{problem} is written for rlgym_sim, and only RLGym v2's parts can be named. Port it.")
    if other := _rlgym_kind_of(part):
        raise UserError(f"{problem} is RLGym's {other.noun}, and no {kind.noun}. Name it under its own key.")
    raise UserError(
        f"{problem} gives {reprlib.repr(part)}, which is no {kind.noun}. Name a function({', '.join(kind.arguments)}), "
        f"or an RLGym part with a method {kind.rlgym_method}."
    )
