"""Bots with different views: against each other, in a league, and as teachers."""

import shutil

import numpy as np
import pytest
import torch
from rlgym.rocket_league.sim import RocketSimEngine

import scrimmage
from scrimmage.controller.collector import Collector
from scrimmage.learners.foreign_teacher import ForeignTeacher
from scrimmage.policies.snapshots import rebuild
from scrimmage.rocket_league.game.host_arenas import HostArenas
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.actions import MIRRORED, lookup, lookup_table
from scrimmage.rocket_league.physics.warp_simulator import WarpSimulator
from scrimmage.rocket_league.players import yardsticks
from scrimmage.rocket_league.players.run_views import action_translation
from tests.pages import column, data_in
from tests.rocket_league.support import OWN, skip_onnx
from tests.support import answer, command, metrics, resume, train

GAME = "game.rocket_league"
NO_KICKOFFS = [f"{GAME}.starts.jittered_kickoff.weight=0", f"{GAME}.starts.attack=1"]  # a kickoff stops the clock
SHORT = ["--set", f"{GAME}.match_seconds=1", f"{GAME}.max_overtime_seconds=0.5", "coordinator.workers=0", *NO_KICKOFFS]
OBSERVATION = """
from scrimmage.rocket_league import default_obs

def see(state):
    return SIGN * default_obs(state)

SIGN = 1
"""
OTHER = {"observation": "car_frame", "mirror": True, "tick_skip": 12, "action_delay": 5, "actions": f"{OWN}:three_rows"}
STOCK = {"factory": "scrimmage.rocket_league.rlgym.stock:kickoffs", "kwargs": {"seconds": 1}}
WITH_THE_CHASER = {  # which is a guest and a teacher, since it cannot read this observation
    "game": {"rocket_league": {"observation": "car_frame", "mirror": True, "max_seconds": 1}},
    "league.opponents": {"ball_chaser": 1},
    "warm_start": {"bot": "ball_chaser", "imitation_steps": 400},
}


def train_bot(folder, game=None, steps=200, **more):
    game = {"rocket_league": {"max_seconds": 1} | (game or {})}
    return train(
        folder,
        settings={"game": game, "total_steps": steps} | {key.replace("__", "."): value for key, value in more.items()},
    )


@pytest.fixture(scope="module")
def bots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bots")
    train_bot(folder / "plain")
    train_bot(folder / "other", OTHER | {"simulator": "rocketsim"}, policy__recurrent="gru", policy__recurrent_size=8)
    train(folder / "stock", settings={"game": STOCK, "total_steps": 200})
    return folder


@pytest.fixture
def shown(monkeypatch):
    """Each tick's observations, by the name of the view."""
    real, seen = Collector.receive, []

    def watched(collector, tick):
        seen.append({name: rows.columns["obs"].copy() for name, rows in tick.roles.items() if rows.rows})
        return real(collector, tick)

    monkeypatch.setattr(Collector, "receive", watched)
    return seen


def views_in(shown):
    return {name: obs.shape[1] for tick in shown for name, obs in tick.items()}


@pytest.mark.parametrize(
    ("first", "second", "views"),
    [
        ("plain", "other", {"default": 92, "away/default": 93}),
        ("other", "stock", {"default": 93, "away/default": 92}),
        ("stock", "other", {"default": 92, "away/default": 93}),
        ("stock", "plain", {"default": 92}),
        ("other", "ball_chaser", {"default": 93, "away/default": 172}),
        ("plain", "ball_chaser", {"default": 92}),
        ("stock", "ball_chaser", {"default": 92}),
    ],
)
def test_any_bot_plays_any_and_is_a_guest_only_where_it_must(bots, capfd, shown, tmp_path, first, second, views):
    players = [bots / first, "--vs", second if second == "ball_chaser" else bots / second]
    assert answer(capfd, "eval", *players, "--episodes", 2)["episodes"] == 2
    assert views_in(shown) == views
    assert command("watch", *players, "--episodes", 1, "--out", tmp_path / "replay.html") == 0
    ticks = column(data_in(tmp_path / "replay.html")["episodes"][0], "tick")[:, 0].tolist()
    assert ticks == sorted(set(ticks))  # each moment once, whoever acts in between


def test_a_bot_keeps_the_observation_that_it_learned_with_when_its_file_is_edited(tmp_path, capfd, shown):
    (tmp_path / "eyes.py").write_text(OBSERVATION)
    game = {"observation": f"{tmp_path / 'eyes.py'}:see"}
    train_bot(tmp_path / "parent", game)
    (tmp_path / "eyes.py").write_text(OBSERVATION.replace("SIGN = 1", "SIGN = -1"))
    train_bot(tmp_path / "child", game)

    def heights_of_the_ball(*more):
        shown.clear()
        answer(capfd, "eval", tmp_path / "child", "--vs", tmp_path / "parent", "--episodes", 2, *more)
        return {name: set(np.sign(obs[:, 2])) for name, obs in shown[0].items()}

    assert heights_of_the_ball() == {"default": {-1}, "away/default": {1}}
    assert heights_of_the_ball("--set", f"{GAME}.observation=default") == {"default": {1}, "away/default": {1}}


