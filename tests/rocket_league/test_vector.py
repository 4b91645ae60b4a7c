"""The built-in game as a Gymnasium vector env."""

import logging
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch

from scrimmage import UserError
from scrimmage.checkpoints.trees import join_tree, split_tree
from scrimmage.core.timesteps import RESET, STEP
from scrimmage.games.built_in import provided
from scrimmage.games.config import GameConfig
from scrimmage.games.factory import GameRecipe
from scrimmage.rocket_league import make_vec
from scrimmage.rocket_league.players.guests import ExtraViews
from tests.rocket_league.support import FULL_BOOST, IDLE, OWN, PLAIN, STOCK, Driver, scene
from tests.support import ROOT

CPU = torch.device("cpu")
RICH = {
    "teams": ["2v2", "1v2"],
    "observation": "car_frame",
    "mirror": True,
    "mask_actions": True,
    "columns": {"critic_obs": "critic"},
    "action_delay": 10,
    "no_touch_seconds": 0.6,
    "hitboxes": ["octane", "plank"],
    "mutators": {"respawn_seconds": 1.5, "ball_size": 1.2},
    "starts": {"crash": {"function": f"{OWN}:collision"}, "goal": {"function": f"{OWN}:about_to_score"}, "random": 1},
    "rewards": {
        "goal": 10,
        "nearer": {"function": "near_ball", "potential": True},
        "speed": {"weight": 0.5, "per_second": True, "zero_sum": True, "team_spirit": 0.3},
    },
    "endings": {"touch": {"truncates": True}},
    "statistics": {"boost": {"reduce": "mean", "by_team": True}, "ball_speed": {"reduce": "max"}},
}
MATCHES = RICH | {"match_seconds": 0.9, "max_overtime_seconds": 0.5}
WITH_MEMORY = {"observation": f"{OWN}:with_count", "rewards": {"count": {"function": f"{OWN}:count_actions"}}}


def actions_at(tick, env):
    rng = np.random.default_rng(tick)
    shape = (env.num_envs, len(env.teams))
    return np.where(rng.random(shape) < 0.5, FULL_BOOST, rng.integers(90, size=shape))


def play(env, ticks):
    """All that it answers, as bytes."""
    answers = [env.step(torch.tensor(actions_at(tick, env))) for tick in ticks]
    return [leaf.numpy().tobytes() for leaf in torch.utils._pytree.tree_leaves(answers)]


def idle(env):
    return env.step(torch.full((env.num_envs, len(env.teams)), IDLE))


def recipe_of(*stages):
    first, *later = (GameConfig(rocket_league=keys) for keys in stages)
    return GameRecipe(game=first, role_patterns={}, later_games=tuple(later))


def balls(env):
    return [tuple(ball) for ball in np.asarray(env.arenas.state.ball_position).tolist()]


@pytest.mark.parametrize("keys", [RICH, MATCHES, MATCHES | WITH_MEMORY], ids=["episodes", "matches", "numpy parts"])
def test_it_plays_as_the_batch_does_from_the_same_starts(keys, monkeypatch):
    games = 6
    env, driver = make_vec(games, **keys), Driver(games, **keys)
    picked = []

    def places(*arguments, real=env._series[0].places):
        picked[:] = real(*arguments).tolist()
        return torch.tensor(picked)

    monkeypatch.setattr(env._series[0], "places", places)
    monkeypatch.setattr(driver.game.arenas, "_draw", lambda row, is_first: env._series[0].at(picked[row]))
    obs, info = env.reset(seed=1)
    rows = driver.play(RESET)
    winners, kickoffs = set(), 0
    for tick in range(45):
        active = info["active"].numpy()
        assert np.argwhere(active).tolist() == np.c_[rows.game, rows.seat].tolist() and not obs[~active].any()
        for name, ours in {"obs": obs, "mask": info["action_mask"], **info["rollout_columns"]}.items():
            np.testing.assert_allclose(ours[active], rows.columns[name], atol=1e-5)
        is_over = np.isin(np.arange(games), [ending.game for ending in driver.tick.endings])
        obs, reward, terminated, truncated, info = env.step(actions_at(tick, env))
        rows = driver.play(np.where(is_over, RESET, STEP), actions=actions_at(tick, env))
        np.testing.assert_allclose(reward[info["active"]], rows.reward, atol=1e-5)
        assert terminated[rows.game].tolist() == rows.terminated.tolist()
        assert truncated[rows.game].tolist() == rows.truncated.tolist()
        has_ended = (terminated | truncated) & ~info["goes_on"]
        assert has_ended.nonzero().flatten().tolist() == [ending.game for ending in driver.tick.endings]
        for game, winner, stats, _, seat_stats in driver.tick.endings:
            ours = {name: values[game].item() for name, values in info["metrics"].items() if not values[game].isnan()}
            assert ours == pytest.approx(stats, abs=1e-4) and info["winner"][game] == winner
            for seat, theirs in enumerate(seat_stats):
                own = {name: values[game, seat].item() for name, values in info["seat_metrics"].items()}
                assert {name: own[name] for name in own if not np.isnan(own[name])} == pytest.approx(theirs, abs=1e-4)
            winners.add(winner)
        kickoffs += int(info["goes_on"].sum())
    assert len(winners) > 1 and (kickoffs > 0) == ("match_seconds" in keys)


