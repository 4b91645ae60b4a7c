"""Importing the .lt files of GigaLearn and RLGymPPO_CPP, and state dicts with layer norms."""

import os
import pickle
import re
import shutil
import warnings
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import scrimmage
from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.porting.libtorch import read_archive
from tests.porting.libtorch_files import save_network, sequential, write_checkpoint
from tests.support import ROOT, answer, command, metrics, resume, train

GAME = "game.rocket_league"
STEPS = 5_000_000_000
RETURNS = {"mean": 1.0, "var": 36.0, "count": 10}  # a std of 2
SMALL = {"coordinator.workers": 0, "coordinator.games": 2, "learner.steps_per_iteration": 100, "learner.batch_size": 50}
OBS = np.random.default_rng(0).normal(size=(50, 109)).astype("f4")


def networks(inputs=109, norms=True):
    torch.manual_seed(0)
    made = {
        "SHARED_HEAD": sequential([inputs, 12, 10], norms=norms, has_an_output=False),
        "POLICY": sequential([10, 8, 90], norms=norms),
        "CRITIC": sequential([10, 6, 7, 1], norms=norms),
    }
    for parameter in nn.ModuleDict(made).parameters():
        parameter.data.normal_(0, 0.4)  # or the norms would all be alike
    return made


def outputs(*parts, obs=OBS):
    return nn.Sequential(*parts)(torch.from_numpy(obs)).detach()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A project with two checkpoints and a past opponent. The networks and optimisers are the newest one's."""
    project = tmp_path_factory.mktemp("project")
    saves = project / "out" / "build" / "x64" / "checkpoints"
    made = networks()
    write_checkpoint(saves / "900", made, {"total_timesteps": 900})
    shutil.copytree(saves / "900", saves / "policy_versions" / str(2 * STEPS))
    optimizers = write_checkpoint(saves / str(STEPS), made, {"total_timesteps": STEPS, "return_stat": RETURNS})
    return project, made, optimizers


@pytest.fixture
def folder(original, tmp_path):
    """A copy of the newest checkpoint, beside the older one."""
    return shutil.copytree(original[0] / "out/build/x64/checkpoints", tmp_path / "checkpoints") / str(STEPS)


def test_a_project_comes_whole_and_says_what_is_assumed(original, run, capfd):
    project, made, optimizers = original
    summary = answer(capfd, "import", project, "--out", run)
    policy = scrimmage.load_policy(run)
    assert policy.probabilities(OBS) == pytest.approx(outputs(made["SHARED_HEAD"], made["POLICY"]).softmax(1), abs=1e-6)
    assert policy.value(OBS) == pytest.approx(outputs(made["SHARED_HEAD"], made["CRITIC"])[:, 0], abs=1e-5)
    assert summary["steps"] == STEPS and summary["rates"] == "learner.lr = 0.00015, learner.critic_lr = 0.0003"
    assert summary["activation"].startswith("relu is assumed")
    assert all(words in summary["view"] for words in ("gigalearn_advanced", "delay = 7", "= gigalearn,", "assumed"))

    checkpoint = find_checkpoint(run)
    assert checkpoint.read("policy")["default"]["return_moments"]["variance"] == 4
    moments = checkpoint.read("training")["learners"]["default"]["moments"]
    for part, file in [("trunk", "SHARED_HEAD"), ("actor", "POLICY"), ("critic", "CRITIC")]:
        for name, parameter in made[file].named_parameters(part):
            for key, theirs in optimizers[file].state[parameter].items():
                assert np.array_equal(moments[name]["arrays"][key], theirs)


def test_an_import_plays_spars_teaches_and_trains_on(original, run, tmp_path, capfd):
    assert command("import", original[0], "--out", run) == 0
    brief = ["--set", "coordinator.workers=0", f"{GAME}.match_seconds=1", f"{GAME}.max_overtime_seconds=0.1"]
    assert answer(capfd, "eval", run, "--vs", "veteran", "--matches", 2, "--teams", "2v2", *brief)["matches"] == 2

    game = {"game": {"rocket_league": {"max_seconds": 1}}, "total_steps": 400}
    train(
        tmp_path / "sparring", settings=game | {"league": {"self_play": 0, "past": 0, "opponents": {"giga": str(run)}}}
    )
    assert any("league/win_rate/giga" in line for line in metrics(tmp_path / "sparring"))
    train(tmp_path / "pupil", settings=game | {"warm_start.bot": str(run)})
    assert any(name.startswith("teacher") for name in metrics(tmp_path / "pupil")[0])

    before = find_checkpoint(run).read("policy")["default"]["weights"]
    assert resume(run, SMALL | {"total_steps": STEPS + 200})["steps"] >= STEPS + 200
    after = find_checkpoint(run).read("policy")["default"]["weights"]
    assert all(0 < np.abs(after[name] - before[name]).max() < 0.01 for name in before)


