"""The replay, in a real browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from scrimmage.rocket_league.game.game import RocketLeague
from tests.jobs import staged
from tests.jobs.staged import GAME
from tests.pages import column, data_in
from tests.support import command

pytestmark = pytest.mark.slow

ARRAYS = [f"{GAME}.teams=['2v1']", f"{GAME}.max_seconds=20", f"{GAME}.zero_padding=2"]
STOCK = ["game.factory=scrimmage.rocket_league.rlgym.stock:kickoffs"]
NO_WEBGL = """
const getContext = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
  return kind === "2d" ? getContext.call(this, kind, ...rest) : null;
};"""
# Where a point of the field is in the 3D picture, from -1 to 1, and the colour there.
IN_THE_PICTURE = """(point) => {
  viewer.draw();
  const { x, y } = inScene(point).project(viewer.in3D.camera);
  const gl = viewer.in3D.renderer.getContext(), pixel = new Uint8Array(4);
  const place = [(x + 1) / 2 * gl.drawingBufferWidth, (y + 1) / 2 * gl.drawingBufferHeight];
  gl.readPixels(...place, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, pixel);
  return { x, y, colour: [...pixel.slice(0, 3)] };
}"""


def watch(out, *arguments):
    assert command("watch", *arguments, "--out", out) == 0
    return out


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """A page with a whole 2v2 match, and the game's own state after each of its actions."""
    states = []
    play = RocketLeague.play

    def play_and_note(game, commands):
        tick = play(game, commands)
        now = {
            name: getattr(game.state, name)[0].copy()
            for name in ("ticks", "score", "clock", "is_overtime", "ball_position", "boost")
        }
        if not states or now["ticks"] != states[-1]["ticks"]:
            states.append(now)
        return tick

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RocketLeague, "play", play_and_note)
        settings = [f"{GAME}.match_seconds=30", f"{GAME}.starts={{defence=1}}", f"{GAME}.max_overtime_seconds=0.1"]
        match = ["ball_chaser", "--vs", "random", "--matches", 1, "--teams", "2v2", "--set", *settings]
        return watch(tmp_path_factory.mktemp("watch") / "replay.html", *match), states


@pytest.fixture
def match(played):
    return played[0]


def paused(page, tick=0):
    page.fill("#scrub", str(tick))
    return page