def test_it_keeps_gymnasiums_conventions():
    env = make_vec(3, teams="2v1", max_seconds=0.2, rewards={"boost_kept": 1})
    assert isinstance(env, gymnasium.vector.VectorEnv) and env.is_capturable and env.teams == (0, 0, 1, 1)
    assert env.metadata["autoreset_mode"] is gymnasium.vector.AutoresetMode.NEXT_STEP
    assert env.single_action_space == gymnasium.spaces.Discrete(90)
    first, _ = env.reset(seed=0)
    assert first.numpy() in env.observation_space and first[0, 0].numpy() in env.single_observation_space
    answers = [env.step(env.action_space.sample()) for _ in range(8)]
    assert [answer[3].tolist() for answer in answers] == [[step % 4 == 2] * 3 for step in range(8)]
    assert [bool(answer[1].any()) for answer in answers] == [step % 4 != 3 for step in range(8)]
    assert answers[0][4]["active"].tolist() == [[True, True, True, False]] * 3
    assert torch.equal(env.reset(seed=0)[0], first) and not torch.equal(env.reset()[0], first)
    wrapped = gymnasium.wrappers.vector.TransformReward(env, lambda reward: 2 * reward)
    wrapped.reset(seed=0)
    assert wrapped.step(torch.full((3, 4), IDLE))[1][0].tolist() == pytest.approx([2 * 0.333**0.5] * 3 + [0])
    wrapped.close()
    assert env.closed


@pytest.mark.parametrize("actions", ["continuous", "multi_discrete", "compact"])
def test_each_kind_of_action_drives(actions):
    env = make_vec(2, actions=actions)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(3):
        env.step(env.action_space.sample())
    assert env.arenas.state.controls.any() and env.arenas.state.velocity[..., :2].any()


def test_seeds_decide_the_starts_in_both_simulators():
    keys = {"teams": ["1v2", "2v2"], "starts": {"random": 2, "wall": 1}, "max_seconds": 0.05}
    warp, rocketsim = (make_vec(12, simulator=name, **keys) for name in ("warp", "rocketsim"))
    assert not rocketsim.is_capturable and not hasattr(rocketsim, "state_dict")
    torch.testing.assert_close(warp.reset(seed=5)[0], rocketsim.reset(seed=5)[0], atol=1e-6, rtol=0)
    assert len(set(balls(warp))) == 12
    for _ in range(3):
        for env in (warp, rocketsim):
            env.renew()
            idle(env)
        torch.testing.assert_close(idle(warp)[0], idle(rocketsim)[0], atol=1e-6, rtol=0)
    warp.reset(seed=[7, 8, 9] * 4)
    assert balls(warp) == balls(warp)[:3] * 4 and len(set(balls(warp))) == 3


