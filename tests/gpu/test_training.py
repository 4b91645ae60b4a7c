"""Whole runs on a GPU: the stand-in, or a real card."""

import numpy as np
import onnxruntime
import pytest
import torch

import scrimmage
from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.devices import cuda
from scrimmage.devices.transfers import download_together, upload_together
from tests.league.test_views import WITH_THE_CHASER
from tests.learners.races import may_race
from tests.learners.support import OWN_TERMS
from tests.support import ES, ROOT, answer, command, metrics, puzzle, resume, train
from tests.test_extending import write_project
from tests.training.test_resume import CASES, LEAGUE, OWN, WORKERS_ACT

pytestmark = pytest.mark.usefixtures("card")
ON_THE_CARD = {"device": "cuda"}
MANY_GAMES = {"coordinator.games_per_worker": 12}  # a tick costs the stand-in the same with any number
ONE_WORKER = MANY_GAMES | {"coordinator.workers": 1}
LONG_EPISODES = ("gymnasium", "rocket_league")  # only with few games do some of them end
OWN_CODE = (ROOT / "tests" / "gpu" / "own_code.py").as_posix()
MODULES = (ROOT / "tests" / "toy_modules.py").as_posix()
PENDULUM = {"game": {"gymnasium": "Pendulum-v1"}}
MIRROR = {"policy.symmetric": True, "game.mirror.observation.swap": [[0, 2]], "game.mirror.action.swap": [[0, 2]]}
MORE_CASES = {
    "beta": ("", PENDULUM | {"policy.continuous": "beta"}),
    "squashed": ("", PENDULUM | {"policy.continuous": "squashed_gaussian", "policy.layer_norm": True}),
    "shared_trunk": ("Masked", {"policy.shared_trunk": True, "learner.kl_limit": 0.01, "learner.value_clip": 0.2}),
    "sgd_in_slices": ("Guess", {"learner.optimizer": "sgd", "learner.momentum": 0.9, "learner.slice_size": 32}),
    "own_module": ("Guess", {"policy.module": f"{MODULES}:PartlyFrozen"}),
    "own_term": ("Guess", {"learner.factory": f"{OWN_TERMS}:Logits", "learner.settings.coef": [[0, 1], [900, 0]]}),
    "own_state": ("Guess", {"learner": OWN | {"factory": f"{OWN_CODE}:Diarist"}}),
    "bf16": ("Masked", {"bf16": True}),
    "gru": ("Ragged", LEAGUE | {"policy.recurrent": "gru", "learner.optimizer": "muon", "learner.magnet_coef": 0.1}),
    "mirrored_lstm": ("Guess", MIRROR | {"policy.recurrent": "lstm", "policy.normalize_observations": True}),
    "attention": ("", puzzle("Marked") | {"policy.attention.entities": "things", "bf16": True}),
    "images": ("", puzzle("Picture", length=9) | {"bf16": True, "learner.lr": 0.001}),
    "central_critic": ("", puzzle("Luck") | {"policy.central_critic": True, "policy.normalize_observations": True}),
    "views": ("", WITH_THE_CHASER),
    "es_bf16": ("Guess", ES | {"bf16": True}),
}


@pytest.fixture
def races(request, monkeypatch):
    """On the stand-in: the operations so far that a real card could round differently each time."""
    found = set()
    if not request.config.option.cuda:
        from tests.gpu import stand_in

        compute = stand_in._compute

        def watched(operation, facts, args, kwargs):
            if may_race(operation, args):
                found.add(str(operation))
            return compute(operation, facts, args, kwargs)

        monkeypatch.setattr(stand_in, "_compute", watched)
    return found


