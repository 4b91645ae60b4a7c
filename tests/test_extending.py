"""The code of docs/extending.md, run as it stands there."""

import re
import shutil

import numpy as np
import pytest

import scrimmage
from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.jobs.inspect import inspect
from tests.support import ROOT, TOYS, command, metrics, resume, toy, train, write_config
from tests.test_docs import blocks

PAGE = ROOT / "docs" / "extending.md"
SMALL = {"device": "cpu", "coordinator.workers": 0, "learner.steps_per_iteration": 200, "learner.batch_size": 100}


def write_project(folder):
    """Each block of the page that begins with a file's name."""
    folder.mkdir()
    for block in blocks(PAGE, "python") + blocks(PAGE, "toml"):
        if name := re.match(r"# (\w+\.\w+)\n", block):
            (folder / name[1]).write_text(block)
    return folder


@pytest.fixture
def project(tmp_path):
    return write_project(tmp_path / "project")


def test_the_loss_term_follows_its_setting_and_its_policy_loads_without_the_file(project, run, tmp_path):
    settings = [f"{key}={value}" for key, value in (SMALL | {"total_steps": 800, "learner.lr": 0.003}).items()]
    strong = tmp_path / "strong"
    assert command("train", project / "small_logits.toml", "--run-dir", run, "--set", *settings) == 0
    settings.append("learner.settings.logit_coef=10")
    assert command("train", project / "small_logits.toml", "--run-dir", strong, "--set", *settings) == 0
    assert 0 < 5 * metrics(strong)[-1]["logit_loss"] < metrics(run)[-1]["logit_loss"]

    shutil.rmtree(project)
    shutil.rmtree(run / "code")
    assert scrimmage.load_policy(run).act(np.zeros(4)) in (0, 1)
    assert command("eval", run, "--episodes", 1) == 0


def test_the_term_with_noise_smooths_the_policy_and_resumes_to_the_bit(project, run, tmp_path):
    settings = {"learner.factory": f"{project}/smooth.py:Smooth", "learner.settings.noise": 0.5, "total_steps": 1000}
    unbroken = train(tmp_path / "unbroken", settings=settings)
    train(run, settings=settings | {"total_steps": 500})
    assert resume(run, {"total_steps": 1000})["weights_sha256"] == unbroken["weights_sha256"]
    train(tmp_path / "off", settings=settings | {"learner.settings.smooth_coef": 0})
    assert 0 < 2 * metrics(run)[-1]["smooth_loss"] < metrics(tmp_path / "off")[-1]["smooth_loss"]


def test_the_network_body_learns_and_plays_without_the_file(project, run):
    settings = {"game.factory": f"{TOYS}:Guess", "learner.lr": 0.003, "learner.gamma": 0.5, "total_steps": 1000}
    scrimmage.train(project / "residual.toml", run, SMALL | settings)
    shutil.rmtree(project)
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]
    assert find_checkpoint(run).read("policy")["default"]["weights"]["actor.blocks.1.3.weight"].shape == (64, 64)


def test_the_term_with_weights_trains_and_saves_them(project, run):
    file = project / "predicting.py"
    settings = {"policy.module": f"{file}:Body", "learner.factory": f"{file}:Predicting"}
    train(run, settings=settings | {"game": {"gymnasium": "CartPole-v1"}, "total_steps": 600})
    before = find_checkpoint(run).read("policy")["default"]["weights"]
    resume(run, {"total_steps": 2000})
    after = find_checkpoint(run).read("policy")["default"]["weights"]
    assert 5 * metrics(run)[-1]["reward_loss"] < metrics(run)[0]["reward_loss"]  # every step pays 1
    assert (after["critic.reward.weight"] != before["critic.reward.weight"]).all()
    assert (after["actor.reward.weight"] == before["actor.reward.weight"]).all()


def test_the_callback_and_the_custom_learner_train(run, tmp_path):
    *_, callback, learner = blocks(PAGE, "python")
    assert learner in (ROOT / "examples" / "own_learner.py").read_text()
    (tmp_path / "mine.py").write_text(f"{callback}\n{learner}")
    own = {
        "kind": "custom",
        "factory": "mine.py:VanillaPolicyGradient",
        "steps_per_iteration": 200,
        "kwargs": {"gamma": 0, "lr": 0.05},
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
