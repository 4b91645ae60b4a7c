"""Games, scripts and modules that would ruin a run in silence."""

import numpy as np
import pytest
import torch

import scrimmage
from scrimmage.checkpoints.store import CheckpointStore, find_checkpoint
from scrimmage.controller.acting import Acting
from scrimmage.controller.workers.weights import describe_actor
from scrimmage.core.lineups import Lineup, Player
from scrimmage.core.spaces import ActionSpace, GameSpec, ObsSpace, RoleSpec
from scrimmage.core.timesteps import Timesteps
from scrimmage.policies.actors import RandomActor
from scrimmage.training.evaluator import Evaluator
from tests.support import ES, ROOT, metrics, resume, train

NORMALIZED = {"policy.normalize_observations": True}
MANY_GAMES = {"coordinator.games_per_worker": 12}  # the same steps take fewer ticks
OWN = {"kind": "custom", "factory": f"{ROOT}/examples/own_learner.py:VanillaPolicyGradient", "steps_per_iteration": 200}


def knows_the_answers(run, scale=1):
    return np.diag(scrimmage.load_policy(run).probabilities(scale * np.eye(3))).min() > 0.7


@pytest.mark.parametrize("bins", [None, 51])
@pytest.mark.slow
def test_a2c_values_a_reward_of_one_for_ever_at_a_hundred(run, bins):
    learner = {"kind": "a2c", "gamma": 0.99, "lr": [[0, 0.01], [12_000, 0.001]], "steps_per_iteration": 80}
    settings = {"learner": learner, "total_steps": 12_000} | ({"policy.critic_bins": bins} if bins else {})
    train(run, "Endless", settings, length=1000)
    assert scrimmage.load_policy(run).value(np.ones(3)) == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize("game", ["Guess", "Ragged"])  # with one role, and with two
@pytest.mark.parametrize("overlap", [False, True])
def test_the_weights_that_are_kept_are_those_that_were_evaluated(run, monkeypatch, game, overlap):
    evaluated = []

    def evaluate(_, networks, steps, *more):
        evaluated.append({role: network.snapshot()["weights"] for role, network in networks.items()})
        return {"eval/return": len(evaluated) - 1}

    monkeypatch.setattr(Evaluator, "evaluate", evaluate)
    keeping = {"keep_best": 99, "best_metric": "eval/return"}
    settings = {"learner.overlap": overlap, "evaluation.every_steps": 300, "checkpoint": keeping, "total_steps": 1500}
    train(run, game, settings | MANY_GAMES)
    scored = {}
    for checkpoint in map(find_checkpoint, CheckpointStore(run).paths()):
        if (number := checkpoint.manifest.metrics.get("eval/return")) is not None:
            scored[int(number)] = {role: saved["weights"] for role, saved in checkpoint.read("policy").items()}
    assert len(evaluated) >= 4
    np.testing.assert_equal(scored, dict(enumerate(evaluated)))


def test_each_role_has_its_own_count_of_discarded_updates(run):
    with pytest.raises(scrimmage.ScrimmageError, match="10 updates in a row were not finite for the role coach"):
        train(run, "Ragged", {"roles.coach.learner": {"lr": 1e30, "steps_per_iteration": 60}, "total_steps": 9000})
    assert sum("coach/update_discarded" in line for line in metrics(run)) == 10
    assert any(name.endswith("/kl") for line in metrics(run)[-10:] for name in line)  # the other role learned between


def test_an_actor_that_a_collector_does_not_know_is_an_error():
    role = RoleSpec(ObsSpace.vector(2), ActionSpace.discrete(2))
    acting = Acting(GameSpec({"default": role}, 1, 1), 1, {"known": RandomActor(role.action)}, np.random.default_rng())
    acting.assign(0, Lineup(1, 0, {"default": (Player("stranger"),)}))
    with pytest.raises(scrimmage.ScrimmageError, match=r"'stranger'.*only: known"):
        acting.decide({"default": Timesteps.zeros(role, 1)._replace(acting=np.ones(1, bool))})

    class Novel:
        version = 0

    with pytest.raises(scrimmage.ScrimmageError, match="do not know the actor Novel"):
        describe_actor(Novel(), "default")


