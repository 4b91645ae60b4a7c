"""A run of the built-in game that leaves it to the card, and its resume on the CPU."""

import pytest

import scrimmage
from scrimmage.config.layers import read_layer
from scrimmage.jobs.doctor import diagnose
from tests.support import metrics

TINY = {"game": {"rocket_league": {}}, "policy": {"hidden": [8]}}


def test_what_a_card_has_chosen_holds_on_the_cpu(run, card, caplog):
    scrimmage.train(TINY | {"device": "cuda", "total_steps": 160, "learner": {"kind": "a2c"}}, run)
    assert "Games: 16, as one vector game on the GPU." in caplog.messages
    caplog.clear()
    scrimmage.resume(run, overrides={"device": "cpu", "total_steps": 500, "coordinator.workers": 0})
    assert "Games: 16, in this process." in caplog.messages
    changed = {line.split()[1] for line in caplog.messages if line.startswith("Changed")}
    assert changed == {"device:", "total_steps:", "coordinator.workers:"}
    assert read_layer(run / "config.toml").values["learner"]["steps_per_iteration"] == 160
    assert len(metrics(run)) == 3


def test_many_games_are_worth_a_card_however_small_the_networks_but_must_fit(run, card, monkeypatch):
    monkeypatch.setattr("scrimmage.training.ram.find_card", lambda: "a card")  # the stand-in has no nvidia-smi
    with pytest.raises(scrimmage.UserError, match=r"GPU's memory.*These fit: --set learner.buffer_size="):
        scrimmage.train(TINY | {"learner": {"steps_per_iteration": "1M", "buffer_size": "1B"}}, run)
    assert not run.exists()


def test_the_doctor_says_that_the_game_can_play_on_a_real_card(card, request):
    if not request.config.option.cuda:
        pytest.skip("needs a real card")
    assert diagnose()["rocket_league"] == "can play on the card"
