"""An opponent changes neither the game nor what any bot sees, and a resume keeps what the league has."""

import re
import shutil

import numpy as np
import pytest
import torch

import scrimmage
from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.controller.collector import Collector
from tests.support import DUEL, ES, ROOT, answer, command, metrics, resume, train

GAME = "game.rocket_league"
SHORT = {"rocket_league": {"simulator": "rocketsim", "max_seconds": 2}}
ENV = (ROOT / "tests/league/varied_env.py").as_posix()


def with_rookie(kind, weight=0.001, env=ENV, **settings):
    game = {"factory": f"{env}:build", "kwargs": {"kind": kind}}
    league = {"opponents": {"random": 0.02, "rookie": weight}}
    return {"game": game, "league": league, "total_steps": 20, "coordinator.games_per_worker": 1} | settings


@pytest.fixture
def shown(monkeypatch):
    """Each tick's columns, by the name of the view."""
    real, seen = Collector.receive, []

    def watched(collector, tick):
        seen.append({name: rows.take(np.arange(rows.rows)).columns for name, rows in tick.roles.items() if rows.rows})
        return real(collector, tick)

    monkeypatch.setattr(Collector, "receive", watched)
    return seen


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("heatseeker", {}, "another game mode"),
        ("plain", {"game.winner": "nobody"}, "game.winner is set"),
        ("plain", {"game.team": "nobody"}, "game.team is set"),
        ("crowd", {}, "some of its episodes are 5v1"),
        ("endless", {}, "a goal does not terminate"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("windy", {}, "its engine has its own step"),
                ("callback", {}, "has callbacks"),
                ("bonus", {}, "it has its own step"),
                ("patched", {}, "it has its own reset"),
                ("forwarding", {}, "it is a Forwarding"),
                ("negating", {}, "has none to compare it with"),
                ("spy", {}, "holds the env or its engine"),
                ("filled", {}, "puts 'level' into shared_info"),
                ("drawn", {}, "settings at random"),
                ("provided", {"stages.later": {"at_steps": 9, "set": {"game.kwargs.scale": 2}}}, "its provider"),
                ("is_demoed", {}, "for some cars sooner"),
                ("ball_touches", {}, "for some cars sooner"),
                ("columns", {}, "columns of its own"),
                ("plain", {"game.masks": "on"}, "game.masks"),
                ("plain", {"roles.cars.agents": ["*"]}, "it has roles"),
                ("plain", {"stages.later": {"at_steps": 9, "set": {"game.kwargs.scale": 2}}}, "a stage's game.kwargs"),
            ]
        ),
    ],
)
def test_an_env_that_the_built_in_game_would_change_is_refused_at_the_start(run, kind, settings, cause):
    settings = {key: f"{ENV}:nobody" if value == "nobody" else value for key, value in settings.items()}
    with pytest.raises(scrimmage.UserError, match=cause):
        train(run, settings=with_rookie(kind, **settings))
    assert not run.exists()


def test_an_opponent_of_weight_0_leaves_the_env_alone(run, caplog):
    train(run, settings=with_rookie("heatseeker", weight=0))
    assert "bridge" not in caplog.text
    assert scrimmage.RunConfig(league={"opponents": {"rookie": 0}}).league.anchor == "random"


def test_the_advice_to_pause_the_anchor_works_on_a_resume(guest, run):
    league = {"opponents": {"guest": {"player": guest, "weight": 1}}}
    train(run, settings=with_rookie("plain", league=league, total_steps=2))
    refused = {"game.kwargs.kind": "windy", "total_steps": 4}
    with pytest.raises(scrimmage.UserError, match=r"also set league\.anchor=random"):
        resume(run, refused | {"league.opponents.guest.weight": 0})
    with pytest.raises(scrimmage.UserError, match="its own step") as error:
        resume(run, refused)
    advice = re.search(r"To keep the env, set (.*)\.", str(error.value))[1].split()
    assert command("resume", run, "--set", "game.kwargs.kind=windy", "total_steps=4", *advice) == 0


@pytest.mark.slow
def test_a_reset_a_generator_and_a_stage_that_keeps_the_provider_lose_nothing(guest, run):
    league = {"opponents": {"guest": {"player": guest, "weight": 1}}}
    stages = {"later": {"at_steps": 2, "set": {"game.kwargs.unused": 1}}}
    train(run, settings=with_rookie("warm", league=league, stages=stages, total_steps=4))


def test_a_part_that_cannot_be_patched_has_a_view(run):
    train(run, settings=with_rookie("frozen", league={"opponents": {"ball_chaser": 1}}, total_steps=2))


def test_a_view_that_disagrees_with_itself_keeps_its_weights(tmp_path, run):
    settings = with_rookie("noisy", league={}, total_steps=2)
    train(tmp_path / "old", settings=settings)
    settings["game"]["kwargs"]["unused"] = 1
    train(run, settings=settings | {"warm_start": {"bot": str(tmp_path / "old"), "method": "widen"}})