def test_rlgyms_parts_play_on_the_host_and_leave_the_global_generators_alone():
    stock = {"function": f"{STOCK}.obs_builders:DefaultObs", "kwargs": {"zero_padding": 1}}
    state = np.random.get_state()[1].copy()
    ours, theirs = make_vec(2, max_seconds=0.2), make_vec(2, max_seconds=0.2, observation=stock)
    assert "game.rocket_league.observation" in theirs.why_not_capturable
    torch.testing.assert_close(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for tick in range(6):
        torch.testing.assert_close(*(env.step(actions_at(tick, env))[:4] for env in (ours, theirs)))
    np.testing.assert_array_equal(np.random.get_state()[1], state)


def test_starts_and_team_sizes_come_by_their_weights_which_change_at_once():
    starts = {"kickoff": 1, "scene": scene(ball_position=(0, 0, 900))["scene"] | {"weight": [[0, 3], [100, 0]]}}
    env = make_vec(60, teams=["1v0", "1v1", "1v1"], starts=starts)
    env.reset(seed=0)
    cars, high = [], []
    for _ in range(20):
        cars += env.reset()[1]["active"].sum(dim=1).tolist()
        high += [ball[2] == 900 for ball in balls(env)]
    assert np.mean(cars) == pytest.approx(5 / 3, abs=0.05) and np.mean(high) == pytest.approx(0.75, abs=0.05)
    assert abs(np.corrcoef(cars, high)[0, 1]) < 0.1
    env.follow({"steps": 100})
    env.reset()
    assert all(ball[2] < 100 for ball in balls(env))


def test_under_another_trainer_it_renews_its_starts_and_follows_its_schedules(monkeypatch):
    monkeypatch.setattr("scrimmage.rocket_league.vector.env._STEPS_BETWEEN_RENEWALS", 40)
    keys = {"starts": {"random": 1}, "max_seconds": 0.05, "rewards": {"boost_kept": [[0, 1], [128, 0]]}}
    alone, in_a_run = make_vec(1, **keys), provided("vector")(recipe_of(keys), 1, CPU)
    for env, is_alone in ((alone, True), (in_a_run, False)):
        env.reset(seed=0)
        rewards, starts = [], set()
        for _ in range(40):
            rewards.append(idle(env)[1].sum())
            idle(env)
            starts |= set(balls(env))
        assert rewards[0] > 0 and (rewards[-1] == 0) == is_alone and (len(starts) > 16) == is_alone


def test_a_stage_begins_at_each_games_next_reset():
    first = {"max_seconds": 0.3, "rewards": {"boost_kept": 1}}
    later = {"max_seconds": 0.1, "teams": ["2v2"], "rewards": {"air_time": 1}, "starts": scene(boost=0)}
    recipe = recipe_of(first, later)
    env = provided("vector")(recipe, 2, CPU)
    env.follow(recipe.stages.values(0))
    env.reset(seed=np.array([3, 4]))
    keys = [env.graph_key]
    env.follow(recipe.stages.values(10, 1))
    keys.append(env.graph_key)
    *_, (_, reward, _, truncated, info) = (idle(env) for _ in range(5))
    assert truncated.all() and reward[0].tolist() == pytest.approx([0.333**0.5, 0] * 2)
    assert info["metrics"]["reward/air_time"].isnan().all() and (info["metrics"]["reward/boost_kept"] > 2).all()
    *_, (_, reward, _, truncated, info) = (idle(env) for _ in range(3))
    assert truncated.all() and info["active"].all() and info["metrics"]["reward/boost_kept"].isnan().all()
    env.follow(recipe.stages.values(20, 1))
    assert len({*keys, env.graph_key}) == 3 and env.arenas.stages_in_play == [1]


def through_a_file(state):
    return join_tree(*split_tree({name: tensor.numpy() for name, tensor in state.items()}))


@pytest.mark.parametrize("keys", [MATCHES, RICH | WITH_MEMORY], ids=["matches", "memory"])
def test_a_saved_state_goes_on_to_the_bit_in_a_new_env_and_in_a_used_one(keys):
    first, second = make_vec(4, **keys), make_vec(4, **keys)
    first.reset(seed=0)
    for tick, convert in ((0, through_a_file), (40, dict)):
        play(first, range(tick, tick + 11))
        first.renew()
        state = first.state_dict()
        expected = play(first, range(tick + 11, tick + 30))
        assert second.load_state_dict(convert(state)).all()
        assert play(second, range(tick + 11, tick + 30)) == expected


@pytest.mark.parametrize(
    ("games", "edit", "goes_on"),
    [(2, {"rewards": {"speed": 1}, "starts": {"random": 1}}, True), (2, {"tick_skip": 4}, False), (3, {}, False)],
)
def test_an_edit_aborts_only_what_it_must(games, edit, goes_on):
    before, after = make_vec(2), make_vec(games, **edit)
    before.reset(seed=0)
    idle(before)
    assert after.load_state_dict(before.state_dict()).tolist() == [goes_on] * games
    info = idle(after)[4]
    assert after.arenas.state.ticks.tolist() == [16 * goes_on] * games and not info["aborted"].any()


def test_a_nan_aborts_its_episode_alone_and_leaves_finite_rows():
    spoiled, sound = (make_vec(3, actions="continuous", rewards={"speed": 1}) for _ in range(2))
    actions = torch.ones(3, 2, 8)
    for env in (spoiled, sound):
        env.reset(seed=0)
        env.step(actions)
    wrong = actions.clone()
    wrong[1, 0, 0] = torch.nan
    obs, reward, terminated, truncated, info = spoiled.step(wrong)
    assert info["aborted"].tolist() == truncated.tolist() == [False, True, False] and not terminated.any()
    assert obs.isfinite().all() and not reward[1].any() and torch.equal(obs[::2], sound.step(actions)[0][::2])
    assert sound.load_state_dict(spoiled.state_dict()).all()  # a resume has nothing more to give up
    for _ in range(2):
        obs, _, _, truncated, _ = spoiled.step(actions)
    assert obs.isfinite().all() and not truncated.any() and spoiled.arenas.state.ticks.tolist() == [32, 8, 32]
    assert spoiled.explain_abort(1) == "a car's controls stopped being finite, 0.1 s after the start 'kickoff'."


def test_physics_that_overflow_abort_their_episodes():
    starts = {"odd": {"function": f"{OWN}:sometimes", "kwargs": {"angular_velocity": 3e38}}}
    env = make_vec(12, starts=starts)
    env.reset(seed=0)
    spins = env.arenas.state.angular_velocity.flatten(1).any(dim=1)
    obs, reward, _, _, info = idle(env)
    assert torch.equal(info["aborted"], spins) and 0 < spins.sum() < 12
    assert obs.isfinite().all() and reward.isfinite().all()


def test_a_wrong_draw_of_a_start_is_skipped_and_named_once(caplog):
    env = make_vec(8, starts={"odd": {"function": f"{OWN}:sometimes", "kwargs": {"ball_position": (0, 0, 2500)}}})
    with caplog.at_level(logging.WARNING):
        _, info = env.reset(seed=0)
    assert caplog.text.count("as the start 'odd' could not be played: the ball is outside the arena") == 1
    assert not info["aborted"].any() and all(ball[2] < 100 for ball in balls(env))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"num_envs": 0}, "num_envs = 0"),
        ({"device": "gpu"}, "device = 'gpu' is no device"),
        ({"device": "meta"}, "cannot run on meta"),
        ({"device": "cuda:99"}, "cannot use cuda:99"),
        ({"tick_skips": 4}, "game.rocket_league.tick_skips is not a config key.*tick_skip"),
        ({"teams": "5v5"}, "game.rocket_league.teams.*4v4"),
        ({"rewards": {"gaol": 1}}, "no ready reward 'gaol'.*goal"),
    ],
)
def test_bad_keys_are_refused_with_the_cause(arguments, cause):
    with pytest.raises(UserError, match=cause):
        make_vec(**{"num_envs": 2} | arguments)