@pytest.mark.parametrize("acting", ["controller", "device"])
def test_epo_gives_the_same_bits_twice(tmp_path, races, request, acting):
    """Only large batches race on a real card. The stand-in is slow, and knows a race by its arguments."""
    steps = 50_000 if request.config.option.cuda else 100
    game = {"teams": ["2v2"], "max_seconds": 1, "rewards": {"speed_toward_ball": 1}}
    learner = {"kind": "epo", "steps_per_iteration": steps, "batch_size": steps, "epochs": 1}
    settings = {"game": {"rocket_league": game}, "learner": learner, "coordinator.acting": acting}
    first, second = (
        train(tmp_path / name, settings=settings | ON_THE_CARD | {"total_steps": 2.5 * steps}) for name in "ab"
    )
    assert first["weights_sha256"] == second["weights_sha256"] and first["iteration"] > 0
    assert not races


def test_the_gradient_of_an_embedding_is_known_to_race(stand_in, races):
    table = torch.ones(2, 3, device=cuda.DEVICE, requires_grad=True)
    torch.nn.functional.embedding(torch.zeros(3, dtype=torch.int64, device=cuda.DEVICE), table).sum().backward()
    table.index_select(0, torch.zeros(3, dtype=torch.int64, device=cuda.DEVICE)).sum().backward()
    assert len(races) == 2


@pytest.mark.parametrize("case", [*CASES, *MORE_CASES])
def test_a_resumed_run_is_the_unbroken_run(tmp_path, races, case):
    game, settings = (CASES | MORE_CASES)[case]
    games = {} if case in LONG_EPISODES else MANY_GAMES
    settings = games | settings | ON_THE_CARD | {"total_steps": 1000}
    if "coordinator.workers" in settings:
        settings |= ONE_WORKER
    unbroken = train(tmp_path / "unbroken", game, settings)
    stop = 490 if case.startswith("es") else 570  # a run would finish an iteration that is nearly full
    stopped = train(tmp_path / "broken", game, settings | {"total_steps": stop})
    broken = resume(tmp_path / "broken", {"total_steps": 1000})
    assert broken["weights_sha256"] == unbroken["weights_sha256"] and unbroken["iteration"] > 0
    assert stopped["pending_steps"] > 0
    assert not any(line.get("update_discarded") for line in metrics(tmp_path / "broken"))
    assert not races


@pytest.mark.parametrize("case", ["ppo", "league_with_roles", "gymnasium", "a2c", "epo", "es_league", "custom"])
def test_the_first_updates_are_the_cpus(tmp_path, case):
    game, settings = CASES[case]
    for device in ("cpu", "cuda"):
        train(tmp_path / device, game, MANY_GAMES | settings | {"device": device, "tf32": False, "total_steps": 400})
    on_the_cpu, on_the_card = (metrics(tmp_path / device)[0] for device in ("cpu", "cuda"))
    learned = {name: value for name, value in on_the_cpu.items() if "second" not in name and value is not None}
    assert {name: on_the_card[name] for name in learned} == pytest.approx(learned, rel=1e-2, abs=1e-4)


@pytest.mark.parametrize("settings", [{}, {"bf16": True}, {"learner.overlap": True}], ids=str)
def test_a_bot_learns_and_then_plays_and_ships_on_the_cpu(run, tmp_path, capfd, settings):
    length = {"total_steps": 2000, "evaluation": {"every_steps": 2000}}
    train(run, "Masked", ON_THE_CARD | MANY_GAMES | settings | length)
    obs = np.eye(3, dtype="f4")
    assert scrimmage.load_policy(run).act(obs).tolist() == [0, 1, 2]
    assert answer(capfd, "eval", run, "--episodes", 2)["episodes"] == 2
    assert command("export", run, "--out", tmp_path / "bot.onnx") == 0
    (actions,) = onnxruntime.InferenceSession(tmp_path / "bot.onnx").run(["action"], {"obs": obs, "mask": obs >= 0})
    assert actions.tolist() == [0, 1, 2]


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize("settings", [CASES["league"][1], {"learner": OWN | {"factory": f"{OWN_CODE}:Hoarder"}}])
def test_a_run_moves_between_devices(run, first, second, settings):
    before = train(run, settings=MANY_GAMES | settings | {"device": first, "total_steps": 500})
    after = resume(run, {"device": second, "total_steps": 1000})
    assert after["iteration"] > before["iteration"] > 0


