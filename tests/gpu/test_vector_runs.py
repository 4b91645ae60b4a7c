"""Whole runs of vector games on a GPU: what they transfer, and that graphs and stops change no bit."""

import threading
from collections import Counter

import pytest
import torch

import scrimmage
from scrimmage.controller.vector.stepper import Stepper
from scrimmage.devices import cuda, transfers
from scrimmage.devices.graphs import Graph
from scrimmage.jobs.inspect import inspect
from scrimmage.league.league import League
from tests.learners.support import OWN_TERMS
from tests.support import ES, metrics, resume, toy
from tests.vector.test_collecting import CASES, EPO, LEAGUE, config, without_times

pytestmark = pytest.mark.usefixtures("card")
RULES = {
    "teams": ["1v1", "2v1"],
    "max_seconds": 0.5,
    "mirror": True,
    "rewards": {"speed_toward_ball": [[0, 1], [2000, 2]], "goal": 1},
    "starts": {"kickoff": [[0, 1], [2000, 0]], "random": 1},
}
LATER_RULES = {"game": {"rocket_league": {"max_seconds": 0.3, "rewards": {"touch": 1}}}, "league": {"past": 5}}
LATER_STAGE = {"stages.late": {"at_steps": 400, "set": LATER_RULES}}
FORESIGHT = {"game.rocket_league.observation": "foresight"}  # it has most of a step's operations
ROCKET_CASES = {
    "league": LEAGUE | FORESIGHT | LATER_STAGE | {"learner.lr": [[0, 0.01], [900, 0.001]]},
    "es": ES | {"learner.strategy": "low_rank", "learner.population": 6, "policy.normalize_observations": True},
    "epo": EPO,
}


@pytest.fixture(autouse=True)
def _short_deals(monkeypatch):
    monkeypatch.setattr("scrimmage.controller.vector.collector._SHORTEST_DEAL", 8)


@pytest.fixture
def captured(monkeypatch):
    """By name: how many graphs have been captured."""
    counts = Counter()
    proved = Graph._proved_graph

    def counting(graph, trace):
        result = proved(graph, trace)
        counts[graph._name] += 1
        return result

    monkeypatch.setattr(Graph, "_proved_graph", counting)
    return counts


def rocket(case, settings):
    game = {"game": {"rocket_league": RULES}, "coordinator": {"games": 8}, "device": "cuda", "total_steps": 900}
    return toy(settings=game | ROCKET_CASES[case] | settings)


def toy_game(case, settings):
    game, kwargs, own = CASES[case]
    return config(game, kwargs | {"device": cuda.DEVICE.type}, own | {"device": "cuda", "total_steps": 700} | settings)


# The steps at the stop and at the end. These runs' generations are short, and each deal needs a new graph.
SHORTER_RUNS = {(toy_game, "es"): (70, 160), (rocket, "es"): (230, 520)}


@pytest.mark.parametrize(
    ("make", "case"),
    [*((rocket, case) for case in ROCKET_CASES), *((toy_game, case) for case in CASES)],
    ids=lambda each: getattr(each, "__name__", each),
)
def test_graphs_and_a_stop_give_the_plain_unbroken_run(tmp_path, caplog, captured, make, case):
    stop, total = SHORTER_RUNS.get((make, case), (330, 700))
    plain = inspect(scrimmage.train(make(case, {"graphs": False, "total_steps": total}), tmp_path / "plain"))
    assert not captured
    stopped = inspect(scrimmage.train(make(case, {"total_steps": stop}), tmp_path / "graphs"))
    graphs = resume(tmp_path / "graphs", {"total_steps": total})

    assert "No CUDA graph" not in caplog.text and "aborted. Their" not in caplog.text
    assert captured["a step"] >= 2 and stopped["pending_steps"] > 0 and plain["iteration"] > 2
    assert "league" not in case or captured["the opponents' step"] >= 2
    assert without_times(metrics(tmp_path / "graphs")) == without_times(metrics(tmp_path / "plain"))
    assert graphs["weights_sha256"] == plain["weights_sha256"]


def test_a_subclass_follows_its_settings_in_graphs(tmp_path, caplog, captured):
    own = {"learner.factory": f"{OWN_TERMS}:Logits", "learner.settings.coef": [[0, 1], [2000, 0]], "total_steps": 900}
    own["stages.late"] = {"at_steps": 400, "set": {"learner": {"settings": {"power": 4}}}}
    for name, graphs in (("plain", False), ("graphs", True)):
        scrimmage.train(toy_game("ppo", own | {"graphs": graphs}), tmp_path / name)
    lines = metrics(tmp_path / "graphs")
    assert "No CUDA graph" not in caplog.text and captured["a batch"] >= 2
    assert without_times(lines) == without_times(metrics(tmp_path / "plain"))
    assert (lines[0]["power"], lines[-1]["power"]) == (2, 4)
    assert lines[-1]["coef"] == pytest.approx(1 - lines[-1]["steps"] / 2000)


