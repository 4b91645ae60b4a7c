"""The report's charts stay true and readable: with noise, many runs, changes, small windows and touch."""

import math
from functools import partial
from itertools import combinations, pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from scrimmage.jobs.report.anchors import anchors_of, with_anchors
from scrimmage.jobs.report.curves import Curve
from scrimmage.jobs.report.games import game_names
from tests.jobs.report_pages import LEAGUE, Chart, made_up_run, open_report, value_and_step
from tests.support import metrics, resume, train

STEPS = np.arange(1, 11) * 1000


@pytest.fixture
def report(tmp_path, browse):
    return partial(open_report, browse, tmp_path)


def rgb(colour):
    return np.array(colour.partition("(")[2].rstrip(")").split(",")[:3], float)


@pytest.mark.slow
def test_ratings_are_true_on_both_sides_of_a_change_of_anchor(run, report):
    train(run, "Duel", LEAGUE | {"league.opponents": {"random": 1, "other": "random"}, "total_steps": 1400})
    resume(run, {"league.anchor": "other", "total_steps": 2400})
    chart = Chart(report(run), "league/rating")
    lines = [line for line in metrics(run) if "league/rating" in line]
    anchors_seen = set()
    for point, line in zip(chart.points(), lines, strict=True):
        logged = {name: line.get(f"league/rating_of/{name}") for name in ("random", "other")}
        if any(logged.values()):  # the other is the anchor
            anchors_seen |= {name for name, rating in logged.items() if rating is None}
            shown = sorted((text.split()[0], *value_and_step(text)) for text in chart.point_at(*point)[1:])
            true = [(name, pytest.approx(logged[name] or 0, rel=1e-5), line["steps"]) for name in sorted(logged)]
            assert shown == true
    assert anchors_seen == {"random", "other"}
    assert all(words in chart.card.inner_text() for words in ("other (the anchor now) 0", "random (an earlier anchor)"))


@pytest.mark.parametrize("size", ["", "/2v2"])
@pytest.mark.parametrize(
    ("changes", "newest", "of_b", "zeros"),
    [
        ({2: ("a", "b"), 4: ("b", "a")}, "a", [1, 2, 5, 6], {"a": [1, 2, 5, 6], "b": [3, 4]}),
        ({2: ("a", "b")}, "a", [1, 2], {"a": [1, 2], "b": [3, 4, 5, 6]}),  # no save since the resume
        ({}, "b", [1, 2], {"a": [], "b": [3, 4, 5, 6]}),  # changes.json is lost
    ],
)
def test_an_opponent_is_at_zero_only_while_it_is_the_anchor(changes, newest, of_b, zeros, size):
    steps = np.arange(1.0, 7)
    logged = {"a": np.setdiff1d(steps, of_b), "b": np.array(of_b, float)}
    curves = {f"league/rating_of/{name}{size}": Curve(at, np.ones(len(at))) for name, at in logged.items()}
    records = [{"steps": at, "changes": [f'league.anchor: "{old}" -> "{new}"']} for at, (old, new) in changes.items()]
    filled = with_anchors(curves | {"league/rating": Curve(steps, steps)}, anchors_of(records, newest))
    for name in "ab":
        curve = filled[f"league/rating_of/{name}{size}"]
        assert curve.steps[curve.values == 0].tolist() == zeros[name]


@pytest.mark.slow
def test_a_phone_shows_whole_values_and_scrolls_over_a_chart(tmp_path, report):
    curves = {name: np.full(10, 0.0303922) for name in ("episode_return", "kl", "entropy", "value_loss")}
    runs = [made_up_run(tmp_path / (letter * 45), STEPS * 10**6, **curves) for letter in "wm"]
    page = report(*runs, size=(320, 600))
    chart = Chart(page, "episode_return")
    for point in chart.points()[[0, 4, 9]]:
        assert [value_and_step(text)[0] for text in chart.point_at(*point)] == [0.0303922] * 2
        for figure in chart.readout.locator(".figure").all():
            box = figure.bounding_box()
            assert 0 <= box["x"] <= 320 - box["width"] and 0 <= box["y"] <= 600 - box["height"] and box["height"] < 20
    assert page.evaluate("document.documentElement.scrollWidth") <= 320

    screen = page.context.new_cdp_session(page)
    screen.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    page.reload()  # Plotly looks for a touch screen when it loads
    chart = Chart(page, "episode_return")

    def touch(*places):
        for kind, (x, y) in zip(["touchStart", *["touchMove"] * (len(places) - 1)], places, strict=True):
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    ticks = chart.ticks("x") + chart.ticks("y")
    points = chart.points()
    touch(*points[2:8])
    expect(chart.readout).to_contain_text("at step 8,000,000,000")
    scrolled = page.evaluate("scrollY")
    touch(*np.linspace(points[4], points[4] - [10, 120], 6))
    page.wait_for_function(f"scrollY > {scrolled + 50}")
    assert chart.ticks("x") + chart.ticks("y") == ticks


