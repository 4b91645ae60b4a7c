"""The report, in a real browser."""

import json
import os
from functools import partial

import numpy as np
import pytest
from playwright.sync_api import expect

from scrimmage.jobs.report.curves import read_curves
from tests.jobs.report_pages import LEAGUE, Chart, made_up_run, open_report, value_and_step
from tests.support import metrics, resume, train

NASTY = "<script>document.title='&quot;hit\"'<!-- <img src=x onerror=alert(1)>" if os.name != "nt" else "it's &amp;"


@pytest.fixture
def report(tmp_path, browse):
    return partial(open_report, browse, tmp_path)


@pytest.mark.slow
def test_each_point_of_a_chart_reads_as_in_metrics_jsonl(run, report):
    train(run, settings={"total_steps": 2300, "learner.steps_per_iteration": 100})
    page = report(run)
    for name in ("episode_return", "kl"):
        chart = Chart(page, name)
        points = chart.points()
        assert len(points) == len(metrics(run)) > 20
        for number, ((x, y), line) in enumerate(zip(points, metrics(run), strict=True)):
            (readout,) = chart.point_at(x + (-2, 0, 2)[number % 3], y)  # a hand is not exact
            assert value_and_step(readout) == (pytest.approx(line[name], rel=1e-5), line["steps"])


@pytest.mark.slow
def test_a_run_that_has_ended_shows_no_value(tmp_path, report):
    long = made_up_run(tmp_path / "long", np.arange(1, 41) * 10_000, episode_return=np.arange(1, 41))
    short = made_up_run(tmp_path / "short", [50_000, 100_000, 131_000], episode_return=[7, 8, 9])
    chart = Chart(report(long, short), "episode_return")
    assert [value_and_step(text) for text in chart.point_at(*chart.points()[29])] == [(30, 300_000)]
    assert len(chart.point_at(*chart.points()[9])) == 2


