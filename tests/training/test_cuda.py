"""What only a real card can show. These tests are skipped where there is none."""

import numpy as np
import pytest
import torch

import scrimmage
from tests.support import resume, train
from tests.training.test_resume import CASES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("overlap", [False, True])
def test_ppo_learns_across_a_resume(run, bf16, overlap):
    settings = {"device": "cuda", "bf16": bf16, "learner.overlap": overlap, "learner.buffer_size": 400}
    for total_steps in (1100, 4000):
        train(run, "Masked", settings | {"total_steps": total_steps})
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("case", [case for case in CASES if case != "es_cma"])
def test_a_resumed_run_is_the_unbroken_run(tmp_path, case):
    game, settings = CASES[case]
    settings = settings | {"device": "cuda"}
    unbroken = train(tmp_path / "unbroken", game, settings)
    train(tmp_path / "broken", game, settings | {"total_steps": 870})
    broken = resume(tmp_path / "broken", {"total_steps": 2000})
    assert broken["weights_sha256"] == unbroken["weights_sha256"]


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_run_moves_between_devices(run, first, second):
    train(run, "Masked", {"device": first, "total_steps": 1100})
    resume(run, {"device": second, "total_steps": 4000})
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]