def test_bad_calls_are_refused_with_the_cause_and_change_nothing():
    env, untouched = make_vec(2), make_vec(2)
    with pytest.raises(UserError, match=r"Call reset\(\)"):
        idle(env)
    for each in (env, untouched):
        each.reset(seed=0)
    for call, cause in [
        (lambda: env.step(torch.zeros(4, dtype=torch.int64)), r"shape \(4,\).*\(2, 2\)"),
        (lambda: env.step(torch.zeros(2, 2)), "float32, but they are choices"),
        (lambda: env.step(torch.zeros(2, 2, device="meta")), "are on meta"),
        (lambda: env.step([[0, 0], [90, 0]]), "Seat 0 of game 1 was given the action 90. Choose from 0 to 89"),
        (lambda: env.step([[0, -1], [0, 0]]), "action -1"),
        (lambda: env.step(None), "The actions are None"),
        (lambda: env.reset(seed=[1, 2, 3]), "one for each game"),
        (lambda: env.reset(seed=-1), "whole number from 0"),
        (lambda: env.reset(options={"reset_mask": np.ones(2, bool)}), "always resets all games"),
        (lambda: env.load_state_dict({"weights": torch.zeros(1)}), "no state of the built-in game"),
    ]:
        with pytest.raises(UserError, match=cause):
            call()
    assert play(env, range(3)) == play(untouched, range(3))