def test_the_score_the_height_and_the_boost_are_the_matchs_own(browse, played):
    file, states = played
    ticks = column(data_in(file)["episodes"][0], "tick")[:, 0]
    goals = [
        frame for frame in range(1, len(states)) if states[frame]["score"].sum() > states[frame - 1]["score"].sum()
    ]
    highest = np.argmax([state["ball_position"][2] for state in states])
    assert len(ticks) == len(states) and len(goals) > 1 and states[highest]["ball_position"][2] > 150
    page = browse(file)
    for frame in (0, highest, goals[0] - 1, *goals, len(states) // 2, len(states) - 1):
        state = states[frame]
        paused(page, ticks[frame])
        assert page.text_content("#score") == "{:.0f} : {:.0f}".format(*state["score"])
        assert page.text_content("#height") == f"{state['ball_position'][2]:.0f}"
        assert page.locator("#boosts span").all_text_contents() == [f"{boost:.0f}" for boost in state["boost"]]
        clock = f"0:{np.ceil(np.float32(state['clock'])):02.0f}"
        assert page.text_content("#match-clock") == ("+0:00" if state["is_overtime"] else clock)
    assert page.locator("#boosts b").all_text_contents() == ["1", "2", "3", "4"]

    marks = page.locator("#goals button")
    assert marks.count() == len(goals)
    marks.last.click()
    assert 0 < ticks[goals[-1]] - int(page.input_value("#scrub")) <= 600 and page.text_content("#play") == "Pause"


@pytest.mark.parametrize("settings", [ARRAYS, STOCK], ids=["arrays", "stock"])
def test_episodes_play_pause_and_keep_a_running_score(tmp_path, browse, settings):
    file = watch(tmp_path / "r.html", "ball_chaser", "--vs", "random", "--episodes", 4, "--set", *settings)
    episodes = data_in(file)["episodes"]
    page = browse(file, size=(500, 500))
    assert [each["home"] for each in episodes] == [0, 1, 0, 1] and page.text_content("#home") == "ball_chaser"
    assert column(episodes[0], "ball")[0, :2].tolist() == [0, 0] and column(episodes[0], "tick")[1] == 8
    page.wait_for_function("document.getElementById('scrub').value > 10")
    page.click("#play")
    tick = page.input_value("#scrub")
    page.wait_for_timeout(150)
    assert page.input_value("#scrub") == tick

    by_the_chaser = [[goal["team"] == each["home"] for goal in each["goals"]] for each in episodes]
    page.select_option("#episode", "3")
    paused(page, column(episodes[3], "tick")[-1, 0])
    assert page.text_content("#score") == f"{by_the_chaser.count([True])} : {by_the_chaser.count([False])}" != "0 : 0"
    assert (
        f"{by_the_chaser.index([True]) + 1}: ball_chaser scores" in page.locator("#episode option").all_text_contents()
    )


def test_each_camera_shows_a_high_ball_over_its_shadow(tmp_path, browse):
    page = paused(browse(watch(tmp_path / "r.html", *staged.arguments("in_the_air", 0.1)), size=(900, 700)))
    cameras = page.locator("#camera option").all_text_contents()
    assert cameras == ["on the ball", "behind 1: staged.py:idle #1", "behind 2: staged.py:idle #2", "from above"]
    for camera in range(3):
        page.select_option("#camera", index=camera)
        ball = page.evaluate(IN_THE_PICTURE, [0, 4400, 450])
        assert max(abs(ball["x"]), abs(ball["y"])) < 0.9 and min(ball["colour"]) > 130 and np.ptp(ball["colour"]) < 12

    page.select_option("#camera", index=0)
    shadow, beside = (page.evaluate(IN_THE_PICTURE, [0, y, 6])["colour"] for y in (4450, 4650))
    assert sum(shadow) < 0.7 * sum(beside)
    page.select_option("#camera", index=1)
    blue, orange = (page.evaluate(IN_THE_PICTURE, place) for place in ([0, 4070, 450], [700, 4600, 35]))
    assert np.argmax(blue["colour"]) == 2 and orange["x"] < -0.1  # as in the game, +x is on blue's left


def test_a_demolition_is_plain_to_see(tmp_path, browse):
    page = paused(browse(watch(tmp_path / "r.html", *staged.arguments("demolished", 1)), size=(900, 700)), 48)
    assert page.locator("#boosts span").last.text_content() == "demolished"
    page.select_option("#camera", index=2)
    red, green, _ = page.evaluate(IN_THE_PICTURE, [0, 2600, 110])["colour"]
    assert red > 200 and green < 140


def test_without_webgl_the_view_from_above_plays(browse, match):
    page = browse(match)
    page.add_init_script(NO_WEBGL)
    page.reload()
    assert page.locator("#camera option").all_text_contents() == ["from above (3D needs WebGL)"]
    pictures = {paused(page, tick).evaluate("document.getElementById('field').toDataURL()") for tick in (0, 120, 0)}
    assert len(pictures) == 2 and page.is_visible("#field")


def test_the_critics_value_runs_along_the_timeline(tmp_path, browse):
    file = watch(tmp_path / "r.html", "random", "--vs", "rookie", "--episodes", 1, "--max-ticks", 20)
    values = column(data_in(file)["episodes"][0], "value")
    page = paused(browse(file), 0)
    assert page.locator("#estimates span").all_text_contents() == [f"value {values[0, 1]:.2f}"]
    heights = [float(point.split(",")[1]) for point in page.get_attribute("#values polyline", "points").split()]
    assert heights == pytest.approx(-values[:, 1] / np.abs(values[:, 1]).max(), abs=1e-5)


def test_the_keys_work_whichever_control_has_the_focus(browse, match):
    page = browse(match, size=(500, 500))
    for control in ("#episode", "#speed", "#scrub", "#play", "#goals button"):
        page.locator(control).first.focus()
        for _ in range(4):  # a key that is held
            page.keyboard.down("Space")
        page.keyboard.up("Space")
        expect(page.locator("#play")).to_have_text("Play")
        paused(page).locator(control).first.focus()
        for key in ("ArrowRight", "ArrowRight", "ArrowLeft", "Shift+ArrowRight"):
            page.keyboard.press(key)
        assert [page.input_value(each) for each in ("#scrub", "#episode", "#speed")] == ["128", "0", "1"]
        page.keyboard.press("Space")
        expect(page.locator("#play")).to_have_text("Pause")
    page.keyboard.press("c")
    assert page.locator("#camera option:checked").text_content() == "behind 1: ball_chaser"


def test_everything_is_in_view_in_a_small_window(browse, match):
    page = paused(browse(match))
    for width, height in [(400, 700), (900, 420), (320, 480)]:
        page.set_viewport_size({"width": width, "height": height})
        for part in page.locator("#home, #away, #score, #scene, #boosts span, #play, #scrub, #clock, select").all():
            box = part.bounding_box()
            assert 0 <= box["x"] <= width - box["width"] and 0 <= box["y"] <= height - box["height"]
        assert page.locator("#scene").bounding_box()["height"] > 0.4 * height


def luminance(colour):
    """As WCAG defines it."""
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_names_have_enough_contrast_in_both_themes(browse, match):
    page = paused(browse(match))
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        background = page.evaluate("getComputedStyle(document.body).backgroundColor")
        for part in page.locator("#home, #away, #boosts label").all():
            colours = [background, part.evaluate("part => getComputedStyle(part).color")]
            darker, lighter = sorted(map(luminance, colours))
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5
