"""An RLGym `ActionParser` under `mirror`: a car that sees the mirror image also has its action parsed in the image."""

from collections import ChainMap
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from copy import copy, deepcopy
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.state import Array, State
from scrimmage.games.generators import global_generators_restored, seed_global_generators
from scrimmage.games.native_spaces import read_action_space
from scrimmage.rocket_league.parts.actions import MIRRORED, random_actions
from scrimmage.rocket_league.physics.geometry import pad_mirror

_KEY = "game.rocket_league.actions"
_OR_NO_MIRROR = "or set game.rocket_league.mirror = false."

# RLGym's and rlgym-tools' wrappers that only repeat, delay or record controls, with the attribute of the inner parser.
_WRAPPERS = {
    "RepeatAction": "parser",
    "QueuedAction": "parser",
    "DelayedAction": "action_parser",
    "ActionHistoryWrapper": "action_parser",
}
_ACTIONS_TRIED = 64  # unless they are discrete, when all are tried
_ACROSS = np.array([-1, 1, 1], np.float32)


def with_the_mirror(parser: Any, shared_names: Container[str], *, is_checked: bool) -> Any:
    """A parser that gives the real field's controls. `shared_names` are the entries of shared_info that have no side.

    The mirror goes inside the known wrappers, so that a delayed control keeps its sign when its car changes halves.
    """
    is_rlgyms = type(parser).__module__.startswith(("rlgym.", "rlgym_tools."))
    attribute = _WRAPPERS.get(type(parser).__name__) if is_rlgyms else None
    if attribute is None:
        return _MirroredParser(parser, shared_names, is_checked=is_checked)
    wrapper = copy(parser)
    setattr(wrapper, attribute, with_the_mirror(getattr(parser, attribute), shared_names, is_checked=is_checked))
    return wrapper


def is_a_table(parser: Any) -> bool:
    """Whether it is a `LookupTableAction`, with any rows."""
    from rlgym.rocket_league.action_parsers import LookupTableAction

    methods = ("parse_actions", "reset", "get_action_space")
    return all(getattr(type(parser), name, None) is getattr(LookupTableAction, name) for name in methods)


class _MirroredParser:
    """The parser reads all actions on the real field, and a copy of it reads them on the mirrored field."""

    def __init__(self, parser: Any, shared_names: Container[str], *, is_checked: bool) -> None:
        self._parser = parser
        self._twin = None if is_a_table(parser) else deepcopy(parser)
        self._twins_info: State = {}  # what it writes to shared_info
        self._shared_names = shared_names
        self._must_check = is_checked

    def get_action_space(self, agent: Any) -> Any:
        return self._parser.get_action_space(agent)

    def reset(self, agents: list[Any], state: Any, shared_info: State) -> None:
        if self._twin is not None:
            self._twin.reset(agents, _image_of(state), self._in_the_mirror(self._twins_info, shared_info))
        self._parser.reset(agents, state, shared_info)

    def parse_actions(self, actions: dict[Any, Array], state: Any, shared_info: State) -> Any:
        if self._twin is None:
            parsed = in_the_mirror = self._parser.parse_actions(actions, state, shared_info)
        else:
            image = _image_of(state)
            if self._must_check:
                self._must_check = False
                self._require_no_memory(list(actions), image, shared_info)
            twins_info = self._in_the_mirror(self._twins_info, shared_info)
            copies = {agent: action.copy() for agent, action in actions.items()}
            in_the_mirror = self._twin.parse_actions(copies, image, twins_info)
            parsed = self._parser.parse_actions(actions, state, shared_info)
        mirrored = [agent for agent in actions if _is_on_the_mirrored_half(state.cars[agent])]
        with suppress(LookupError, TypeError, ValueError):  # the caller explains an answer of the wrong form
            parsed = parsed | {agent: in_the_mirror[agent] * MIRRORED for agent in mirrored}
        return parsed

    def _in_the_mirror(self, own: State, shared_info: State) -> ChainMap[str, Any]:
        return ChainMap(own, _SharedValues(shared_info, self._shared_names))  # type: ignore[arg-type]

    def _require_no_memory(self, agents: list[Any], image: Any, shared_info: State) -> None:
        """Refuse a parser that steers by earlier actions. That would change sign when the car changes halves."""
        space = read_action_space(self.get_action_space(agents[0]))
        rng = np.random.default_rng(0)
        is_discrete = space.kind == "discrete"
        rows = np.arange(space.choices[0])[:, None] if is_discrete else random_actions(space, _ACTIONS_TRIED, rng)
        spare, own = deepcopy((self._twin, self._twins_info))
        assert spare is not None

        def steering(row: int) -> list[Array]:
            seed_global_generators(0)
            actions = {agent: np.atleast_1d(space.to_game(rows[row])) for agent in agents}
            parsed = spare.parse_actions(actions, image, self._in_the_mirror(own, shared_info))
            return [np.asarray(parsed[agent])[..., MIRRORED < 0] for agent in agents]

        with global_generators_restored():
            in_order = [steering(row) for row in range(len(rows))]
            for row in rng.permutation(len(rows)).tolist():
                if not all(map(np.array_equal, steering(row), in_order[row])):
                    raise UserError(
                        f"{_KEY} steers by earlier actions too, so it would steer the wrong way when a car crosses "
                        f"into the mirror's half. For a delay, use game.rocket_league.action_delay in its place; "
                        f"{_OR_NO_MIRROR}"
                    )


class _SharedValues(Mapping[str, Any]):
    """The real shared_info, as the mirrored field may read it."""

    def __init__(self, shared_info: State, names: Container[str]) -> None:
        self._shared_info = shared_info
        self._names = names

    def __getitem__(self, name: str) -> Any:
        if name in self._shared_info and name not in self._names:
            raise UserError(
                f"{_KEY} reads shared_info[{name!r}], whose mirror image is unknown. "
                f"Compute it from the state inside the parser, {_OR_NO_MIRROR}"
            )
        return self._shared_info[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._shared_info)

    def __len__(self) -> int:
        return len(self._shared_info)


def _is_on_the_mirrored_half(car: Any) -> bool:
    x = float(car.physics.position[0])
    return (-x if car.team_num else x) < 0


def _image_of(state: Any) -> Any:
    """A `GameState` with left and right swapped. RLGym keeps what it has turned for orange, so that is cleared."""
    image = copy(state)
    image.ball = _image_of_body(state.ball)
    image.boost_pad_timers = state.boost_pad_timers[pad_mirror()]
    image._inverted_ball = None
    image._inverted_boost_pad_timers = None
    image.cars = {agent: _image_of_car(car) for agent, car in state.cars.items()}
    return image


def _image_of_car(car: Any) -> Any:
    image = copy(car)
    image.physics = _image_of_body(car.physics)
    image._inverted_physics = None
    front_left, front_right, back_left, back_right = car.wheels_with_contact
    image.wheels_with_contact = front_right, front_left, back_right, back_left
    image.flip_torque = car.flip_torque * _ACROSS
    image.autoflip_direction = -car.autoflip_direction
    return image


def _image_of_body(body: Any) -> Any:
    image = type(body)()
    image.position = body.position * _ACROSS
    image.linear_velocity = body.linear_velocity * _ACROSS
    image.angular_velocity = body.angular_velocity * -_ACROSS
    image.rotation_mtx = body.rotation_mtx * _ACROSS[:, None]
    image.rotation_mtx[:, 1] *= -1  # the image of its right side is its left
    return image