def test_a_team_size_that_no_first_sample_shows_is_played(guest, run, shown):
    league = {"opponents": {"guest": {"player": guest, "weight": 1}}}
    small = {"learner.steps_per_iteration": 20, "total_steps": 50}
    train(run, settings=with_rookie("growing", league=league, **small))
    assert {tick["default"]["obs"][0, 0] for tick in shown if "default" in tick} == {2, 6}
    assert any(len(tick) > 1 for tick in shown)


@pytest.mark.slow
def test_a_subclass_that_plays_as_rlgyms_own_takes_a_guest_in_a_later_stage(run, shown):
    stage = {"at_steps": 20, "set": {"league.opponents.rookie.weight": 100}}
    small = {"learner.steps_per_iteration": 20, "total_steps": 40}
    train(run, settings=with_rookie("named", weight=0, stages={"later": stage}, **small))
    assert [len(tick) for tick in shown[:10]] == [1] * 10 and any(len(tick) > 1 for tick in shown)


@pytest.mark.slow
def test_a_bot_whose_wrapper_changes_what_it_sees_plays_only_in_that_env(run, capfd):
    train(run, settings=with_rookie("negating", weight=0))
    assert answer(capfd, "eval", run, "--vs", run, "--episodes", 2)["episodes"] == 2
    assert command("eval", "rookie", "--vs", run, "--episodes", 2, "--set", f"{GAME}.max_seconds=1") == 2
    assert "no wrapper changes" in capfd.readouterr().err


@pytest.fixture(scope="module")
def bot(tmp_path_factory):
    """It has rookie's spaces, but no mirror."""
    run = tmp_path_factory.mktemp("bot")
    view = {"observation": "foresight", "actions": "compact", "tick_skip": 12, "max_seconds": 1}
    train(run, settings={"game": {"rocket_league": SHORT["rocket_league"] | view}, "total_steps": 10})
    return run


def test_an_opponent_keeps_its_view_when_a_key_is_set(bot, capfd, shown):
    def first_tick(*more):
        shown.clear()
        answer(capfd, "eval", bot, "--vs", "rookie", "--episodes", 2, *more)
        return {name: columns["obs"].tolist() for name, columns in shown[0].items()}

    plain = first_tick()
    assert first_tick("--set", f"{GAME}.tick_skip=12") == plain and len(plain) == 2


@pytest.fixture(scope="module")
def policy_file(tmp_path_factory):
    """Its first choice is a pitch, which is masked on the ground."""
    layers = torch.nn.Sequential(torch.nn.Linear(92, 8), torch.nn.ReLU(), torch.nn.Linear(8, 90))
    weights = {f"model.{name}": torch.zeros_like(each) for name, each in layers.state_dict().items()}
    weights["model.2.bias"][[24, 20]] = torch.tensor([2.0, 1.0])
    file = tmp_path_factory.mktemp("policy") / "PPO_POLICY.pt"
    torch.save(weights, file)
    return file


@pytest.fixture(scope="module")
def guest(policy_file):
    """It has rookie's timing, and starts faster."""
    run = policy_file.with_name("guest")
    assert command("import", policy_file, "--out", run, "--set", f"{GAME}.tick_skip=12") == 0
    return str(run)


def test_a_bot_whose_view_is_not_known_is_refused_until_it_is_named(policy_file, tmp_path, run):
    theirs = tmp_path / "theirs"
    assert command("import", policy_file, "--out", theirs) == 0
    settings = {"game": SHORT, "league.opponents.theirs": str(theirs), "total_steps": 10}
    with pytest.raises(scrimmage.UserError, match="records no view"):
        train(run, settings=settings)
    with (theirs / "config.toml").open("a") as config:
        config.write(f"\n[{GAME}]\nobservation = 'default'\n")
    train(run, settings=settings)


def test_an_import_plays_with_the_mask_that_is_named_for_it(policy_file, run, capfd, monkeypatch):
    real, chosen = Collector._play, set()

    def watched(collector, role, turn):
        if role.startswith("home"):
            chosen.update(turn.action[turn.timesteps.columns["mask"][turn.timesteps.acting, 24] == 0, 0].tolist())
        real(collector, role, turn)

    monkeypatch.setattr(Collector, "_play", watched)
    assert command("import", policy_file, "--out", run, "--set", f"{GAME}.mask_actions=true") == 0
    short = [f"{GAME}.match_seconds=0.5", f"{GAME}.max_overtime_seconds=0.1", "coordinator.workers=1"]
    answer(capfd, "eval", run, "--vs", "random", "--matches", 1, "--set", *short)
    assert 20 in chosen and 24 not in chosen


