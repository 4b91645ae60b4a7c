"""Both pages, in a real browser."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from scrimmage.jobs.report.curves import read_curves
from tests.support import DUEL, TOYS, command, metrics, resume, train

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
NASTY = "<script>document.title='&quot;hit\"'<!-- <img src=x onerror=alert(1)>" if os.name != "nt" else "it's &amp;"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def browse():
    if CHROMIUM is None and not os.environ.get("CI"):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page, trouble = browser.new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda request: request.url.endswith(".html") or trouble.append(request.url))
        yield lambda path: page.goto(path.as_uri()) and page
        browser.close()
    assert not trouble


@pytest.mark.slow
def test_the_report_shows_the_runs_and_keeps_names_as_text(tmp_path, browse):
    first, second, metric = tmp_path / NASTY, tmp_path / "plain", f"game/</script>{NASTY}"
    train(
        first,
        "Duel",
        DUEL | {"league.snapshot_every_steps": 600, "league.opponents": {NASTY: "random"}, "league.self_play": 0.1},
    )
    resume(first, {"learner.lr": 0.004, "total_steps": 3000})
    train(second, settings={"total_steps": 500})
    with (second / "metrics.jsonl").open("a") as file:
        file.write(json.dumps({"steps": 600, metric: 3, "__proto__": 1}) + '\n{"steps": 7')
    assert command("report", first, second, "--out", tmp_path / "both.html") == 0

    page = browse(tmp_path / "both.html")
    assert page.title() == f"{NASTY}, plain" and page.locator("script").count() == 2 and not page.locator("img").count()
    assert {"league/rating", "episode_return", "kl", metric} <= set(page.locator("h3").all_text_contents())
    returns = page.locator(".card", has=page.get_by_role("img", name="episode_return", exact=True))
    assert (
        f"{metrics(first)[-1]['episode_return']:.3g}" in returns.text_content() and returns.locator("path").count() == 2
    )
    assert "learner.lr: 0.01 -> 0.004" in returns.locator(".change").text_content()
    cells = page.locator(".cross tr").last.locator("td").all_text_contents()
    assert NASTY in page.locator(".cross th").all_text_contents() and int(cells[0].partition("%")[0]) > 80
    assert page.locator(".bar").count() == 2
    page.get_by_text("All other metrics").click()
    expect(page.get_by_role("img", name="policy_loss")).to_be_visible()


def test_thinning_keeps_the_extremes(tmp_path):
    lines = [{"steps": step, "x": 100 if step == 5001 else None if step % 2 == 0 else 1} for step in range(10_000)]
    (tmp_path / "m").write_text("".join(json.dumps(line) + "\n" for line in lines))
    curve = read_curves(tmp_path / "m")["x"].thinned(50)
    assert (len(curve["x"]), max(curve["high"]), max(curve["y"]), min(curve["low"])) == (50, 100, 1.99, 1)


def test_a_rollback_takes_its_marks_along(run):
    first = train(run, settings={"total_steps": 400})["name"]
    resume(run, {"total_steps": 800, "learner.lr": 0.1})
    resume(run, {"total_steps": 900, "learner.lr": 0.2})
    resume(run, {"total_steps": 700, "learner.lr": 0.3}, first)
    (mark,) = json.loads((run / "changes.json").read_text())
    assert mark["steps"] == int(first.partition("-")[0]) and "learner.lr: 0.01 -> 0.3" in mark["changes"]


@pytest.mark.parametrize(
    "game", ["game.rocket_league.teams=['2v1']", "game.factory=scrimmage.games.rocket_league.stock:kickoffs"]
)
@pytest.mark.slow
def test_the_replay_plays_pauses_scrubs_and_keeps_score(tmp_path, browse, game):
    settings = (
        [game, "game.rocket_league.max_seconds=20", "game.rocket_league.zero_padding=2"] if "teams" in game else [game]
    )
    assert (
        command(
            "watch", "ball_chaser", "--vs", "random", "--episodes", 3, "--out", tmp_path / "r.html", "--set", *settings
        )
        == 0
    )
    page = browse(tmp_path / "r.html")
    episodes = json.loads(page.locator("#data").text_content())["episodes"]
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


def test_watch_drives_the_envs_own_renderer(run, tmp_path, capfd):
    train(run, settings={"total_steps": 200})
    assert command("watch", run, "--out", tmp_path / "r.html") == 2 and "--render" in capfd.readouterr().err
    assert command("watch", run, "--render") == 2 and "no renderer" in capfd.readouterr().err
    assert command("watch", run, "--render", "--episodes", 2, "--set", f"game.factory={TOYS}:Shown") == 0
    assert capfd.readouterr().out.split() == [*"01234567"] * 2