@pytest.mark.parametrize("home", [{"rocket_league": {"max_seconds": 1, "teams": ["1v1", "2v2", "1v0"]}}, STOCK])
@pytest.mark.slow
def test_a_league_with_guests_resumes_to_the_bit_after_their_runs_are_gone(bots, tmp_path, run, caplog, home):
    other = shutil.copytree(bots / "other", tmp_path / "other")
    opponents = {
        "other": {"player": str(other), "weight": 1},
        "stock": {"player": str(bots / "stock"), "weight": 1},
        "ball_chaser": 1,
    }
    settings = {"game": home, "league": {"opponents": opponents}, "total_steps": 800}
    unbroken = train(tmp_path / "unbroken", settings=settings)
    train(run, settings=settings | {"total_steps": 300})
    shutil.rmtree(other)
    assert resume(run, {"total_steps": 800})["weights_sha256"] == unbroken["weights_sha256"]
    assert "4 continued, 0 aborted" in caplog.text
    assert {f"league/win_rate/{name}" for name in opponents} <= {name for line in metrics(run) for name in line}


@pytest.mark.slow
def test_guests_play_in_workers_and_in_scheduled_evaluations(bots, run):
    evaluation = {"every_steps": 400, "episodes": 2, "opponents": {"other": str(bots / "other")}}
    league = {"self_play": 0, "past": 0, "opponents": {"other": str(bots / "other")}}
    train_bot(run, steps=400, evaluation=evaluation, league=league, coordinator__workers=1)
    assert metrics(run)[-1].keys() >= {"eval/other/win_rate", "league/win_rate/other"}


@pytest.fixture
def imported(tmp_path):
    layers = torch.nn.Sequential(torch.nn.Linear(92, 8), torch.nn.ReLU(), torch.nn.Linear(8, 90))
    torch.save({f"model.{name}": weights for name, weights in layers.state_dict().items()}, tmp_path / "PPO_POLICY.pt")
    return tmp_path / "PPO_POLICY.pt"


def test_a_policy_with_no_view_is_told_how_to_name_it(bots, imported, run, capfd):
    assert command("import", imported, "--out", run) == 0
    assert command("eval", bots / "plain", run, "random", "--episodes", 2) == 2
    assert "records no view" in capfd.readouterr().err
    assert command("eval", bots / "plain", "--vs", run, "--matches", 1) == 2
    assert "--set game.factory" in capfd.readouterr().err
    with pytest.raises(scrimmage.UserError, match="records no view"):
        scrimmage.rocket_league.load_bot(run)
    named = [*SHORT, f"{GAME}.observation.kwargs.boost_coef=1"]
    assert answer(capfd, "eval", run, "--vs", "random", "--matches", 1, *named)["matches"] == 1

    assert command("import", imported, "--out", run.with_name("named"), "--set", f"{GAME}.tick_skip=6") == 0
    assert scrimmage.rocket_league.load_bot(run.with_name("named")).view.tick_skip == 6


def test_an_imports_view_can_be_named_and_corrected_in_its_config(imported, run, capfd):
    assert command("import", imported, "--out", run) == 0
    config = (run / "config.toml").read_text()
    for coefficient in (0.5, 0.25):
        (run / "config.toml").write_text(f"{config}\n[{GAME}]\nobservation.kwargs.boost_coef = {coefficient}\n")
        assert scrimmage.rocket_league.load_bot(run).view.observation == ("default", {"boost_coef": coefficient})
    brief = ["--episodes", 1, "--max-ticks", 3, "--set", "coordinator.workers=0"]
    assert answer(capfd, "eval", run, *brief)["episodes"] == 1


def test_a_view_that_is_named_for_a_match_goes_to_the_bot_that_has_none(bots, imported, run, capfd, shown):
    assert command("import", imported, "--out", run) == 0
    answer(capfd, "eval", bots / "other", "--vs", run, "--matches", 1, *SHORT, f"{GAME}.observation=default")
    assert views_in(shown) == {"home/default": 93, "away/default": 92}


