"""A batch's state, saved at any tick and loaded into another batch, whose config may have been edited."""

from dataclasses import replace
from operator import itemgetter

import numpy as np
import pytest

from scrimmage.checkpoints.trees import join_tree, split_tree
from scrimmage.core.spaces import ObsSpace, RoleSpec
from scrimmage.core.timesteps import RESET, STEP, WAIT
from scrimmage.rocket_league.game.saving import map_arrays
from scrimmage.rocket_league.parts.actions import lookup
from scrimmage.rocket_league.parts.factory import PartSpec
from tests.rocket_league.support import FULL_BOOST, OWN, PLAIN, STOCK, Driver, scene
from tests.support import ROOT

ARENAS = 4
GAMES = np.arange(ARENAS)
REMEMBERS = replace(PLAIN, observation=PartSpec(f"{OWN}:two_frames", {}), mirror=True)
GUESTS = {
    "quick": replace(REMEMBERS, tick_skip=3, action_delay=11, hitbox="merc"),
    "slow": replace(
        PLAIN, observation=PartSpec(f"{OWN}:since_last_time", {}), tick_skip=20, team_size=2, zero_padding=2
    ),
}
TEACHER = replace(REMEMBERS, spaces=RoleSpec(ObsSpace.vector(186), lookup().space).to_json())
COUNT = {"function": f"{OWN}:count_actions"}
POTENTIAL = {"function": "near_ball", "potential": True}
EVERYTHING = {
    "teams": ["2v2", "1v2"],
    "observation": f"{OWN}:with_count",
    "mirror": True,
    "columns": {"critic_obs": "critic"},
    "action_delay": 10,
    "match_seconds": 0.7,
    "max_overtime_seconds": 0.5,
    "no_touch_seconds": 0.6,
    "hitboxes": ["octane", "plank"],
    "mutators": {"respawn_seconds": 1.5, "ball_size": 1.2},
    "starts": {"crash": {"function": f"{OWN}:collision"}, "random": 1, "hit": {"function": f"{OWN}:about_to_hit"}},
    "rewards": {"count": COUNT, "nearer": POTENTIAL, "touch": 1, "bump": 1, "bonus": {"function": f"{OWN}:bonus"}},
    "statistics": {"boost": {"reduce": "mean"}, "ball_speed": {"reduce": "max"}},
    "shared": {"bonus": [[0, 0], [100, 1]]},
    "later": [{"tick_skip": 5, "match_seconds": 0, "no_touch_seconds": 3, "rewards": {"goal": 1, "count": COUNT}}],
    "guests": GUESTS,
    "teacher": TEACHER,
}


def through_a_file(state):
    return join_tree(*split_tree(state))


def play_on(driver, rows, is_open, ticks):
    """The game of each number plays in its entry of `rows`. Returns all that the games answer, by tick and game."""
    commands = driver.commands
    answers = []
    for tick in ticks:
        rng = np.random.default_rng(tick)
        commands.kind[:] = WAIT
        commands.kind[rows] = np.where(is_open, STEP, RESET)
        commands.seed[rows] = rng.integers(2**31, size=ARENAS)
        commands.views[rows] = rng.integers(len(commands.actions), size=(ARENAS, 2))
        commands.shared[:] = list(driver.stages.values(tick, int(tick > 110)).values())
        for table in commands.actions.values():
            shape = table[rows].shape
            table[rows] = np.where(rng.random(shape) < 0.5, FULL_BOOST, rng.integers(90, size=shape))
        answer = driver.game.play(commands)
        endings = {ending.game: ending[1:] for ending in answer.endings}
        is_open[:] = [row not in endings for row in rows]
        for row in rows:
            own = {name: each.take(each.game == row) for name, each in answer.roles.items()}
            seen = {name: [array.tobytes() for array in each.arrays()[1:]] for name, each in own.items() if each.rows}
            answers.append((seen, endings.get(row)))
    return answers