def test_standardised_observations_adamw_and_another_activation(run, tmp_path, capfd):
    torch.manual_seed(0)
    actor = sequential([3, 8, 90], norms=False, activation=nn.Sigmoid)
    statistics = {"means": [0.5, 7, -1], "vars": [36, 9, 0.0009], "count": 10}  # stds of 2, 1 and 0.01
    write_checkpoint(tmp_path / "7", {"POLICY": actor}, {"obs_stat": statistics}, torch.optim.AdamW)
    summary = answer(capfd, "import", tmp_path / "7", "--out", run, "--set", "policy.activation=sigmoid")
    obs = 20 * OBS[:, :3]
    seen = ((obs - [0.5, 3, -1]) / [2, 1, 0.1]).astype("f4")  # GigaLearn limits a mean to 3, and a std to 0.1
    assert scrimmage.load_policy(run).probabilities(obs) == pytest.approx(outputs(actor, obs=seen).softmax(1), abs=1e-5)
    assert summary["activation"] == "sigmoid" and "learner.weight_decay = 0.01" in summary["settings"]
    assert summary["view"].startswith("unknown")
    assert command("eval", run, "--vs", "rookie", "--matches", 1) == 2 and "no view" in capfd.readouterr().err


def test_rlgym_ppo_cpp(run, tmp_path, capfd):
    made = {"PPO_POLICY": sequential([127, 8, 90], norms=False), "PPO_CRITIC": sequential([127, 5, 1], norms=False)}
    counters = {"cumulative_timesteps": 77, "reward_running_stats": {"mean": [1], "var": [36], "shape": 1, "count": 10}}
    write_checkpoint(tmp_path / "77", made, counters)
    summary = answer(capfd, "import", tmp_path / "77" / "PPO_POLICY.lt", "--out", run)
    obs = np.ones((1, 127), "f4")
    assert scrimmage.load_policy(run).value(obs) == pytest.approx(outputs(made["PPO_CRITIC"], obs=obs)[0], abs=1e-5)
    assert (summary["steps"], summary["optimizer"]) == (77, "imported")
    assert all(words in summary["view"] for words in ("teams = 2v2", "delay = 7", "mask_actions = false"))


def test_the_guides_own_observation_and_config_train_on(run, tmp_path, capfd):
    for name in ("SHARED_HEAD", "POLICY"):
        save_network(networks(inputs=110)[name], tmp_path / f"{name}.lt")
    guide = (ROOT / "docs" / "gigalearn.md").read_text("utf-8")
    for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", guide, re.DOTALL):
        (tmp_path / name).write_text(text)
    named = ["--set", f"{GAME}.observation={tmp_path / 'mine.py'}:observation", f"{GAME}.tick_skip=10"]
    named.append(re.search(r"`(game.rocket_league.hitbox.*?)`", guide)[1])
    summary = answer(capfd, "import", tmp_path / "POLICY.lt", "--out", run, *named)
    assert all(words in summary["view"] for words in ("mine.py:obs", "plank", "skip = 10", "delay = 7", "= gigalearn,"))

    scrimmage.train(tmp_path / "giga.toml", run, SMALL | {"total_steps": 200})  # with a new critic
    game = find_checkpoint(run).config["game"]["rocket_league"]
    assert (game["action_delay"], game["mask_actions"], len(game["rewards"])) == (7, "gigalearn", 10)


@pytest.mark.parametrize("prefix", ["", "model.", "policy.net."])
def test_a_plain_state_dict_with_layer_norms(run, tmp_path, prefix):
    actor = nn.Sequential(*networks()["SHARED_HEAD"], nn.Linear(10, 90))
    torch.save(actor.state_dict(prefix=prefix), tmp_path / "policy.pt")
    assert command("import", tmp_path / "policy.pt", "--out", run) == 0
    assert scrimmage.load_policy(run).probabilities(OBS) == pytest.approx(outputs(actor).softmax(1), abs=1e-6)


@pytest.mark.parametrize("lost", ["SHARED_HEAD*", "POLICY.lt"])
def test_a_save_that_was_cut_short_is_passed_over(folder, run, capfd, lost):
    for file in folder.glob(lost):
        file.unlink()
    assert command("import", folder.parent, "--out", run) == 0
    assert find_checkpoint(run).manifest.steps == 900 and "Passing over it" in capfd.readouterr().err