def test_the_loss_terms_in_the_docs_train(tmp_path):
    project = write_project(tmp_path / "project")
    examples = {
        "logit_loss": {"learner.factory": f"{project}/small_logits.py:SmallLogits"},
        "smooth_loss": {"learner.factory": f"{project}/smooth.py:Smooth"},
        "reward_loss": {
            "learner.factory": f"{project}/predicting.py:Predicting",
            "policy.module": f"{project}/predicting.py:Body",
        },
    }
    for name, settings in examples.items():
        train(tmp_path / name, settings=settings | ON_THE_CARD | MANY_GAMES | {"total_steps": 200})
        assert metrics(tmp_path / name)[0][name] > 0


def test_a_pupil_learns_from_a_teacher(tmp_path):
    train(tmp_path / "teacher")
    warm_start = {"bot": str(tmp_path / "teacher"), "kl_weight": 1}
    pupil = {"warm_start": warm_start, "policy.hidden": [8], "total_steps": 300}
    train(tmp_path / "pupil", settings=ON_THE_CARD | MANY_GAMES | pupil)
    resume(tmp_path / "pupil", {"total_steps": 1000})
    first, *_, last = metrics(tmp_path / "pupil")
    assert last["teacher_kl"] < first["teacher_kl"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "Device: cpu (1 learning thread), because the networks are too small"),
        ({"policy.hidden": [256, 256]}, "GiB), because there is a GPU"),
        ({"policy.module": f"{OWN_CODE}:Convolution"}, "GiB), because there is a GPU"),
        ({"bf16": True}, "GiB), because there is a GPU"),
        (ON_THE_CARD, 'GiB), because device = "cuda"'),
        ({"device": "cpu", "policy.hidden": [256, 256]}, 'thread), because device = "cpu"'),
    ],
    ids=str,
)
def test_the_first_lines_name_the_device_and_the_reason(run, caplog, settings, words):
    train(run, settings={"device": "auto", "threads": 1, "total_steps": 1} | settings)
    assert words in caplog.messages[1]


@pytest.mark.parametrize("tf32", [True, False])
def test_tf32_is_as_the_config_says_while_the_run_lasts(run, tf32):
    train(run, settings=ON_THE_CARD | {"tf32": tf32, "total_steps": 1})
    seen = set()

    def look(iteration):
        seen.add(torch.backends.cuda.matmul.allow_tf32)

    scrimmage.resume(run, overrides={"total_steps": 400}, callbacks=[look])
    assert seen == {tf32} and not torch.backends.cuda.matmul.allow_tf32


@pytest.mark.parametrize(("kind", "overlaps"), [("ppo", True), ("a2c", False)])
def test_learning_overlaps_with_collecting_by_default(run, kind, overlaps):
    train(run, settings=ON_THE_CARD | {"learner": {"kind": kind}, "total_steps": 1})
    assert ("actor" in find_checkpoint(run).read("pending")["updaters"]["default"]) == overlaps


def test_workers_can_act_for_a_learner_on_the_card(run):
    train(run, settings=ON_THE_CARD | WORKERS_ACT | ONE_WORKER)
    assert scrimmage.load_policy(run).act(np.eye(3)).tolist() == [0, 1, 2]


def test_arrays_of_all_types_travel_together():
    arrays = [np.arange(3) > 0, np.ones((3, 5), "f4")[:, ::2], np.zeros((2, 0), "f4"), np.arange(7), np.ones(3, "i2")]
    tensors = upload_together(arrays, cuda.DEVICE)
    assert all(cuda.is_cuda(tensor.device) for tensor in tensors)
    for array, back in zip(arrays, download_together(tensors), strict=True):
        np.testing.assert_array_equal(back.numpy(), array, strict=True)
