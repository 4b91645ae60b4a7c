import re

import numpy as np
import pytest
import torch

import scrimmage
from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.learners.update_rules import orthogonalize
from tests.learners.support import make
from tests.support import metrics, resume, train

MUON = {"learner.optimizer": "muon"}
MAGNET = {"learner.magnet_coef": 0.5, "learner.magnet_every": 3}


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_a_step_keeps_the_gradients_directions_and_evens_out_their_sizes(shape):
    torch.manual_seed(0)
    gradient = torch.randn(shape) * torch.linspace(0.2, 3, shape[1])
    u, _, vh = torch.linalg.svd(gradient, full_matrices=False)
    sizes = u.T @ orthogonalize(gradient[None])[0] @ vh.T
    torch.testing.assert_close(sizes, sizes.diag().diag(), atol=1e-4, rtol=0)
    assert sizes.diag().min() > 0.65 and sizes.diag().max() < 1.25
    others = torch.stack([gradient, 100 * torch.randn(shape)])
    torch.testing.assert_close(
        orthogonalize(others), torch.cat([*map(orthogonalize, others[:, None])]), atol=1e-4, rtol=0
    )


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
def test_it_takes_the_steps_of_torchs_muon_but_for_bfloat16s_rounding():
    torch.manual_seed(0)
    learner = make(policy={"hidden": [20, 20, 20, 12]}, optimizer="muon")
    ours = {name: weight for name, weight in learner.network.named_parameters() if re.search("[0246].weight", name)}
    start, theirs = ({name: weight.detach().clone() for name, weight in ours.items()} for _ in range(2))
    rates = {"actor": 0.02, "critic": 0.05}
    groups = [{"params": [weight], "lr": rates[name.partition(".")[0]]} for name, weight in theirs.items()]
    oracle = torch.optim.Muon(groups, momentum=0.9, weight_decay=0.3, adjust_lr_fn="match_rms_adamw")
    learner.optimizers.set_rates(*rates.values(), 0.3)
    for _ in range(8):
        for size, (name, weight) in enumerate(ours.items(), 1):
            theirs[name].grad = weight.grad.normal_(std=size).clone()
        learner.optimizers.step()
        oracle.step()
    assert len(ours) == 8
    for name, weight in ours.items():
        assert (weight - theirs[name]).norm() < 0.04 * (weight - start[name]).norm()


def test_muon_has_the_hidden_matrices_and_adam_the_rest(run):
    train(run, settings=MUON | {"policy.hidden": [16, 16], "total_steps": 1600})
    moments = find_checkpoint(run).read("training")["learners"]["default"]["moments"]
    by_muon = {name for name, own in moments.items() if own["rule"].startswith("muon")}
    assert by_muon == {f"{part}.{layer}.weight" for part in ("actor", "critic") for layer in (0, 2)}
    assert len(moments) == 12 and scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "settings", [MUON, MUON | {"policy.hidden": []}, MAGNET, MAGNET | {"learner.kind": "epo"}], ids=str
)
def test_they_resume_to_the_bit(run, tmp_path, settings):
    unbroken = train(tmp_path / "unbroken", settings=settings | {"total_steps": 850})
    train(run, settings=settings | {"total_steps": 470})
    assert resume(run, {"total_steps": 850})["weights_sha256"] == unbroken["weights_sha256"]


def test_a_resume_can_take_them_up_and_drop_them(run):
    train(run, settings={"total_steps": 400})
    resume(run, MUON | MAGNET | {"total_steps": 800})
    resume(run, {"learner.optimizer": "adam", "learner.magnet_coef": 0, "total_steps": 1200})
    assert ["magnet_kl" in line for line in metrics(run)] == [False, False, True, True, False, False]


def test_the_magnet_is_renewed_on_time(run):
    train(run, settings=MAGNET | {"learner.epochs": 1, "learner.batch_size": 1000})
    assert [line["magnet_kl"] < 1e-7 for line in metrics(run)] == [number % 3 == 0 for number in range(10)]


def test_a_magnet_that_is_never_renewed_holds_the_policy_at_the_known_optimum(run):
    """With reward r, a uniform magnet and weight w, the best policy is proportional to exp(r / w)."""
    plain = {"normalize_advantages": False, "scale_returns": False, "entropy_coef": 0, "gamma": 0}
    magnet = {"magnet_coef": 1, "magnet_every": 10**6, "lr": [[0, 0.02], [12000, 0]]}
    many_games = {"coordinator.games_per_worker": 25, "total_steps": 12000}
    train(run, "Guess", {f"learner.{key}": value for key, value in (plain | magnet).items()} | many_games)
    right = np.diag(scrimmage.load_policy(run).probabilities(np.eye(3)))
    np.testing.assert_allclose(right, np.e / (np.e + 2), atol=0.04)
