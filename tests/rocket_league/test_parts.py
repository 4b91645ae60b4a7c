"""Memory, observations, actions, endings, statistics and mutators, and what is said of mistakes in them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scrimmage
from scrimmage.config.layers import Layer, combine, to_toml
from scrimmage.core.timesteps import RESET, STEP, WAIT
from scrimmage.rocket_league.game.config import MutatorsConfig
from scrimmage.rocket_league.parts import actions as action_kinds
from scrimmage.rocket_league.parts.actions import MIRRORED, lookup_table
from scrimmage.rocket_league.parts.observations.car_frame import car_frame, entities
from scrimmage.rocket_league.physics.geometry import pad_positions
from tests.rocket_league.support import FULL_BOOST, IDLE, OWN, STOCK, Driver, action, scene
from tests.support import ROOT, command, metrics, train, write_config


def own(name, **more):
    return {"function": f"{OWN}:{name}", **more}


def test_memory_is_each_parts_own_and_moves_only_with_its_arena():
    rewards = {"ones": own("count_actions"), "hundreds": own("count_actions", kwargs={"step": 100})}
    driver = Driver(2, rewards=rewards, observation=f"{OWN}:with_count")
    script = [(RESET, WAIT), (STEP, RESET), (STEP, STEP), (WAIT, STEP), (STEP, RESET), (STEP, STEP)]
    seen = {0: [], 1: []}
    for commands in script:
        rows = driver.play(commands)
        for arena, reward, obs in zip(rows.game[::2], rows.reward[::2], rows.columns["obs"][::2], strict=True):
            seen[arena].append((reward, round(100 * obs[-1])))
    assert seen[0] == [(0, 101), (101, 102), (202, 103), (303, 104), (404, 105)]
    assert seen[1] == [(0, 101), (101, 102), (202, 103), (0, 101), (101, 102)]


def test_shared_memory_and_shared_values_reach_other_parts():
    driver = Driver(rewards={name: own(name) for name in ("tell", "listen", "bonus")}, shared={"bonus": 0.5})
    assert [rows.reward[0] for rows in driver.episode(most=2)] == [8.5, 16.5]


def test_a_potential_pays_its_change_from_the_very_first_state():
    driver = Driver(rewards={"fall": own("height", potential=True)}, starts=scene(ball_position=(0, 0, 1000)))
    for _ in range(2):
        paid = sum(rows.reward[0] for rows in driver.episode(most=10))
        assert paid == pytest.approx(driver.state.ball_position[0, 2] - 1000, abs=0.01) and paid < -100


def test_ready_potentials_add_up_to_their_ends():
    driver = Driver(
        rewards={"ball_potential": 1}, starts=scene(ball_position=(0, 0, 321.3875), ball_velocity=(0, 2000, 0))
    )
    paid = np.sum([rows.reward for rows in driver.episode(most=20)], axis=0)
    distances = np.linalg.norm(driver.state.ball_position[0] - [(0, 6000, 321.3875), (0, -6000, 321.3875)], axis=1)
    assert paid == pytest.approx(np.array([1, -1]) * (np.exp(-distances / 2300) @ [1, -1]), abs=1e-5)


def played_state(**settings):
    driver = Driver(starts={"random": 1}, **settings)
    rng = np.random.default_rng(0)
    driver.play(RESET, 3)
    for _ in range(12):
        rows = driver.play(STEP, actions=rng.integers(90, size=len(driver.state.team)))
    return driver.state, rows


def test_advanced_obs_car_by_car():
    state, rows = played_state(teams=["2v1"], observation="advanced")
    for obs, own_slot, others in zip(
        rows.columns["obs"], (0, 1, 2), ([1, 2, None], [0, 2, None], [None, 0, 1]), strict=True
    ):
        turn = np.array([1, 1, 1] if own_slot < 2 else [-1, -1, 1])

        def car(slot, turn=turn):
            position, velocity = state.position[0, slot], state.velocity[0, slot]
            far = [state.ball_position[0] - position, state.ball_velocity[0] - velocity, position]
            vectors = [*np.divide(far, 2300), state.forward[0, slot], state.up[0, slot], velocity / 2300]
            vectors.append(state.angular_velocity[0, slot] / np.pi)
            return np.r_[
                (vectors * turn).ravel(),
                state.boost[0, slot] / 100,
                state.on_ground[0, slot],
                state.has_flip[0, slot],
                0,
            ]

        ball = state.world[0, :9].reshape(3, 3) * turn / [[2300], [2300], [np.pi]]
        expected = [ball.ravel(), state.controls[0, own_slot], state.pad_timers[0, :: turn[0]] == 0, car(own_slot)]
        for slot in others:
            offsets = None if slot is None else car(slot) - car(own_slot)
            expected.append(np.zeros(31) if slot is None else np.r_[car(slot), offsets[6:9], offsets[15:18]])
        np.testing.assert_allclose(obs, np.concatenate(expected), atol=1e-5)


def test_the_car_frame_has_the_ball_ahead_right_and_above_and_the_last_action():
    cars = {"position": [(1000, 0, 17), (-1000, 0, 17)], "angles": [(0, np.pi / 2, 0), (0, -np.pi / 2, 0)]}
    driver = Driver(observation="car_frame", starts=scene(ball_position=(770, 460, 93.15), **cars))
    obs = driver.play(RESET).columns["obs"]
    assert obs.shape == (2, 93)
    np.testing.assert_allclose(obs[:, 27:30] * 2300, [(460, 230, 76.15), (-460, 1770, 76.15)], atol=0.01)
    np.testing.assert_allclose(obs[0, :12], obs[1, :12], atol=1e-6)  # each sees itself attacking +y
    obs = driver.play(STEP, actions=[FULL_BOOST, IDLE]).columns["obs"]
    assert obs[:, 61:69].tolist() == lookup_table()[[FULL_BOOST, IDLE]].tolist()


def test_slots_do_not_matter_to_the_car_frame_and_padding_is_zero():
    state, _ = played_state(teams=["3v2"])
    before = car_frame(state)
    cars = entities(state)["cars"]
    assert cars[0, 0, :, -2:].tolist() == [[1, 1], [1, 1], [1, 0], [1, 0], [0, 0]] and not cars[0, 0, 4].any()
    state.cars[0] = state.cars[0, [0, 2, 1, 5, 3, 4]]
    np.testing.assert_array_equal(car_frame(state)[0, 0], before[0, 0])


@pytest.mark.parametrize(
    "observation",
    ["default", "advanced", "car_frame", "foresight", "entities", "gigalearn_advanced", f"{OWN}:two_frames"],
)
def test_with_the_mirror_a_scene_and_its_image_look_and_play_alike(observation):
    def play(sign):
        timers = np.where(pad_positions()[:, 0] * sign > 2000, 3.0, 0).tolist()
        starts = scene(
            ball_position=(700 * sign, 900, 400),
            ball_velocity=(100 * sign, -200, 0),
            ball_angular_velocity=(1, 2 * sign, 3 * sign),
            position=[(1500 * sign, -1500, 17), (500 * sign, 3500, 17)],
            angles=[(0, np.pi / 2 + sign * 0.4, 0), (0, -np.pi / 2 - sign, 0)],
            pad_timers=timers,
        )
        critic = {"critic_obs": {"function": "critic", "kwargs": {"prediction": [0.5]}}}
        driver = Driver(observation=observation, mirror=True, starts=starts, columns=critic)
        columns = [rows.columns for rows in driver.episode(actions=action(1, 1), most=6)]
        return [np.c_[each["obs"], each["critic_obs"]] for each in columns], driver.state.controls[0].copy()

    (seen, controls), (seen_in_the_mirror, mirrored_controls) = play(1), play(-1)
    np.testing.assert_allclose(seen, seen_in_the_mirror, atol=0.02)
    assert controls[:, 1].tolist() == [1, -1] and np.array_equal(controls * MIRRORED, mirrored_controls)


def test_symmetry_names_an_entry_that_the_mirror_does_more_to():
    game = {"rocket_league": {"observation": f"{OWN}:yaw"}}
    with pytest.raises(scrimmage.UserError, match="entry 0 equals none"):
        scrimmage.RunConfig(game=game, policy={"symmetric": True}).recipe.probe()


def test_entities_a_critic_and_symmetry_train_together(run):
    game = {"teams": ["1v1", "2v2"], "observation": "entities", "columns": {"critic_obs": "critic"}, "max_seconds": 1}
    policy = {"hidden": [16], "attention": {"entities": "cars", "width": 8}, "central_critic": True, "symmetric": True}
    train(run, settings={"game": {"rocket_league": game}, "policy": policy, "total_steps": 400})
    state, _ = played_state(teams=["2v2"])
    seen = {name: array[0, 0] for name, array in entities(state).items()}
    for vectors in (state.ball_position, state.ball_velocity, state.position, state.velocity, state.forward, state.up):
        vectors[..., 0] *= -1
    for spins in (state.ball_angular_velocity, state.angular_velocity):
        spins[..., 1:] *= -1
    state.controls *= MIRRORED
    image = {name: array[0, 0] for name, array in entities(state).items()}
    rows = lookup_table().tolist()
    mirrored_actions = [rows.index(row) for row in (lookup_table() * MIRRORED).tolist()]
    policy = scrimmage.load_policy(run)
    np.testing.assert_allclose(policy.probabilities(seen)[mirrored_actions], policy.probabilities(image), atol=1e-6)


@pytest.mark.parametrize(
    ("actions", "chosen", "controls"),
    [
        (f"{OWN}:three_rows", 1, [1, 0.5, 0, 0, 0, 0, 1, 0]),
        ({"function": "table", "kwargs": {"rows": [[0] * 8, [1, -1, 0, 0, 0, 0, 1, 0]]}}, 1, [1, -1, 0, 0, 0, 0, 1, 0]),
        ("continuous", [3, -0.25, 0, 0, 0, -0.1, 0.1, 0], [1, -0.25, 0, 0, 0, 0, 1, 0]),
        ({"function": "multi_discrete", "kwargs": {"bins": 5}}, [4, 1, 2, 2, 2, 0, 1, 0], [1, -0.5, 0, 0, 0, 0, 1, 0]),
    ],
)
def test_each_kind_of_action_reaches_the_car(actions, chosen, controls):
    driver = Driver(actions=actions)
    list(driver.episode(actions=chosen, most=5))
    assert driver.state.controls[0, 0].tolist() == controls
    assert driver.state.is_boosting.all() and not driver.state.has_jumped.any()
    assert np.sign(driver.state.angular_velocity[0, 0, 2]) == np.sign(controls[1])


@given(st.sampled_from(["lookup", "continuous", "multi_discrete"]), st.integers(0, 89))
def test_the_nearest_action_to_a_row_of_the_table_is_that_row(name, row):
    actions = getattr(action_kinds, name)()
    assert actions.controls_of(actions.nearest(lookup_table()[row])).tolist() == lookup_table()[row].tolist()


@pytest.mark.parametrize("delay", range(8))
@pytest.mark.parametrize("tick_skip", [1, 3, 8])
def test_a_delay_holds_the_controls_back_by_that_many_ticks(tick_skip, delay):
    driver = Driver(tick_skip=tick_skip, action_delay=delay)
    list(driver.episode(actions=FULL_BOOST, most=24 // tick_skip))
    assert 33.3 - driver.state.boost[0, 0] == pytest.approx((24 - delay) * 33.3 / 120, abs=1e-3)


@pytest.mark.parametrize("truncates", [False, True])
def test_an_ending_of_ones_own_and_statistics(truncates):
    statistics = {reduce: own("slot_number", reduce=reduce) for reduce in ("sum", "mean", "max")}
    statistics |= {"last": own("slot_number", reduce="last", by_team=True), "air_time": True}
    driver = Driver(
        teams=["2v1"], endings={"late": own("is_late", truncates=truncates), "touch": True}, statistics=statistics
    )
    for _ in range(2):
        *_, last = driver.episode()
        assert (last.truncated.all(), last.terminated.all()) == (truncates, not truncates)
        expected = {"sum": 15, "mean": 3, "max": 5, "last": 5, "last/blue": 2.5, "last/orange": 10, "air_time": 0}
        assert driver.tick.endings[0].stats.items() >= (expected | {"ending/late": 1, "ending/touch": 0}).items()


def test_mutators_and_hitboxes(simulator):
    starts = scene(ball_position=(0, 0, 1500))
    driver = Driver(
        mutators={"gravity": 0.5, "boost_consumption": 0}, hitboxes=["Plank", "merc"], starts=starts, teams=["3v3"]
    )
    list(driver.episode(actions=FULL_BOOST, most=15))
    assert driver.state.ball_velocity[0, 2] == pytest.approx(-325, rel=0.02)
    assert driver.state.boost[0].min() == pytest.approx(33.3)
    assert set(driver.game.arenas.simulator.get(0).cars["hitbox"]) == {2, 5}


@pytest.mark.parametrize("limit", ["minimum", "maximum"])
def test_the_game_plays_with_each_mutator_at_its_limit(simulator, limit):
    fields = MutatorsConfig.model_json_schema()["properties"]
    extremes = {name: field[limit] for name, field in fields.items() if limit in field}
    assert "ball_size" in extremes
    for mutators in [extremes, *({name: value} for name, value in extremes.items())]:
        driver = Driver(mutators=mutators, starts={"random": 1})
        assert all(np.isfinite(rows.columns["obs"]).all() for rows in driver.episode(actions=FULL_BOOST, most=12))


@pytest.mark.parametrize(
    ("game", "message"),
    [
        ({"rewards": {"tuch": 1}}, "no ready reward 'tuch'. Did you mean 'touch'"),
        ({"rewards": {"goal": {"kwargs": {"conced": 1}}}}, "argument 'conced', which it lacks. Did you mean 'concede'"),
        ({"rewards": {"goal": {"kwargs": {"concede": "1"}}}}, "concede = '1', which should be a valid number"),
        ({"rewards": {"x": own("count_actions", kwargs={"stp": 1})}}, "rewards.x: .* It takes state, step"),
        ({"rewards": {"x": own("forgets_the_car_axis")}}, "could not be broadcast"),
        ({"rewards": {"x": own("is_late")}}, r"reward 'x' has shape \(5,\)"),
        ({"rewards": {"x": own("Helper")}}, "class Helper, which is none of RLGym's parts"),
        ({"rewards": {"x": own("three_rows")}}, "which is no reward"),
        ({"rewards": {"x": own("MaskedObs")}}, "is RLGym's observation, and no reward"),
        ({"rewards": {"x": own("ReturnsAList")}}, "a dict with one number for each agent"),
        ({"rewards": {"x": own("Noise", potential=True)}}, "no value at a reset"),
        ({"rewards": {"x": own("noise", kwargs={"a": 1})}}, "takes no kwargs"),
        ({"observation": "carframe"}, "Did you mean 'car_frame'"),
        ({"observation": 5}, "should be a name"),
        ({"observation": {"function": "default", "kwarg": {}}}, "observation.kwarg is not a config key"),
        (
            {"observation": {"function": "default", "kwargs": {"pos_coef": [1, 2]}}},
            "observation cannot work with .*pos_coef",
        ),
        ({"observation": f"{OWN}:height"}, r"gave shape \(5, 2\)"),
        ({"rewards": {"x": f"{OWN}:height"}}, "should be a weight, or a table, as { function ="),
        ({"rewards": {"touch_strength": {"per": 2300}}}, "write kwargs.per"),
        ({"rewards": {"x": own("misspells_a_name")}}, "no 'flip_reset'. Did you mean 'flip_resets'"),
        ({"observation": f"{OWN}:MaskedObs", "mirror": True}, "mirror needs an observation on arrays"),
        ({"observation": f"{OWN}:build_env", "teams": ["3v3", "1v1"]}, "unlike its first"),
        ({"actions": {"function": "table", "kwargs": {"rows": [[1, 0]]}}}, "8 numbers from -1 to 1"),
        ({"actions": "table"}, "no rows; add it"),
        ({"actions": "continuous", "mask_actions": True}, "needs a table"),
        ({"actions": "compact", "mask_actions": "GigaLearn"}, "is for the 90 actions of lookup"),
        ({"mask_actions": "giga"}, 'should be true, false or "gigalearn"'),
        ({"actions": f"{OWN}:build_env", "tick_skip": 4}, "tick_skip = 8"),
        ({"actions": own("delayed", kwargs={"ticks": 1})}, "tick_skip = 4"),
        ({"action_delay": 121}, "less than or equal to 120"),
        ({"endings": {"x": f"{OWN}:yaw"}}, r"endings.x has shape \(5, 2, 1\)"),
        ({"statistics": {"x": f"{STOCK}.reward_functions:GoalReward"}}, "no array function"),
        ({"statistics": {"touches": "touch"}}, "which the game logs itself"),
        ({"starts": {"replay": 1}}, "no file; add its key file"),
        ({"starts": {"x": own("build_env")}}, 'has made a 2v2. Add "2v2"'),
        ({"hitboxes": "octan"}, "Did you mean 'octane'"),
        ({"mutators": {"gravty": 2}}, "Did you mean 'gravity'"),
    ],
)
def test_a_mistake_is_named_at_the_start(game, message):
    with pytest.raises(scrimmage.ScrimmageError, match=message):
        combine([Layer({"game": {"rocket_league": game}}, ROOT, "")]).recipe.probe()


def test_a_parts_arguments_can_be_set_saved_and_replaced(run, tmp_path):
    game = {"observation": "car_frame", "endings": {"late": f"{OWN}:is_late"}, "action_delay": True}
    small = ["coordinator.workers=0", "learner.steps_per_iteration=200", "total_steps=200", "policy.hidden=[8]"]
    settings = ["game.rocket_league.observation.kwargs.pads=true", "game.rocket_league.endings.late.kwargs.ticks=16"]
    config = write_config(tmp_path / "bot.toml", {"game": {"rocket_league": game}})
    assert command("train", config, "--run-dir", run, "--set", *small, *settings) == 0
    assert command("resume", run, "--set", "total_steps=400") == 0
    assert [line["episode_length"] for line in metrics(run)] == [2, 2]
    assert scrimmage.load_policy(run).probabilities(np.zeros(93 + 34)).shape == (90,)

    layers = [{"function": "car_frame", "kwargs": {"pads": True}}, {"function": "advanced"}]
    replaced = combine([Layer({"game": {"rocket_league": {"observation": each}}}, ROOT, "") for each in layers])
    assert "pads" not in to_toml(replaced)


@pytest.mark.parametrize(("flips", "tick_skip"), [(True, 8), (True, 12), (False, 12)])
def test_one_compact_action_is_a_whole_flip_and_a_plain_jump_stays_one(flips, tick_skip):
    rows = action_kinds.compact().rows.tolist()
    front_flip = rows.index([1, 0, -1, 0, 0, 1, 0, 0])
    jump = rows.index([1, 0, 0, 0, 0, 1, 0, 0])
    drive = rows.index([1, 0, 0, 0, 0, 0, 0, 0])
    driver = Driver(actions={"function": "compact", "kwargs": {"flips": flips}}, tick_skip=tick_skip)
    driver.play(RESET)
    for actions in (drive, drive, [front_flip, jump], drive):
        driver.play(STEP, actions=actions)
    state = driver.state
    assert state.has_jumped[0].all() and not state.has_double_jumped.any()
    assert state.has_flipped[0].tolist() == [flips, False]
    speeds = np.linalg.norm(state.velocity[0, :, :2], axis=1)
    assert speeds[0] - speeds[1] == pytest.approx(500 * flips, abs=60)  # a flip's impulse


def test_the_compact_table_has_each_row_once_and_its_mirror_image():
    rows = action_kinds.compact().rows
    assert len(np.unique(rows, axis=0)) == 28 and sorted((rows * MIRRORED).tolist()) == sorted(rows.tolist())
