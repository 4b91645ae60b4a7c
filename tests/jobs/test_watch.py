"""The replay, in a real browser."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.support import TOYS, command, inspect, train

ARRAYS = ["game.rocket_league.teams=['2v1']", "game.rocket_league.max_seconds=20", "game.rocket_league.zero_padding=2"]
STOCK = ["game.factory=scrimmage.rocket_league.rlgym.stock:kickoffs"]
NOTE_TEXTS = """() => {
  window.drawn = new Set();
  CanvasRenderingContext2D.prototype.fillText = (text) => window.drawn.add(text);
}"""


def watch(out, *arguments):
    assert command("watch", *arguments, "--out", out) == 0
    return out


@pytest.fixture(scope="module")
def match(tmp_path_factory):
    """Random play loses to the chaser, from either side."""
    out = tmp_path_factory.mktemp("watch") / "replay.html"
    settings = ["game.rocket_league.max_seconds=40", "game.rocket_league.no_touch_seconds=40"]
    return watch(out, "random", "--vs", "ball_chaser", "--episodes", 6, "--set", *settings)


def episodes_of(page):
    return json.loads(page.locator("#data").text_content())["episodes"]


@pytest.mark.slow
@pytest.mark.parametrize("settings", [ARRAYS, STOCK], ids=["arrays", "stock"])
def test_the_replay_plays_pauses_scrubs_and_keeps_score(tmp_path, browse, settings):
    page = browse(watch(tmp_path / "r.html", "ball_chaser", "--vs", "random", "--episodes", 3, "--set", *settings))
    episodes = episodes_of(page)
    assert [each["home"] for each in episodes] == [0, 1, 0] and page.locator("#home").text_content() == "ball_chaser"
    assert episodes[0]["ball"][0][:2] == [0, 0] and episodes[0]["ticks"][:2] == [0, 8]

    def picture():
        return page.evaluate("document.getElementById('field').toDataURL()")

    page.wait_for_function("document.getElementById('scrub').value > 10")
    page.click("#play")
    paused = picture()
    page.wait_for_timeout(150)
    assert picture() == paused
    page.select_option("#episode", "2")
    page.fill("#scrub", str(episodes[2]["ticks"][-1]))
    goals = [sum(each["winner"] == (each["home"] + side) % 2 for each in episodes) for side in (0, 1)]
    assert picture() != paused and page.locator("#score").text_content() == "{} : {}".format(*goals)
    assert page.locator("#boosts span").all_text_contents() == [str(car[4]) for car in episodes[2]["cars"][-1]]


@pytest.mark.slow
def test_players_go_by_name_in_the_menu_on_the_cars_and_at_a_goal(browse, match):
    page = browse(match)
    episodes = episodes_of(page)
    lost = [number for number, each in enumerate(episodes) if each["winner"] == 1 - each["home"]]
    assert {episodes[number]["home"] for number in lost} == {0, 1}
    menu = page.locator("#episode option").all_text_contents()
    assert [menu[number] for number in lost] == [f"{number + 1}: ball_chaser scores" for number in lost]
    page.evaluate(NOTE_TEXTS)
    page.select_option("#episode", str(lost[-1]))
    page.fill("#scrub", str(episodes[lost[-1]]["ticks"][-1]))
    assert page.get_by_role("status").text_content() == "ball_chaser scores"
    assert sorted(page.evaluate("[...window.drawn]")) == ["ball_chaser", "random"]


@pytest.mark.slow
def test_names_tell_the_players_apart(tmp_path, browse):
    first, second = tmp_path / "e1" / "bot", tmp_path / "e2" / "bot"
    steps = train(first, settings={"game": {"rocket_league": {"max_seconds": 1}}, "total_steps": 1200})["steps"]
    shutil.copytree(first, second)
    for players, names in [
        ((first, second), ["e1/bot", "e2/bot"]),
        ((inspect(first)["path"], first), [f"bot at {steps:,}", "bot"]),
        ((first, first), ["bot #1", "bot #2"]),
    ]:
        page = browse(watch(tmp_path / "r.html", players[0], "--vs", players[1], "--episodes", 1))
        assert page.locator("#home, #away").all_text_contents() == names


@pytest.mark.slow
@pytest.mark.parametrize("control", ["#episode", "#speed", "#scrub", "#play"])
def test_the_keys_work_whichever_control_has_the_focus(browse, match, control):
    page = browse(match)
    page.focus(control)
    page.keyboard.press("Space")
    expect(page.locator("#play")).to_have_text("Play")
    page.fill("#scrub", "0")
    page.focus(control)
    for key in ("ArrowRight", "ArrowRight", "ArrowLeft", "Shift+ArrowRight"):
        page.keyboard.press(key)
    assert (page.input_value("#scrub"), page.input_value("#episode"), page.input_value("#speed")) == ("128", "0", "1")
    page.keyboard.press("Space")
    expect(page.locator("#play")).to_have_text("Pause")


@pytest.mark.slow
@pytest.mark.parametrize("size", [(400, 700), (900, 420), (320, 480)], ids=str)
def test_everything_is_in_view_in_a_small_window(browse, match, size):
    page = browse(match, size)
    for part in page.locator("#home, #away, #score, #field, #boosts span, #play, #scrub, #clock, select").all():
        box = part.bounding_box()
        assert 0 <= box["x"] <= size[0] - box["width"] and 0 <= box["y"] <= size[1] - box["height"]


def luminance(colour):
    """As WCAG defines it."""
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_names_have_enough_contrast(browse, match, scheme):
    page = browse(match, scheme=scheme)
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    for part in page.locator("#home, #away, #boosts label").all():
        colours = [background, part.evaluate("part => getComputedStyle(part).color")]
        darker, lighter = sorted(map(luminance, colours))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def test_watch_drives_the_envs_own_renderer(run, tmp_path, capfd):
    train(run, settings={"total_steps": 200})
    assert command("watch", run, "--out", tmp_path / "r.html") == 2 and "--render" in capfd.readouterr().err
    assert command("watch", run, "--render") == 2 and "no renderer" in capfd.readouterr().err
    assert command("watch", run, "--render", "--episodes", 2, "--set", f"game.factory={TOYS}:Shown") == 0
    assert capfd.readouterr().out.split() == [*"01234567"] * 2