@pytest.mark.slow
@pytest.mark.parametrize("last_step", [3 * 10**9, 10**12])
def test_the_step_axis_is_right_for_the_longest_runs(tmp_path, report, last_step):
    steps = [last_step // 5 * fifth - 1 for fifth in range(1, 6)]
    chart = Chart(report(made_up_run(tmp_path / "long", steps, episode_return=range(5))), "episode_return")
    assert [value_and_step(*chart.point_at(*point))[1] for point in chart.points()] == steps
    assert chart.ticks("x")[-1] == {3 * 10**9: "3B", 10**12: "1T"}[last_step]


@pytest.mark.slow
def test_axes_are_readable_and_make_sense(tmp_path, report):
    curves = {
        "actor_lr": np.linspace(1.05e-3, 0.95e-3, 9),
        "eval/chaser/win_rate": np.zeros(9),
        "episode_length": np.linspace(299.6, 300, 9),
        "episode_return": np.linspace(-1234.5, -1234, 9),
        "kl": np.linspace(1e-7, 3e-7, 9),
        "entropy": np.zeros(9),
    }
    page = report(made_up_run(tmp_path / "run", np.arange(1, 10) * 1000, **curves))
    for name in curves:
        chart = Chart(page, name)
        ticks = chart.ticks("y")
        assert len(set(ticks)) == len(ticks) >= 3, name
        left_edges = [tick.bounding_box()["x"] for tick in chart.plot.locator(".ytick text").all()]
        assert min(left_edges) >= chart.plot.bounding_box()["x"], name
    assert Chart(page, "eval/chaser/win_rate").ticks("y")[-1] == "100%"
    assert Chart(page, "eval/chaser/win_rate").ticks("y")[0] == "0%"
    assert Chart(page, "entropy").ticks("y")[0] == "0"


@pytest.mark.slow
def test_dragging_zooms_and_a_double_click_goes_back(tmp_path, report):
    page = report(made_up_run(tmp_path / "run", np.arange(1, 101) * 1000, episode_return=np.arange(100) % 7))
    chart = Chart(page, "episode_return")
    before = chart.ticks("x")
    page.mouse.move(*chart.points()[21])
    page.mouse.down()
    page.mouse.move(*chart.points()[35], steps=4)
    page.mouse.up()
    expect(chart.plot.locator(".xtick text").first).not_to_have_text(before[0])
    assert all(21 <= float(tick.removesuffix("k")) <= 37 for tick in chart.ticks("x"))
    page.wait_for_timeout(500)  # or the drag's click would count as the first
    chart.plot.locator(".nsewdrag").dblclick(force=True)
    expect(chart.plot.locator(".xtick text")).to_have_text(before)


@pytest.mark.slow
def test_the_summary_has_the_steps_that_a_run_finished_at_and_its_usual_speed(run, tmp_path, report):
    train(run, settings={"total_steps": 1496, "learner.steps_per_iteration": 1000})
    assert metrics(run)[-1]["steps"] < 1100
    page = report(run, made_up_run(tmp_path / "other", [1, 2, 3, 4, 5], steps_per_second=[900, 800, 700, 750, 10]))
    assert page.locator("td").nth(1).text_content() == "1.5k"
    assert page.locator("td[data-label='steps/s']").last.text_content() == "750"


@pytest.mark.slow
def test_a_rating_has_its_yardsticks_beside_it_and_a_colour_means_one_thing(tmp_path, report):
    runs = [tmp_path / "first", tmp_path / "second"]
    for run in runs:
        train(run, "Duel", LEAGUE | {"league.opponents": {"random": 1, "other": "random"}})
    chart = Chart(report(runs[0]), "league/rating")
    assert all(words in chart.card.text_content() for words in ("other", "random (the anchor)", "standard deviation"))
    assert chart.plot.locator(".xtitle, .ytitle").all_text_contents() == ["steps", "rating"]

    page = report(*runs)
    colours = Chart(page, "episode_return").line_colours()
    assert len(set(colours)) == 2
    assert Chart(page, "league/win_rate/random").line_colours() == colours
    (first, *yardsticks), (second, *same) = (Chart(page, f"league/rating: {run.name}").line_colours() for run in runs)
    assert [first, second] == colours and yardsticks == same and len({*colours, *yardsticks}) == 4


@pytest.mark.slow
def test_the_report_fits_a_narrow_window(run, report):
    train(run, "Duel", LEAGUE)
    page = report(run, size=(400, 700))
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    for cell in page.locator("#summary td").all():
        assert cell.bounding_box()["x"] + cell.bounding_box()["width"] <= 400
    assert all(plot.bounding_box()["width"] > 300 for plot in page.locator(".plot").all())


@pytest.mark.slow
def test_the_report_shows_the_runs_and_keeps_names_as_text(tmp_path, report):
    first, second, metric = tmp_path / NASTY, tmp_path / "plain", f"game/</script>{NASTY}"
    train(first, "Duel", LEAGUE | {"league.opponents": {NASTY: "random"}})
    resume(first, {"learner.lr": 0.004, "total_steps": 3000})
    train(second, settings={"total_steps": 500})
    with (second / "metrics.jsonl").open("a") as file:
        file.write(json.dumps({"steps": 600, metric: 3, "__proto__": 1}) + '\n{"steps": 7')

    page = report(first, second)
    assert page.title() == f"{NASTY}, plain" and page.locator("script").count() == 3 and not page.locator("img").count()
    titles = {f"league/rating: {NASTY}", "kl: toy_games.py:Duel", "kl: toy_games.py:Guess", metric}
    assert titles <= set(page.locator("h3").all_text_contents())
    returns = Chart(page, "episode_return: toy_games.py:Duel")
    assert f"{metrics(first)[-1]['episode_return']:.3g}" in returns.card.text_content()
    assert NASTY in returns.point_at(*returns.points()[-1])[0]
    assert "learner.lr: 0.01 -> 0.004" in page.locator(".changes").text_content()
    cells = page.locator(".cross tr").last.locator("td").all_text_contents()
    assert NASTY in page.locator(".cross th").all_text_contents() and int(cells[0].partition("%")[0]) > 80
    assert page.locator(".bar").count() == 2
    page.get_by_text("All other metrics").click()
    expect(page.get_by_role("img", name="policy_loss").first).to_be_visible()


def test_thinning_keeps_real_points_and_the_extremes(tmp_path):
    values = {step: {5001: 100, 7001: -3}.get(step, step % 5) for step in range(1, 10_000, 2)}
    lines = [{"steps": step, "x": values.get(step)} for step in range(10_000)]
    (tmp_path / "m").write_text("".join(json.dumps(line) + "\n" for line in lines))
    curve = read_curves(tmp_path / "m")["x"].thinned(50)
    kept = dict(zip(curve.steps.tolist(), curve.values.tolist(), strict=True))
    assert kept.items() <= values.items() and {1, 5001, 7001, 9999} <= kept.keys() and len(kept) <= 52


def test_a_rollback_takes_its_marks_along(run):
    first = train(run, settings={"total_steps": 400})["name"]
    resume(run, {"total_steps": 800, "learner.lr": 0.1})
    resume(run, {"total_steps": 900, "learner.lr": 0.2})
    resume(run, {"total_steps": 700, "learner.lr": 0.3}, first)
    (mark,) = json.loads((run / "changes.json").read_text())
    assert mark["steps"] == int(first.partition("-")[0]) and "learner.lr: 0.01 -> 0.3" in mark["changes"]