def test_it_names_what_keeps_it_off_the_card():
    reason = provided("host_reason")
    assert reason(recipe_of(RICH)) == reason(recipe_of(WITH_MEMORY)) == ""
    assert "rocketsim" in reason(recipe_of({"simulator": "rocketsim"}))
    assert "rewards.noise" in reason(recipe_of({}, {"rewards": {"noise": {"function": f"{OWN}:Noise"}}}))
    assert "starts.low" in reason(recipe_of({"starts": {"low": {"function": f"{OWN}:LowGravity"}}}))
    assert reason(ExtraViews({"default of nexto": PLAIN}).added_to(recipe_of({}))).startswith("nexto must see")
    assert "teacher" in reason(ExtraViews(teacher=PLAIN).added_to(recipe_of({})))
    assert "rewards.count need numpy" in make_vec(1, **WITH_MEMORY).why_not_capturable


@pytest.mark.parametrize(
    "limit",
    [{"max_seconds": 2}, {"no_touch_seconds": 2}, {"match_seconds": 2, "max_overtime_seconds": 0.01}],
    ids=lambda limit: next(iter(limit)),
)
def test_staggered_games_end_evenly_and_their_next_episodes_are_whole(limit):
    env = make_vec(30, starts={"lying": {"function": f"{OWN}:ball_aside"}}, **limit)

    def ends(ticks):
        answers = [idle(env) for _ in range(ticks)]
        return torch.stack([(terminated | truncated) & ~info["goes_on"] for *_, terminated, truncated, info in answers])

    env.reset(seed=0)
    whole = ends(34).all(dim=1).nonzero().item() + 1
    env.reset(seed=0)
    env.stagger()
    ticks = ends(2 * whole + 1).T.nonzero()[:, 1].view(30, 2)  # each game ends twice
    assert ticks[:, 0].bincount().max() <= 2
    assert (ticks.diff() == whole + 1).all()


@pytest.mark.slow
def test_a_launch_does_not_import_torchs_compiler():
    code = "import sys, scrimmage.rocket_league as r; r.make_vec(1).reset(); sys.exit('torch._dynamo' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0


@pytest.mark.parametrize("keys", [MATCHES, MATCHES | WITH_MEMORY], ids=["ready parts", "numpy parts"])
def test_what_begins_in_inference_mode_goes_on_outside_it(keys):
    with torch.inference_mode():
        env = make_vec(4, **keys)
        env.reset(seed=0)
        saved = env.state_dict()
        env.load_state_dict(saved)
        expected = play(env, range(12))
    env.load_state_dict(saved)
    assert play(env, range(12)) == expected
    env.renew()
    env.reset(seed=1)
    env.stagger()


def test_the_example_in_the_docs_runs():
    section = (ROOT / "docs/rocket-league.md").read_text().partition("## As a vector env")[2]
    names = {}
    exec(section.partition("```python")[2].partition("```")[0], names)
    assert names["obs"].shape == (64, 4, 132) and not names["info"]["active"].all()
