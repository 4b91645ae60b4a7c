"""The same moments of play on numpy and on a torch device."""

import re
from functools import cache

import numpy as np

from scrimmage.core.timesteps import RESET, STEP
from scrimmage.rocket_league.arrays import to_device, to_host
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts import kinds, random_states
from scrimmage.rocket_league.parts.factory import Parts, PartSpec
from scrimmage.rocket_league.players.view import LoadedView, View, flattened
from scrimmage.usercode.references import find
from tests.rocket_league.support import Driver
from tests.support import ROOT

ARENAS = 16
TEAMS = {1: ["1v1"], 3: ["3v3", "2v1", "1v2"]}
READY = [
    *((kinds.OBSERVATION, PartSpec(name, {})) for name in kinds.OBSERVATIONS),
    *((kinds.STATISTIC, PartSpec(name, {})) for name in kinds.STATISTICS),
    *((kinds.TERMINATION, PartSpec(name, {})) for name in kinds.ENDINGS),
    (kinds.OBSERVATION, PartSpec("car_frame", {"pads": True, "scoreboard": True})),
    (kinds.OBSERVATION, PartSpec("default", {"zero_padding": 4, "pos_coef": [0.1, 0.2, 0.3]})),
    (kinds.REWARD, PartSpec("face_ball", {"negative": False, "while_demolished": True})),
    (kinds.REWARD, PartSpec("demolition", {"victim": 2})),
    (kinds.REWARD, PartSpec("wavedash", {"by_speed": False})),
    (kinds.REWARD, PartSpec("touch_strength", {"least": 100, "most": 900})),
]
VIEWS = [
    ("foresight", "lookup"),
    ("default", "compact"),
    ("gigalearn_advanced", "lookup"),
    ("entities", "continuous"),
    ("car_frame", "multi_discrete"),
]


@cache
def moments(team_size):
    """The blocks of played states, and then of made-up ones, which have the events that random play lacks."""
    rng = np.random.default_rng(0)
    starts = dict.fromkeys(("kickoff", "random", "attack", "aerial"), 1)
    driver = Driver(ARENAS, teams=TEAMS[team_size], starts=starts, simulator="rocketsim", match_seconds=60)
    driver.play(RESET, np.arange(ARENAS))
    found = []
    for number in range(9):
        driver.play(STEP, actions=rng.integers(90, size=(ARENAS, 2 * team_size)))
        if number % 4 == 0:
            found.append([block.copy() for block in driver.state.blocks()])

    state = ArenaState(ARENAS, team_size)
    for _ in range(4):
        state.remember(np.ones(ARENAS, bool))
        random_states._fill_at_random(state, rng)
        state.ticks[:] = state.previous.ticks + 8
        state.touched_at[:] = rng.integers(500, size=state.touched_at.shape)
        state.score[:] = rng.integers(9, size=state.score.shape)
        state.ball_position[1::4, 1] = rng.choice([-5300, -4800, 4800, 5300], ARENAS // 4)
        state.ball_position[3::4] = state.previous.ball_position[3::4] = 0, 4800, 200
        state.ball_velocity[3::4, 0] = 0
        found.append([block.copy() for block in state.blocks()])
    return found


def manuals_example():
    """The names that the Python in docs/parts.md defines."""
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/parts.md").read_text("utf-8"), re.DOTALL)
    names = {}
    exec(code, names)
    return names


def show(state, moment):
    for block, values in zip(state.blocks(), moment, strict=True):
        block[...] = to_device(values, state.device)


def parts_on(device, team_size=1):
    return Parts(ArenaState(ARENAS, team_size, device=device), find)


def viewer_of(parts, observation, actions="lookup"):
    size = len(parts.state.team) // 2
    view = View(
        PartSpec(observation, {}),
        PartSpec(actions, {}),
        team_size=size,
        zero_padding=size,
        mirror=True,
        mask_actions="gigalearn" if observation == "gigalearn_advanced" else actions in ("lookup", "compact"),
        columns={"critic_obs": PartSpec("critic", {})},
    )
    return LoadedView(view, parts, [])


def random_actions(loaded_view):
    space = loaded_view.actions.space
    rng = np.random.default_rng(0)
    shape = (ARENAS, 2 * loaded_view.view.team_size, space.width)
    drawn = rng.uniform(-2, 2, shape) if space.kind == "continuous" else rng.integers(space.choices, size=shape)
    return drawn.astype(space.dtype)


def answers(state, call):
    """What `call(mask)` gives at each moment, on the host. Every fifth arena is left out of the mask in turn."""
    found = []
    for number, moment in enumerate(moments(len(state.team) // 2)):
        show(state, moment)
        answer = call(to_device(np.arange(ARENAS) % 5 != number % 5, state.device))
        found.append(to_host(flattened(answer) if isinstance(answer, dict) else answer).astype(float))
    return np.array(found)


def assert_alike(ours, theirs, name):
    """To rounding. That may tip a rare choice, such as of the nearest pad."""
    assert ours.shape == theirs.shape, name
    differences = np.count_nonzero(~np.isclose(ours, theirs, rtol=1e-4, atol=2e-4))
    assert differences <= np.count_nonzero(ours) // 5000, name


def check_ready_parts(device, team_size):
    both = [parts_on(each, team_size) for each in (None, device)]
    always_zero = set()
    for kind, spec in READY:
        ours, theirs = (answers(parts.state, parts.load(kind, spec, repr(spec))) for parts in both)
        assert_alike(ours, theirs, spec)
        if not ours.any():
            always_zero.add(spec.function)
    assert always_zero == ({"assist"} if team_size == 1 else set())


def check_view(device, observation, actions):
    def seen_and_done(device):
        parts = parts_on(device, 3)
        loaded_view = viewer_of(parts, observation, actions)
        chosen = to_device(random_actions(loaded_view), device)
        return answers(
            parts.state, lambda mask: loaded_view.columns(mask) | {"controls": loaded_view.controls(chosen, mask, 8)}
        )

    assert_alike(seen_and_done(None), seen_and_done(device), observation)
