"""Callbacks, and a learner of the user's own."""

import numpy as np
import pytest

import scrimmage
from scrimmage.jobs.inspect import inspect
from scrimmage.learners.kinds import KINDS
from tests.support import ROOT, command, metrics, resume, toy, train, write_config
from tests.test_docs import blocks

PAGE = ROOT / "docs" / "extending.md"


def test_the_examples_in_the_docs_train(run, tmp_path):
    callback, learner, _ = blocks(PAGE, "python")
    assert learner in (ROOT / "examples" / "own_learner.py").read_text()
    (tmp_path / "mine.py").write_text(f"{callback}\n{learner}")
    own = {
        "kind": "custom",
        "factory": "mine.py:VanillaPolicyGradient",
        "steps_per_iteration": 200,
        "kwargs": {"gamma": 0},
    }
    settings = {"learner": own, "callbacks": ["mine.py:StopWhenGood"], "total_steps": "1M"}
    assert command("train", write_config(tmp_path / "c.toml", toy(settings=settings, length=12)), "--run-dir", run) == 0
    lines, report = metrics(run), inspect(run)
    assert lines[-1]["episode_return"] == lines[-1]["best_return"] > 10 and "loss" in lines[-1]
    assert (report["reason"], report["iteration"]) == ("stop", len(lines))
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]


def test_a_callback_that_fails_costs_no_step(run):
    def clumsy(iteration):
        if iteration.metrics["iteration"] == 3:
            iteration.log("steps", 0)

    with pytest.raises(scrimmage.ScrimmageError, match=r"(?s)in clumsy.*a new name"):
        scrimmage.train(toy(), run, callbacks=[clumsy])
    assert inspect(run)["steps"] == metrics(run)[2]["steps"] > 0
    report = resume(run)
    assert [line["iteration"] for line in metrics(run)] == list(range(1, report["iteration"] + 1))
    with pytest.raises(scrimmage.UserError, match="on_iteration"):
        scrimmage.resume(run, callbacks=[object()])


def test_a_learner_that_fails_is_undone_and_its_steps_are_kept(run, tmp_path):
    source = (ROOT / "examples" / "own_learner.py").read_text()
    (tmp_path / "mine.py").write_text(source.replace('return {"loss"', '1 / 0\n        return {"loss"'))
    own = {"kind": "custom", "factory": f"{tmp_path}/mine.py:VanillaPolicyGradient", "steps_per_iteration": 200}
    with pytest.raises(scrimmage.ScrimmageError, match="ZeroDivisionError"):
        train(run, settings={"learner": own, "total_steps": 600})
    (tmp_path / "mine.py").write_text(source)
    assert (
        resume(run)["weights_sha256"]
        == train(tmp_path / "b", settings={"learner": own, "total_steps": 600})["weights_sha256"]
    )


def test_the_built_in_learner_in_the_docs_needs_one_file_and_one_line(run, tmp_path, monkeypatch):
    source = blocks(PAGE, "python")[2].replace('batch["hint"]', 'batch["answer"]')
    (tmp_path / "hinted_from_the_docs.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(KINDS, "hinted", ("hinted_from_the_docs:HintedConfig", "hinted_from_the_docs:Hinted"))
    train(run, "Hinted", {"learner.kind": "hinted", "total_steps": 1500})
    assert metrics(run)[-1]["hint_loss"] < 0.3 < metrics(run)[0]["hint_loss"]