def test_play_goes_on_to_the_bit_from_any_tick_in_other_rows_of_another_batch():
    first = Driver(ARENAS, **EVERYTHING)
    is_open = np.zeros(ARENAS, np.bool_)
    rng = np.random.default_rng(0)
    save_ticks = rng.choice(np.arange(1, 180), size=12, replace=False).tolist()
    answers, saves = [], {}
    for tick in range(195):
        if tick in save_ticks:
            saves[tick] = first.game.state_dict(), is_open.copy()
        answers += play_on(first, GAMES, is_open, [tick])
    assert {len(array) for array in split_tree(first.game.state_dict())[1].values()} == {ARENAS}

    between = Driver(ARENAS, **EVERYTHING)  # it never plays, and only saves again
    second = Driver(ARENAS + 2, **EVERYTHING)  # it is new at first, and used afterwards
    for tick in save_ticks:
        state, is_open = saves[tick]
        between.game.load_state_dict(state, GAMES)
        state = between.game.state_dict()
        rows = rng.permutation(ARENAS + 2)[:ARENAS]
        for part in (slice(0, 1), slice(1, None)):
            share = through_a_file(map_arrays(itemgetter(part), state))
            assert second.game.load_state_dict(share, rows[part]).all()
        answered = play_on(second, rows, is_open.copy(), range(tick, tick + 15))
        assert answered == answers[tick * ARENAS : (tick + 15) * ARENAS]


def resumed(before, after, actions=3, views=0):
    """A driver with the settings `after`, and whether it could take up an episode of one with those `before`."""
    first = Driver(**{"max_seconds": 0.4} | before)
    first.commands.views[:] = views
    list(first.episode(actions=FULL_BOOST, most=actions))
    second = Driver(**{"max_seconds": 0.4} | after)
    return second, second.game.load_state_dict(first.game.state_dict(), np.array([0])).item()