def test_an_opponent_keeps_its_view_whatever_the_envs_arguments_and_shortens_no_episode(bots, run, capfd, shown):
    train_bot(run, {"tick_skip": 4})
    shown.clear()
    options = ["--episodes", 2, "--max-ticks", 20, "--set", "game.kwargs.seconds=9"]
    assert answer(capfd, "eval", bots / "stock", "--vs", run, *options)["mean_length"] == 20
    assert views_in(shown) == {"default": 92, "away/default": 92}


@pytest.mark.slow
def test_an_env_that_hosts_a_guest_still_logs_its_metrics(bots, tmp_path, run):
    assert command("init", tmp_path / "mine", "--game", "rlgym") == 0
    game = {"factory": f"{tmp_path / 'mine' / 'game.py'}:build"}
    league = {"opponents": {"other": {"player": str(bots / "other"), "weight": 1}}}
    train(run, settings={"game": game, "league": league, "total_steps": 2000, "coordinator.games_per_worker": 1})
    assert any(line.get("game/top_speed") for line in metrics(run))


def test_a_copy_never_takes_the_view_of_another_bot_at_its_path(bots, imported, tmp_path, run):
    opponent = tmp_path / "opponent"
    assert command("import", imported, "--out", opponent, "--set", f"{GAME}.observation=default") == 0
    league = {"opponents": {"theirs": {"player": str(opponent), "weight": 1}}}
    unbroken = train_bot(tmp_path / "unbroken", steps=600, league=league)
    train_bot(run, steps=300, league=league)
    shutil.rmtree(opponent)
    shutil.copytree(bots / "other", opponent)
    assert resume(run, {"total_steps": 600})["weights_sha256"] == unbroken["weights_sha256"]


@pytest.mark.parametrize("teams", ["1v1", "3v3"])
@pytest.mark.slow
def test_matches_count_goals_and_deeds_from_the_first_players_side(bots, capfd, teams):
    short = ["--set", f"{GAME}.match_seconds=25", f"{GAME}.max_overtime_seconds=5", "coordinator.workers=0"]
    report = answer(capfd, "eval", "ball_chaser", "--vs", bots / "other", "--matches", 4, "--teams", teams, *short)
    assert (report["matches"], report["teams"]) == (4, teams)
    assert report["wins"] + report["draws"] + report["losses"] == 4
    assert report["goals_for"] == 4 * report["per_match"]["goals"]
    assert report["goals_against"] == 4 * report["opponents_per_match"]["goals"]
    low, high = report["intervals"]["goal_share"]
    assert low <= report["goal_share"] <= high and low < high
    assert report["goal_share"] > 0.5 or teams == "3v3"  # three chasers often push the ball into their own goal
    assert report["per_match"]["touches"] > report["opponents_per_match"]["touches"]
    assert report["per_match"]["time_in_air"] < report["opponents_per_match"]["time_in_air"]  # it never jumps


def test_bots_are_judged_and_exported_without_warp_unless_it_is_asked_for(bots, capfd, tmp_path, monkeypatch):
    def missing(*_):
        raise scrimmage.UserError("No Warp here.")

    monkeypatch.setattr(WarpSimulator, "__init__", missing)
    skip_onnx(monkeypatch)
    match = ["eval", bots / "plain", "--vs", bots / "other", "--matches", 1, "--teams", "4v4", *SHORT]
    watch = ["watch", bots / "plain", "--vs", bots / "other", "--episodes", 1, "--out", tmp_path / "replay.html"]
    assert command(*match) == command(*watch) == 0
    assert command("eval", bots / "stock", "--vs", bots / "other", "--episodes", 1) == 0
    assert command("export", bots / "plain", "--rlbot", "--out", tmp_path / "bot") == 0
    capfd.readouterr()
    for arguments in (match, [*watch, "--set"]):
        assert command(*arguments, f"{GAME}.simulator=warp") == 2 and "No Warp here" in capfd.readouterr().err


def test_a_loaded_bot_in_rlgyms_engine_plays_as_in_a_match(bots, capfd, shown, monkeypatch):
    real, kickoffs = HostArenas._seat_guests, []

    def watched(arenas, row):
        real(arenas, row)
        kickoffs.append(arenas.game_state(row))

    monkeypatch.setattr(HostArenas, "_seat_guests", watched)
    stop_early = [
        "--set",
        f"{GAME}.match_seconds=3",
        f"{GAME}.starts.jittered_kickoff.kwargs={{distance=0.0,yaw=0.0}}",
    ]
    answer(
        capfd,
        "eval",
        bots / "other",
        "--vs",
        "ball_chaser",
        "--matches",
        1,
        *stop_early,
        f"{GAME}.max_overtime_seconds=0.1",
        "coordinator.workers=0",
    )
    in_the_match = [tick["home/default"][0] for tick in shown if "home/default" in tick][:30]

    engine = RocketSimEngine()
    state = engine.set_state(kickoffs[-2], {})
    players = {
        "blue-0": scrimmage.rocket_league.load_bot(bots / "other"),
        "orange-0": scrimmage.rocket_league.load_bot("ball_chaser"),
    }
    plans = {agent: [] for agent in players}
    seen = []
    while len(seen) < 30:
        for agent, bot in players.items():
            if not plans[agent]:
                plans[agent] = list(bot.act(state, agent))
                seen += [bot.seen["obs"][0]] if agent == "blue-0" else []
        state = engine.step({agent: plan.pop(0)[None] for agent, plan in plans.items()}, {})
    np.testing.assert_allclose(seen, in_the_match, atol=2e-3)