def test_a_planted_stale_graph_changes_the_run(tmp_path, monkeypatch):
    """The test above can fail: here a stage's rules never reach the graph of a step."""
    early_stage = {"stages.late.at_steps": 200, "total_steps": 500}
    plain = inspect(scrimmage.train(rocket("league", early_stage | {"graphs": False}), tmp_path / "plain"))
    monkeypatch.setattr("scrimmage.controller.vector.game._BuiltInGame.graph_key", 0)
    stale = inspect(scrimmage.train(rocket("league", early_stage), tmp_path / "stale"))
    assert stale["weights_sha256"] != plain["weights_sha256"]


@pytest.mark.parametrize("case", ROCKET_CASES)
def test_a_step_makes_no_transfer_and_an_iteration_a_fixed_few(run, stand_in, monkeypatch, case):
    in_steps = []
    play = Stepper.play

    def counting(stepper, rng):
        before = stand_in.counts.copy()
        play(stepper, rng)
        in_steps.append(stand_in.counts - before)

    totals = []
    monkeypatch.setattr(Stepper, "play", counting)
    # A snapshot is a download for each of its tensors, and is not due in every iteration.
    monkeypatch.setattr(League, "_take_snapshot", _uncounted(League._take_snapshot, stand_in))
    monkeypatch.setattr(League, "_make_actors", _uncounted(League._make_actors, stand_in))
    settings = {"stages": {}, "total_steps": 1800, "learner.steps_per_iteration": 400} if case != "es" else {}
    scrimmage.train(rocket(case, settings), run, callbacks=[lambda _: totals.append(stand_in.counts.copy())])

    settled = [step for step in in_steps[3:] if not step["captures"]]  # the proof of a new graph waits once
    assert len(settled) > 30 and sum(step["replays"] for step in settled) >= 0.9 * len(settled)
    assert {step[kind] for step in settled for kind in ("uploads", "downloads", "waits")} == {0}
    last = totals[-1] - totals[-2]
    assert last["uploads"] <= 18 and last["downloads"] <= 18 and last["waits"] <= 18, last


def _uncounted(method, card):
    def call(*arguments):
        before = card.counts.copy()
        result = method(*arguments)
        card.counts = before
        return result

    return call


def test_a_save_leaves_its_large_downloads_to_the_writer(run, monkeypatch):
    sizes = Counter()
    fetch = transfers._Download.fetch

    def noting(download):
        array = fetch(download)
        sizes[threading.current_thread().name.partition("_")[0]] += array.nbytes
        return array

    monkeypatch.setattr(transfers._Download, "fetch", noting)
    saved = inspect(scrimmage.train(rocket("epo", FORESIGHT | {"total_steps": 100}), run))
    assert sizes.keys() == {"checkpoint"} and sizes["checkpoint"] > saved["pending_steps"] * 4 * 148 > 0


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize(("acting", "case"), [("device", "league"), ("auto", "league"), ("auto", "es")])
def test_the_built_in_game_moves_between_devices(run, caplog, first, second, acting, case):
    where = {"coordinator.acting": acting, "coordinator.workers": 0, "stages": {}}
    before = inspect(scrimmage.train(rocket(case, where | {"device": first, "total_steps": 330}), run))
    after = resume(run, {"device": second, "total_steps": 550})
    lines = metrics(run)
    assert before["pending_steps"] > 0 and after["iteration"] > before["iteration"] > 0
    assert [line["iteration"] for line in lines] == list(range(1, after["iteration"] + 1))
    assert after["steps"] == lines[-1]["steps"] + after["pending_steps"]  # none of the pending steps was lost
    assert ("8 continued, 0 aborted" if acting == "device" else "0 continued, 8 aborted") in caplog.text


def test_a_numpy_env_trains_a_learner_on_the_card(run):
    scrimmage.train(config("Match", {"num_envs": 32}, {"device": "cuda", "total_steps": 2400}), run)
    assert scrimmage.load_policy(run).act(torch.eye(3, 4).numpy()).tolist() == [0, 1, 2]


def test_an_env_that_draws_from_the_cpus_generators_goes_on_to_the_bit(tmp_path):
    def train(name, steps):
        settings = {"device": "cuda", "total_steps": steps, "graphs": False}
        return inspect(scrimmage.train(config("tests.vector.ledger:NoisyMatch", {}, settings), tmp_path / name))

    train("broken", 100)
    assert train("broken", 200)["weights_sha256"] == train("unbroken", 200)["weights_sha256"]