def test_folders_that_may_be_different_bots_are_asked_about(folder, run, tmp_path, capfd):
    shutil.copytree(folder, tmp_path / "rlbot")
    shutil.copytree(folder.with_name("900"), folder.with_name("old"))
    assert command("import", tmp_path, "--out", run) == 2
    assert f"one of: {folder.parent}, {folder.with_name('old')}, {tmp_path / 'rlbot'}." in capfd.readouterr().err
    assert answer(capfd, "import", folder.parent, "--out", run)["steps"] == STEPS


def test_a_checkpoint_that_lost_its_observation_statistics_is_refused(folder, run, capfd):
    (folder / "RUNNING_STATS.json").unlink()
    (folder.with_name("900") / "RUNNING_STATS.json").write_text('{"obs_stat": {}}')
    assert command("import", folder, "--out", run) == 2 and "observation statistics" in capfd.readouterr().err


def test_another_optimiser_starts_anew(folder, run, capfd):
    (folder / "POLICY_OPTIM.lt").write_bytes(b"")
    shutil.copy(folder / "SHARED_HEAD_OPTIM.lt", folder / "CRITIC_OPTIM.lt")
    assert command("import", folder, "--out", run) == 0 and capfd.readouterr().err.count("starts anew") == 2


# Bad files.


def with_entry(file, ending, change):
    with zipfile.ZipFile(file) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in entries.items():
            archive.writestr(name, change(data) if name.endswith(ending) else data)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def scripted(file):
    with warnings.catch_warnings(action="ignore"):
        torch.jit.save(torch.jit.script(networks()["POLICY"]), file)


def with_a_flipped_bit(file):
    data = bytearray(file.read_bytes())
    data[data.index(read_archive(file)["3"]["weight"].tobytes()) + 5] ^= 1
    file.write_bytes(data)


def layers(*modules):
    return lambda file: save_network(nn.Sequential(*modules), file)


BAD_POLICIES = {
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:2000]),
    "damaged (Bad CRC": with_a_flipped_bit,
    "damaged (a tensor has fewer": lambda file: with_entry(file, "data/0", lambda data: data[:40]),
    "Git LFS pointer": lambda file: file.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
    "not its web page": lambda file: file.write_text("<!DOCTYPE html>"),
    "far more than its size": lambda file: with_entry(file, "data/0", lambda _: bytes(30_000_000)),
    "holds code (it names": lambda file: with_entry(file, "data.pkl", lambda _: pickle.dumps(Trap(), 2)),
    "holds code (the method forward)": scripted,
    "it has 2.weight": layers(nn.Linear(10, 8), nn.ReLU(), nn.LayerNorm(8), nn.Linear(8, 90)),
    "it has 0.weight": layers(nn.Conv1d(10, 8, 3), nn.ReLU(), nn.Linear(8, 90)),
    "just one activation": layers(nn.Linear(10, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 90), nn.Tanh()),
    "a layer for 9 follows one of 8": layers(nn.Linear(10, 8), nn.ReLU(), nn.Linear(9, 90)),
    "takes 11 inputs, but the SHARED_HEAD.lt": layers(*sequential([11, 8, 90], norms=True)),
    "Only one of": layers(*sequential([10, 8, 90], norms=False)),
    "so it is a critic": layers(*sequential([10, 8, 1], norms=True)),
}


@pytest.mark.parametrize("cause", BAD_POLICIES)
def test_a_bad_file_is_refused_with_its_true_cause(folder, run, capfd, monkeypatch, tmp_path, cause):
    monkeypatch.chdir(tmp_path)
    BAD_POLICIES[cause](folder / "POLICY.lt")
    assert command("import", folder, "--out", run) == 2
    assert cause in capfd.readouterr().err and not run.exists() and not (tmp_path / "sprung").exists()


@settings(max_examples=200)
@given(st.data())
def test_any_damage_to_the_pickle_gives_data_or_a_clear_error(original, data):
    file = shutil.copy(original[0] / "out/build/x64/checkpoints/900/POLICY.lt", original[0] / "damaged.lt")

    def damaged(text):
        place = data.draw(st.integers(0, len(text) - 1))
        return text[:place] + data.draw(st.binary(max_size=2)) + text[place + 1 :]

    with_entry(file, "data.pkl", damaged)
    try:
        assert isinstance(read_archive(file), dict)
    except scrimmage.UserError as error:
        assert "is damaged" in str(error) or "holds code" in str(error)