@pytest.mark.slow
def test_the_ladder_is_kept_for_the_report(bots, tmp_path, capfd):
    run = shutil.copytree(bots / "plain", tmp_path / "run")
    namesake = shutil.copytree(bots / "plain", tmp_path / "other")
    for opponent in (bots / "other", namesake):
        report = answer(capfd, "ladder", run, opponent, "--matches", 2, *SHORT)
    assert sorted(rung["opponent"] for rung in report["rungs"]) == [
        "ball_chaser",
        "other",
        "random",
        "rookie",
        "veteran",
    ]
    assert command("report", run) == 0
    page = (run / "report.html").read_text(encoding="utf-8")
    assert page.count('"opponent":"ball_chaser"') == 1 and page.count('/other"') == 2


def test_a_teachers_action_goes_to_its_mirror_image_or_to_the_nearest_that_is_allowed():
    teacher = ForeignTeacher(
        rebuild(yardsticks.Yardsticks().script_as_network().networks["default"]),
        action_translation(lookup(), lookup(), are_alike=False),
    )
    rows = lookup_table().tolist()
    left_with_boost = [1, -1, 0, -1, 0, 0, 1, 0]
    state = ArenaState(1, 1)
    state.on_ground[:] = 1
    state.boost[0, 0] = 50
    wishes = np.eye(90)[[rows.index(left_with_boost)] * 3]
    given = teacher._in_the_pupils_table(wishes, np.array([0, 1, 0]), lookup().mask(state)[0, [0, 0, 1]])
    expected = [left_with_boost, (MIRRORED * left_with_boost).tolist(), [1, -1, 0, -1, 0, 0, 0, 0]]
    assert [rows[action] for action in given.argmax(axis=1)] == expected and given.max(axis=1).tolist() == [1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("actions", [{"mask_actions": True}, {"actions": "multi_discrete"}])
def test_a_pupil_with_another_view_learns_to_chase_from_the_ball_chaser_alone(run, actions):
    game = {
        "observation": "car_frame",
        "mirror": True,
        "max_seconds": 5,
        "rewards": {"goal": 0},
        "starts": {"random": 1},
    }
    learner = {"steps_per_iteration": 2000, "batch_size": 250, "epochs": 4, "lr": 3e-3}
    train_bot(
        run,
        game | actions,
        20_000,
        warm_start__bot="ball_chaser",
        learner=learner,
        policy__hidden=[64],
        coordinator__games_per_worker=8,
    )
    rates = [line["game/touch_rate"] for line in metrics(run) if "game/touch_rate" in line]
    assert rates[0] < 0.2 and np.mean(rates[-3:]) > 0.5


def test_a_teacher_with_memory_and_another_view_resumes_to_the_bit_and_fades(bots, tmp_path, run, caplog):
    teacher = shutil.copytree(bots / "other", tmp_path / "teacher")
    warm_start = {"bot": str(teacher), "imitation_steps": 400, "kl_weight": [[400, 1], [900, 0]]}
    unbroken = train_bot(tmp_path / "unbroken", steps=1200, warm_start=warm_start)
    train_bot(run, steps=500, warm_start=warm_start)
    shutil.rmtree(teacher)
    assert resume(run, {"total_steps": 1200})["weights_sha256"] == unbroken["weights_sha256"]
    assert ["teacher_kl" in line for line in metrics(run)] == [True] * 4 + [False] * 2
    assert "has a view of its own" in caplog.text


def test_a_port_that_sees_the_same_still_takes_the_weights(bots, run, caplog):
    train_bot(run, {"tick_skip": 4}, warm_start__bot=str(bots / "stock"))
    assert "begins with the weights" in caplog.text


def test_a_bot_that_fits_but_sees_otherwise_teaches(bots, run, caplog):
    train_bot(run, {"observation": {"kwargs": {"boost_coef": 1}}}, warm_start__bot=str(bots / "plain"))
    assert "a view of its own" in caplog.text and "begins with the weights" not in caplog.text
    assert 'game.rocket_league.observation = "default"' in caplog.text