def test_accounts_follow_their_names_through_an_edit():
    mean = {"function": f"{OWN}:slot_number", "reduce": "mean"}
    before = {"rewards": {"gone": COUNT, "count": COUNT, "nearer": POTENTIAL}, "statistics": {"a": mean, "b": mean}}
    after = {
        "rewards": {"nearer": POTENTIAL, "boost_kept": 0, "count": COUNT | {"weight": 10}},
        "statistics": {"new": mean, "b": mean, "a": mean | {"reduce": "sum"}},
        "starts": {"random": 1},
        "later": [{"action_delay": 50}],
        "guests": GUESTS,
        "shared": {"bonus": 1},
    }
    driver, goes_on = resumed(before, after)
    rewards = [driver.play(STEP, actions=FULL_BOOST).reward[0] for _ in range(3)]
    assert goes_on and rewards == pytest.approx([40, 50, 60], abs=0.02)
    stats = driver.tick.endings[0].stats
    assert (stats["reward/count"], stats["b"]) == (1 + 2 + 3 + 150, 1.75)
    assert not {"a", "new", "reward/gone"} & set(stats)  # they have not seen the whole episode


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"rewards": {"nearer": POTENTIAL}}),
        ({"rewards": {"nearer": {"function": "near_ball"}}}, {"rewards": {"nearer": POTENTIAL}}),
        ({"rewards": {"nearer": POTENTIAL}}, {"rewards": {"nearer": POTENTIAL | {"function": "speed"}}}),
        ({}, {"rewards": {"count": COUNT}}),
        ({}, {"observation": f"{OWN}:with_count"}),
        ({}, {"teams": ["2v2"]}),
        ({}, {"tick_skip": 4}),
        ({}, {"match_seconds": 10}),
        ({}, {"mutators": {"gravity": 2}}),
        ({}, {"teacher": TEACHER}),
        ({}, {"simulator": "rocketsim"}),
        ({"guests": GUESTS}, {}),
        ({"guests": GUESTS}, {"guests": {"quick": PLAIN}}),
    ],
)
def test_an_episode_that_cannot_go_on_rightly_is_given_up(before, after):
    driver, goes_on = resumed(before, after, views=(0, len(before.get("guests", ())) // 2))
    assert not goes_on
    expected = [rows.reward.tolist() for rows in Driver(**{"max_seconds": 0.4} | after).episode()]
    assert [rows.reward.tolist() for rows in driver.episode()] == expected


def test_a_guest_keeps_its_cars_when_others_come_and_go():
    after = {"guests": {"new": PLAIN, "other": PLAIN, "quick": GUESTS["quick"]}}
    driver, goes_on = resumed({"guests": GUESTS, "teacher": TEACHER}, after, actions=1, views=(0, 1))
    driver.play(STEP)
    assert goes_on and {name: rows.seat.tolist() for name, rows in driver.tick.roles.items() if rows.rows} == {
        "quick": [1]
    }


def test_only_the_episodes_of_a_stage_that_is_gone_are_given_up():
    first = Driver(3, later=[{"rewards": {"count": COUNT}}])
    first.commands.shared[1] = list(first.stages.values(0, 1).values())
    first.play([RESET, RESET, WAIT])
    assert Driver(3).game.load_state_dict(first.game.state_dict(), np.arange(3)).tolist() == [True, False, False]


def test_a_memory_that_another_batch_never_made_begins_at_its_initial_value():
    settings = {"observation": f"{OWN}:with_count"}
    first = Driver(2, **settings)
    first.play(RESET)
    state = first.game.state_dict()
    for array in state["arenas"]["state"]["memories"]["observation: seen"].values():
        array[1] = 0  # as the controller joins a key that is missing
    second = Driver(2, **settings)
    second.game.load_state_dict(state, np.arange(2))
    assert second.play(STEP).columns["obs"][::2, -1] * 100 == pytest.approx([102, 101])


def test_edited_code_gives_up_its_episodes_but_moved_code_does_not(tmp_path):
    code = "def total(state):\n    return state.car_memory('sums', 2).sum(axis=2)\n"
    configs = []
    for name, text in {"first": code, "moved": code, "edited": code.replace("'sums', 2", "'sums', 3")}.items():
        (tmp_path / f"{name}.py").write_text(text)
        configs.append({"function": f"{tmp_path / name}.py:total"})
    first, moved, edited = ({"rewards": {"total": each}} for each in configs)
    assert resumed(first, moved)[1] and not resumed(first, edited)[1]
    driver, goes_on = resumed({"statistics": first["rewards"]}, {"statistics": edited["rewards"]})
    assert goes_on and driver.play(STEP).rows == 2


RLGYM_VIEW = replace(PLAIN, observation=PartSpec(f"{STOCK}.obs_builders:DefaultObs", {"zero_padding": 1}))


@pytest.mark.parametrize(
    "change",
    [
        {"simulator": "rocketsim"},
        {"later": [{"rewards": {"noise": {"function": f"{OWN}:Noise"}}}]},
        {"starts": {"low": {"function": f"{OWN}:LowGravity"}} | scene(boost=0)},
        {"guests": {"guest": RLGYM_VIEW}},
        {"teacher": replace(RLGYM_VIEW, spaces=RoleSpec(ObsSpace.vector(92), lookup().space).to_json())},
    ],
)
def test_a_game_with_hidden_state_says_that_it_saves_none(change):
    game = Driver(**change).game
    assert Driver().game.spec.saves_state and not game.spec.saves_state and game.state_dict() is None


# The release of format 3 played this game for 15 ticks, saved it, and played the 12 whose observations are stored.
FORMAT_3 = {
    "teams": ["1v1", "1v2"],
    "action_delay": 10,
    "match_seconds": 1,
    "no_touch_seconds": 0.6,
    "starts": {"random": 1, "attack": 1},
    "rewards": {"nearer": POTENTIAL},
    "guests": {"quick": replace(PLAIN, tick_skip=5, zero_padding=2)},
}


def observations_in(driver, is_open, ticks):
    seen = []
    for tick in ticks:
        play_on(driver, GAMES, is_open, [tick])
        seen += [driver.game.outcome.columns["obs"][:, 0], driver.game.outcome.reward]
    return np.concatenate(seen, axis=1)


def test_games_that_format_3_saved_go_on_as_they_did_then():
    stored = dict(np.load(ROOT / "tests/stored/rocket_league_3.npz"))
    driver = Driver(ARENAS, **FORMAT_3)
    assert driver.game.load_state_dict(join_tree(stored["tree"].item(), stored), GAMES).all()
    np.testing.assert_allclose(observations_in(driver, stored["is_open"], range(15, 27)), stored["seen"], atol=1e-3)