@pytest.mark.slow
def test_noisy_curves_have_a_trend_and_can_be_switched_off(tmp_path, report):
    rng = np.random.default_rng(0)
    steps = np.arange(1, 20_001)
    curves = {
        "gene_fitness/0": steps / 2000 + rng.normal(0, 2, 20_000),
        "gene_fitness/1": 100 + rng.normal(0, 2, 20_000),
        "actor_lr": 1 / steps,
    }
    page = report(made_up_run(tmp_path / "run", steps, **curves))
    assert Chart(page, "actor_lr").lines.count() == 1  # a calm curve is drawn as it is
    chart = Chart(page, "fitness by gene")
    assert chart.lines.count() == 4
    for point in chart.points(2)[[100, 500, 900]]:
        text = chart.point_at(*point)[0]
        value, step = value_and_step(text)
        assert value == pytest.approx(curves["gene_fitness/0"][step - 1], rel=1e-5)
        assert float(text.split()[2]) == pytest.approx(step / 2000, abs=0.4)

    page.get_by_label("Show the single iterations").uncheck()
    expect(chart.lines).to_have_count(2)
    second = chart.card.get_by_role("button").last
    second.click()
    expect(chart.lines).to_have_count(1)
    heights = chart.points()[:, 1]
    assert np.ptp(heights) > 100 and np.abs(np.diff(heights)).sum() < 2 * np.ptp(heights)  # it fills the chart, calmly
    assert len(chart.point_at(*chart.points()[500])) == 1
    second.click()
    expect(chart.lines).to_have_count(2)


def test_a_trend_is_the_mean_of_all_points_and_stops_at_a_change():
    steps = np.arange(1, 8001)
    values = np.where(steps % 10 == 0, 10.0, 0.0) + 50 * (steps > 4050)  # its extremes say little about its mean
    chart = Curve(steps, values).for_a_chart(1000, breaks=[0, 4050, 4050, 9000])
    assert chart["trend"] == pytest.approx([1 + 50 * (step > 4050) for step in chart["x"]], abs=0.1)


@pytest.mark.slow
def test_many_runs_have_their_own_colours_and_share_an_axis_only_if_they_compare(tmp_path, report):
    def made_up(number, game, anchor=None):
        config = f'game.gymnasium = "{game}"\n' + (f'league.anchor = "{anchor}"' if anchor else "")
        curves = {"episode_return": np.full(10, number)} | ({"league/rating": np.ones(10)} if anchor else {})
        return made_up_run(tmp_path / f"run{number}", STEPS, config, **curves)

    small = [made_up(number, "Small-v0") for number in range(13)]
    large = [made_up(1000 + number, "Large-v0", anchor) for number, anchor in enumerate(["weak", "weak", "strong"])]
    page = report(*small, *large)
    chart = Chart(page, "episode_return: Small-v0")
    assert [value_and_step(text)[0] for text in chart.point_at(*chart.points()[4])] == list(range(13))
    assert chart.ticks("y")[-1] == "10"
    colours = chart.line_colours() + Chart(page, "episode_return: Large-v0").line_colours()
    assert len(colours) == 16 and min(math.dist(rgb(a), rgb(b)) for a, b in combinations(colours, 2)) > 30
    assert [Chart(page, f"league/rating: anchor {name}").lines.count() for name in ("weak", "strong")] == [2, 1]


def test_a_game_is_known_by_its_file_wherever_the_run_is(tmp_path):
    factories = {"a/runs/x": "../../game.py:make", "a/y": "../game.py:make", "b/runs/x": "../../game.py:make"}
    names = game_names([(tmp_path / run, {"game": {"factory": factory}}) for run, factory in factories.items()])
    assert names == ["a/game.py:make", "a/game.py:make", "b/game.py:make"]


@pytest.mark.slow
def test_a_chart_labels_its_changes_reads_between_points_and_follows_the_theme(tmp_path, report):
    changes = {
        2000: ["total_steps: 2000 -> 9000", "learner.lr: 0.1 -> 0.2"],
        5000: ["the stage <b>2, as its step has come", "learner.lr = 0.3"],
        7400: ["seed: 1 -> 2"],
        8000: ["the code in game.py: version 1 -> 2"],
    }
    page = report(made_up_run(tmp_path / "run", [1000, 5000, 9000], changes=changes, episode_return=[3, 4, 8]))
    chart = Chart(page, "episode_return")
    labels = chart.plot.locator(".annotation text")
    assert labels.all_text_contents() == ["learner.lr +1", "stage <b>2", "2 changes"]
    boxes = [label.bounding_box() for label in labels.all()]
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(boxes))
    first, second, third = chart.points()
    assert [value_and_step(*chart.point_at(*(first + share * (second - first)))) for share in (0.4, 0.6)] == [
        (3, 1000),
        (4, 5000),
    ]
    chart.point_at(*(first + (second - first) / 4))
    assert "step 2,000: total_steps: 2000 -> 9000; learner.lr: 0.1 -> 0.2" in chart.readout.inner_text()

    page.mouse.move(*(second + 0.3 * (third - second)))
    page.mouse.down()
    page.mouse.move(*(second + 0.8 * (third - second)), steps=3)
    page.mouse.up()
    expect(labels).to_have_text(["seed", "code"])
    assert chart.point_at(*(second + third) / 2)
    page.mouse.move(0, 0)
    expect(chart.readout).to_be_hidden()

    def brightness(locator, part):
        return rgb(locator.first.evaluate(f"node => getComputedStyle(node).{part}")).mean()

    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        card = brightness(chart.card, "backgroundColor")
        for text in (".ytick text", ".xtitle", ".annotation text"):
            assert abs(brightness(chart.plot.locator(text), "fill") - card) > 110
        assert abs(brightness(chart.plot.locator(".ygrid"), "stroke") - card) < 40