@pytest.mark.slow
def test_an_opponent_keeps_its_view_after_an_edit_that_shows_only_in_a_demolition(tmp_path, shown, run):
    file = tmp_path / "edited_env.py"
    shutil.copy(ENV, file)
    train(tmp_path / "old", settings=with_rookie("plain", env=file.as_posix(), league={}))
    edit = "return super()._build_obs(agent, state, shared_info) + state.cars[agent].is_demoed"
    edited = file.read_text().replace("return np.array([len(state.cars)], np.float32)", edit)
    file.write_text(edited.replace('"real", 1', '"real", 92').replace("obs_builders.DefaultObs(1,", "Cars(1,"))
    shown.clear()
    league = {"self_play": 0, "past": 0, "opponents": {"old": str(tmp_path / "old")}}
    train(run, settings=with_rookie("plain", env=file.as_posix(), league=league))
    assert len(shown[0]) == 2


def test_what_a_resume_turns_off_is_there_when_it_is_turned_on_again(tmp_path, run):
    old = tmp_path / "old"
    train(old, "Duel", DUEL | {"total_steps": 10})
    league = {"snapshot_every_steps": 40, "opponents": {"random": 1, "old": {"player": str(old), "weight": 1}}}
    stages = {"later": {"at_steps": 40, "set": {"learner.lr": 0.001}}}
    train(
        run,
        "Duel",
        DUEL
        | {
            "league": league,
            "stages": stages,
            "checkpoint.keep_last": 1,
            "learner.steps_per_iteration": 40,
            "total_steps": 135,
        },
    )
    shutil.rmtree(old)
    before = find_checkpoint(run)
    before = before.read("league"), before.read("stages"), before.manifest.snapshots

    resume(run, {"league": None, "stages": None, "total_steps": 220})
    after = find_checkpoint(run)
    assert (after.read("league"), after.read("stages"), after.manifest.snapshots) == before
    resume(run, {"league": league, "league.opponents.old.weight": 0, "total_steps": 260})
    assert metrics(run)[-1]["league/snapshots"] == len(before[0]["pool"]["members"]) + 1 == 4
    resume(run, {"league.opponents.old.weight": 99, "total_steps": 380})
    assert {"league/win_rate/old", "league/rating_of/old"} <= metrics(run)[-1].keys()


def against(opponents, **settings):
    league = {"self_play": 0, "past": 0, "opponents": opponents}
    return {"game": SHORT, "league": league, "coordinator.games_per_worker": 2} | settings


def test_episodes_with_a_guest_are_replayed_up_to_replay_ticks_of_the_learners_actions(guest, run, caplog):
    train(run, settings=against({"guest": guest}, total_steps=20, **{"checkpoint.replay_ticks": 11}))
    resume(run, {"total_steps": 22})
    assert "2 continued, 0 aborted" in caplog.text


@pytest.mark.parametrize(("simulator", "comes"), [("rocketsim", True), ("warp", False)])
@pytest.mark.slow
def test_episodes_go_on_when_a_guest_that_is_not_in_them_comes_or_goes(guest, run, caplog, simulator, comes):
    rare = {"player": guest, "weight": 1e-9}
    opponents = {"random": 1} if comes else {"random": 1, "guest": rare}
    train(run, settings=against(opponents, total_steps=10, **{f"{GAME}.simulator": simulator}))
    resume(run, {"league.opponents.guest": rare | {"weight": int(comes)}, "total_steps": 20})
    assert "2 continued, 0 aborted" in caplog.text


@pytest.mark.slow
def test_a_guest_keeps_its_view_through_a_resume_with_the_league_off(guest, tmp_path, run, shown):
    theirs = shutil.copytree(guest, tmp_path / "theirs")
    settings = against({"theirs": str(theirs)}, total_steps=10, **{f"{GAME}.max_seconds": 0.5})
    train(run, settings=settings)
    shutil.rmtree(theirs)
    resume(run, {"league": None, "total_steps": 20})
    shown.clear()
    resume(run, {"league": settings["league"], "total_steps": 60})
    assert any("default of theirs" in tick for tick in shown)


@pytest.mark.slow
def test_a_guests_decisions_do_not_shorten_the_episodes_of_es(guest, run, episodes):
    learner = ES["learner"] | {"population": 2, "unperturbed_episodes": 1, "max_ticks": 12}
    train(run, settings=against({"guest": guest}, learner=learner, total_steps=24))
    assert {seat.decisions for result, _ in episodes for seat in result.seats if seat.player.learns} == {12}


@pytest.mark.slow
def test_a_vector_games_episodes_go_on_when_an_opponent_is_added(run, caplog):
    game = {f"{GAME}.simulator": "warp", "coordinator": {"acting": "device", "games": 2}}
    train(run, settings=against({"random": 1}, total_steps=10, **game))
    resume(run, {"league.opponents.ball_chaser": 1, "total_steps": 20})
    assert "2 continued, 0 aborted" in caplog.text