@pytest.mark.parametrize(
    ("where", "named"),
    [("reward", "1e+12 as its reward"), ("obs", "1e+30 at index 1 of its observation")],
)
@pytest.mark.parametrize("games_hit", [1, 4])
def test_an_outlier_costs_one_episode_and_is_named(run, tmp_path, caplog, where, named, games_hit):
    marker = {"marker": str(tmp_path / "once")} if games_hit == 1 else {}
    train(run, "Wild", NORMALIZED, where=where, at=100, **marker)
    assert f"game 0 (1 so far), as seat 'orange-0' got the outlier {named}" in caplog.text
    assert sum(line["episodes_aborted"] for line in metrics(run)) == games_hit
    saved = find_checkpoint(run).read("policy")["default"]
    assert max(*saved["obs_moments"]["variance"], *saved["return_moments"]["variance"]) < 2
    assert knows_the_answers(run)


def test_an_outlier_is_caught_in_a_worker_and_on_the_first_tick_after_a_resume(run, caplog):
    train(run, "Wild", {"coordinator.workers": 1, "total_steps": 500, "checkpoint.save_pending": False}, where="reward")
    resume(run, {"game.kwargs": {"where": "reward", "at": 1}, "total_steps": 900})
    assert "outlier 1e+12 as its reward, where the largest so far was 1." in caplog.text
    assert max(line["episode_return_max"] for line in metrics(run)) < 10


def test_the_guard_can_be_turned_off(run):
    train(run, "Wild", {"game.outlier_factor": 0, "total_steps": 400}, where="reward", at=10)
    assert max(line["episode_return_max"] for line in metrics(run)) > 1e11


def test_an_honest_large_scale_trains_and_loses_nothing(run, caplog):
    train(run, "Huge", NORMALIZED | MANY_GAMES)
    assert knows_the_answers(run, 1e8) and "outlier" not in caplog.text


def test_a_scale_that_jumps_for_good_is_soon_taken_as_true(run, caplog):
    train(run, "Huge", NORMALIZED | {"total_steps": 3000}, from_step=100)
    assert caplog.text.count("now taken as true") == 1
    assert 0 < sum(line["episodes_aborted"] for line in metrics(run)) <= 8
    assert metrics(run)[-1]["episode_return"] > 5e9


@pytest.fixture
def _torch_restored():
    yield
    torch.set_grad_enabled(True)
    torch.set_default_dtype(torch.float32)


@pytest.mark.usefixtures("_torch_restored")
@pytest.mark.parametrize(
    "settings",
    [
        {
            "league.snapshot_every_steps": 500,
            "evaluation": {"every_steps": 500, "episodes": 8},
            "learner.critic_ema": 0.5,
        },
        {"learner.overlap": True, "learner.kind": "epo", "policy.critic_bins": 11},
        {"learner": OWN},
        ES,
    ],
    ids=["ppo", "epo", "custom", "es"],
)
def test_a_game_that_changes_torchs_settings_trains_as_any_other(run, tmp_path, settings):
    plain = train(tmp_path / "plain", "Guess", settings | {"total_steps": 900})
    train(run, "Meddling", settings | {"total_steps": 500})
    assert resume(run, {"total_steps": 900})["weights_sha256"] == plain["weights_sha256"] and plain["iteration"] >= 2
    np.testing.assert_array_equal(*(scrimmage.load_policy(each).act(np.eye(3)) for each in (run, tmp_path / "plain")))


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
@pytest.mark.parametrize("module", ["InPlace", "WeightNorm", "ParametrizedWeightNorm"])
@pytest.mark.parametrize("overlap", [False, True])
def test_an_awkward_module_trains_with_the_right_ratios(run, module, overlap):
    settings = {"policy.module": f"tests.toy_modules:{module}", "learner.overlap": overlap}
    train(run, settings=settings | MANY_GAMES)
    assert knows_the_answers(run)
    learned = len(metrics(run))
    resume(run, {"learner.lr": 0, "total_steps": 2900})
    assert max(line["kl"] for line in metrics(run)[learned + 2 :]) < 1e-9


@pytest.mark.parametrize(
    ("module", "cause"),
    [("Dropout", "draws random numbers"), ("Remembering", "no state between calls"), ("BatchStatistics", "other rows")],
)
def test_a_module_that_cannot_be_trained_right_is_refused_with_the_cause(run, module, cause):
    with pytest.raises(scrimmage.UserError, match=cause):
        train(run, settings={"policy.module": f"tests.toy_modules:{module}"})
    assert not (run / "checkpoints").exists()
