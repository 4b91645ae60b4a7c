"""What `watch` records, and `--follow`."""

import re
import shutil
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

import scrimmage
from scrimmage.jobs.report.page import render_page
from scrimmage.jobs.watch import TEMPLATE
from scrimmage.policies.actors import NetworkActor
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.tools.recording import Recording
from scrimmage.rocket_league.tools.replay_page import field, packed, three_js
from tests.pages import column, data_in
from tests.support import TOYS, command, finish, inspect, resume, train
from tests.terminals import ON_WINDOWS, interrupt, launch_in_a_terminal
from tools.bundle_three import names_in_use

SHORT_GAME = {"game": {"rocket_league": {"max_seconds": 1, "simulator": "rocketsim"}}, "total_steps": 400}


def watch(out, *arguments):
    assert command("watch", *arguments, "--out", out) == 0
    return data_in(out)


@pytest.mark.parametrize("policy", [{}, {"policy.recurrent": "gru"}], ids=["plain", "memory"])
def test_the_values_are_those_of_the_bots_critic(run, tmp_path, monkeypatch, policy):
    train(run, settings=SHORT_GAME | policy)
    seen = []
    act = NetworkActor.act
    monkeypatch.setattr(
        NetworkActor, "act", lambda own, inputs, *rest: seen.append(inputs["obs"].copy()) or act(own, inputs, *rest)
    )
    blue, orange = watch(tmp_path / "r.html", run, "--vs", "random", "--episodes", 2)["episodes"]
    monkeypatch.undo()
    player = scrimmage.load_policy(run).player()
    expected = np.array([(player.value(obs), player.act(obs))[0] for obs in seen])
    assert column(blue, "value")[:-1, 0] == pytest.approx(expected[:, 0], abs=1e-5)
    assert column(orange, "value")[:-1, 1] == pytest.approx(expected[:, 1], abs=1e-5)
    assert np.isnan(column(blue, "value")[:, 1]).all() and np.ptp(expected) > 1e-3


def test_names_tell_the_players_apart(tmp_path):
    first, second = tmp_path / "e1" / "bot", tmp_path / "e2" / "bot"
    steps = train(first, settings=SHORT_GAME)["steps"]
    shutil.copytree(first, second)
    for players, names in [
        ((first, second), ["e1/bot", "e2/bot"]),
        ((inspect(first)["path"], first), [f"bot at {steps:,}", "bot"]),
        ((first, first), ["bot #1", "bot #2"]),
    ]:
        assert watch(tmp_path / "r.html", players[0], "--vs", players[1], "--episodes", 1)["names"] == names


@pytest.mark.parametrize("tick_skip", [1, 8])
def test_the_longest_3v3_match_makes_a_page_of_under_5_mb(tick_skip):
    """Five minutes, as long an overtime, and 30 kickoffs."""
    frames = (600 + 30 * 5) * 120 // tick_skip
    state = ArenaState(frames, 3, has_previous=False)
    state.ticks[:] = np.arange(frames) % (frames // 30) * tick_skip
    state.present[:] = 1
    episode = packed(Recording(state, np.zeros((frames, 2)), home=0))
    assert len(render_page(TEMPLATE, {"episodes": [episode], "field": field()}, three_js()).encode()) < 5e6
    assert len(column(episode, "tick")) >= 750 * 15


def test_the_page_has_all_that_it_uses_of_three_js_and_the_licence():
    library = three_js()
    assert "The MIT License" in library and "three.js authors" in library and "</script" not in library
    assert [name for name in names_in_use() if f"{name}:()=>" not in library] == []


def test_watch_drives_the_envs_own_renderer(run, tmp_path, capfd):
    train(run, settings={"total_steps": 200})
    assert command("watch", run, "--out", tmp_path / "r.html") == 2 and "--render" in capfd.readouterr().err
    assert command("watch", run, "--render") == 2 and "no renderer" in capfd.readouterr().err
    assert command("watch", run, "--render", "--episodes", 2, "--set", f"game.factory={TOYS}:Shown") == 0
    assert capfd.readouterr().out.split() == [*"01234567"] * 2


@pytest.mark.slow
def test_follow_shows_each_new_checkpoint_on_loopback_only(run, tmp_path, browser):
    mine = tmp_path / "mine.py"
    mine.write_text("def old(state):\n    return state.present\n")
    rewards = {"mine": {"function": f"{mine}:old", "weight": 1}}
    steps = train(run, settings=SHORT_GAME | {"game.rocket_league.rewards": rewards})["steps"]
    process = launch_in_a_terminal("watch", run, "--vs", "random", "--follow", "--episodes", 1)
    page = browser.new_page()
    try:
        address = re.search(r"http://\S+", process.stdout.readline())[0]
        watcher = psutil.Process(process.pid)
        if ON_WINDOWS and watcher.children():  # a venv's python.exe only starts the real one
            watcher = watcher.children()[-1]
        assert [each.laddr.ip for each in watcher.net_connections() if each.status == "LISTEN"] == ["127.0.0.1"]
        assert watcher.nice() == (psutil.IDLE_PRIORITY_CLASS if ON_WINDOWS else 19)
        for request, status in [
            (Request(address, headers={"Host": "example.com"}), 403),
            (f"{address}config.toml", 404),
        ]:
            with pytest.raises(HTTPError, match=str(status)):
                build_opener(ProxyHandler({})).open(request)

        page.goto(address)
        expect(page.locator("#home")).to_have_text(f"{run.name} at {steps:,}")
        page.select_option("#camera", "above")
        mine.write_text("def new(state):\n    return state.present\n")  # as users do between a stop and a resume
        steps = resume(run, {"total_steps": 800, "game.rocket_league.rewards.mine.function": f"{mine}:new"})["steps"]
        expect(page.locator("#home")).to_have_text(f"{run.name} at {steps:,}", timeout=60_000)
        assert page.input_value("#camera") == "above"
    finally:
        interrupt(process)
        output = finish(process)
        page.close()
    assert process.returncode == 0 and not output
