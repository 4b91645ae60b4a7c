"""Where a run plays, and the defaults that follow the device, on cards that are made up."""

import shlex
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import scrimmage
from scrimmage.config.layers import Layer, combine, parse_setting, presets, read_layer, with_settings
from scrimmage.core.spaces import ActionSpace, GameSpec, ObsSpace, RoleSpec
from scrimmage.devices import cuda
from scrimmage.rocket_league.physics import warp_library
from scrimmage.training.placement import choose_placement
from scrimmage.training.ram import check_ram, leaves_pending_steps_out
from tests.support import files_in, metrics, write_config

ROLE = RoleSpec(ObsSpace.vector(148), ActionSpace.discrete(90))
SPEC = GameSpec({"default": ROLE}, max_seats=2, teams=2)
BUILT_IN = {"game": {"rocket_league": {}}}
USERS = {"game": {"factory": "gymnasium:make_vec"}}


def config_of(source=BUILT_IN, overrides=None):
    return combine([read_layer(source)], overrides)


def place(config, gibibytes=80, spec=SPEC, pending_steps=0, has_a_driver=True):
    """On a card with this much memory, or with none on the CPU."""
    card = SimpleNamespace(get_device_properties=lambda device: SimpleNamespace(total_memory=int(gibibytes * 2**30)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda, "module", lambda: card)
        warp = warp_library.load_warp()
        patch.setattr(warp, "get_cuda_devices", lambda: ["cuda:0"] * has_a_driver)
        patch.setattr(warp, "get_cuda_supported_archs", lambda: [75, 90])
        patch.setattr(warp, "get_device", lambda name: SimpleNamespace(arch=90))
        device = cuda.DEVICE if gibibytes else torch.device("cpu")
        return choose_placement(config, config.recipe, spec, device, pending_steps)


def sizes_of(placement):
    learner = placement.config.learner_of("default")
    return placement.games, getattr(learner, "steps_per_iteration", None), getattr(learner, "batch_size", None)


def as_saved(config):
    return combine([Layer(config.model_dump(mode="json"), None, "saved")])


def following(advice, config):
    """The config with the settings that the text ends in."""
    return with_settings(config, dict(map(parse_setting, shlex.split(str(advice).rpartition("--set ")[2]))))


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr("scrimmage.config.run.usable_cores", lambda: 4)
    for module in ("config.run", "training.ram", "training.placement"):
        monkeypatch.setattr(f"scrimmage.{module}.ram_limit", lambda: 4e9)


@pytest.mark.parametrize(
    ("gibibytes", "overrides", "expected"),
    [
        (80, {}, (32_768, 2_097_152, 32_768)),
        (24, {}, (16_384, 1_048_576, 32_768)),
        (8, {}, (4096, 262_144, 16_384)),
        (0, {"coordinator.acting": "device"}, (256, 16_384, 1024)),
        (80, {"total_steps": "30M"}, (2048, 131_072, 8192)),
        (80, {"total_steps": "100k"}, (128, 8192, 512)),
        (80, {"coordinator.games": 1000, "coordinator.games_per_worker": 7}, (1000, 64_000, 4000)),
        (80, {"coordinator.workers": 0, "coordinator.games_per_worker": 192}, (192, 12_288, 768)),
        (80, {"coordinator.games_per_worker": 192}, (32_768, 2_097_152, 32_768)),
        (80, {"learner.batch_size": 1024}, (1024, 65_536, 1024)),
        (80, {"learner.steps_per_iteration": "50k"}, (1024, 50_000, 5000)),
        (80, {"learner.buffer_size": "150k"}, (1024, 50_000, 5000)),
        (80, {"roles.default.learner.steps_per_iteration": 8192}, (128, 8192, 5000)),
        (80, {"stages.late": {"at_steps": 9, "set": {"learner.steps_per_iteration": 8192}}}, (128, 50_000, 5000)),
        (80, {"learner.kind": "a2c"}, (4096, 40_960, None)),
        (80, {"roles.default.learner.kind": "a2c"}, (4096, 40_960, None)),
        (80, {"learner": {"kind": "es", "population": 1000, "episodes": 2}}, (2004, None, None)),
        (8, {"learner": {"kind": "es", "population": 20_000}}, (6668, None, None)),
    ],
    ids=str,
)
def test_the_keys_that_are_open_follow_the_device(gibibytes, overrides, expected):
    placement = place(config_of(overrides=overrides), gibibytes)
    assert placement.is_vector and sizes_of(placement) == expected


@pytest.mark.parametrize(
    ("games", "obs", "expected"),
    [(8, 4, (8, 2048, 256)), (4096, 4, (4096, 262_144, 16_384)), (4096, 10_000, (4096, 32_768, 2048))],
)
def test_a_vector_env_gets_an_iteration_that_suits_it_and_fits(games, obs, expected):
    spec = replace(SPEC, vector_games=games, roles={"default": replace(ROLE, obs=ObsSpace.vector(obs))})
    placement = place(config_of(USERS), 8, spec)
    assert sizes_of(placement) == expected and placement.config.coordinator.games is None


def test_a_fast_run_saves_and_evaluates_less_often_unless_told():
    config = place(config_of(overrides={"league": {}, "evaluation": {}, "checkpoint.every_steps": "1M"})).config
    assert (config.league.snapshot_every_steps, config.evaluation.every_steps) == (40_000_000, 800_000_000)
    assert config.checkpoint.every_steps == 1_000_000
    short = place(config_of(overrides={"evaluation": {}, "total_steps": "100M"})).config
    assert short.evaluation.every_steps == 10_000_000


@pytest.mark.parametrize("preset", [name for name in presets() if config_of(name).game.built_in])
def test_a_preset_plays_on_a_card_and_learns_as_it_says(preset):
    config = config_of(preset)
    placement = place(config)
    assert placement.is_vector and placement.config.learner == config.learner
    assert not any("GAE" in line for line in placement.lines)


@pytest.mark.parametrize(
    ("preset", "overrides"),
    [("rocket_1v1_match", {}), ("rocket_1v1_es", {}), ("rocket_2v2", {"learner.buffer_size": "100k"})],
)
def test_the_faster_settings_are_accepted_and_need_no_more_advice(preset, overrides):
    config = config_of(preset, overrides)
    slow = place(config)
    fast = place(following(slow.lines[-1], config))
    assert fast.games >= 8 * slow.games and not any("--set" in line for line in fast.lines)


@pytest.mark.parametrize(
    "overrides",
    [{"coordinator.workers": 3}, {"coordinator.acting": "controller"}, {"coordinator.kind": "rlgym_learn"}],
    ids=str,
)
def test_a_config_that_asks_for_workers_gets_them_and_the_way_to_the_card(overrides):
    config = config_of(overrides=overrides)
    placement = place(config)
    assert not placement.is_vector and placement.config == config and next(iter(overrides)) in placement.lines[0]
    assert place(following(placement.lines[0], config)).is_vector


def test_rocketsim_keeps_the_games_off_the_card():
    placement = place(config_of(overrides={"game.rocket_league.simulator": "rocketsim"}))
    assert not placement.is_vector and "rocketsim" in placement.lines[0].lower()


@pytest.mark.parametrize(
    ("source", "overrides", "vector_games", "words"),
    [
        (BUILT_IN, {"coordinator.acting": "device", "game.rocket_league.simulator": "rocketsim"}, 0, "(?i)rocketsim"),
        (BUILT_IN, {"coordinator.acting": "device", "coordinator.workers": 2}, 0, "needs no workers"),
        (BUILT_IN, {"coordinator.acting": "device", "coordinator.kind": "ray"}, 0, 'only kind = "local"'),
        (USERS, {"coordinator.acting": "device"}, 0, "only the built-in game and a Gymnasium VectorEnv"),
        (USERS, {"coordinator.kind": "ray"}, 8, "trainer's own process"),
        (USERS, {"coordinator.games": 16}, 8, "num_envs = 8"),
        (USERS, {}, 20_000_000, "Lower the env's num_envs|Lower learner.steps_per_iteration"),
    ],
)
def test_what_cannot_be_is_refused_with_the_cause(source, overrides, vector_games, words):
    with pytest.raises(scrimmage.UserError, match=words):
        place(config_of(source, overrides), 8, replace(SPEC, vector_games=vector_games))


@pytest.mark.parametrize(
    "overrides",
    [
        {"coordinator.games": "1M"},
        {"coordinator.games": 65_536, "learner.steps_per_iteration": "20M"},
        {"learner.steps_per_iteration": "1M", "learner.buffer_size": "50M"},
        {"policy.hidden": [8192] * 3, "learner.batch_size": 32_768},
        {"learner": {"kind": "es", "strategy": "low_rank", "population": "1M", "rank": 4}},
    ],
    ids=str,
)
def test_settings_that_cannot_fit_on_the_card_are_refused_with_ones_that_do(overrides):
    config = config_of(overrides=overrides)
    with pytest.raises(scrimmage.UserError, match=r"GPU's memory, and the card has 8\.6 GB.*These fit") as refusal:
        place(config, 8)
    assert place(following(refusal.value, config), 8).is_vector


@pytest.mark.parametrize("pending_steps", [0, 4_000_000])
def test_a_run_from_a_card_is_refused_on_a_small_machine_with_settings_that_fit(small_machine, pending_steps):
    spec = replace(SPEC, max_seats=4)
    saved = with_settings(as_saved(place(config_of(), spec=spec).config), {"device": "cpu"})
    with pytest.raises(scrimmage.UserError, match="These fit") as refusal:
        check_ram(saved, spec, pending_steps)
    smaller = following(refusal.value, saved)
    check_ram(smaller, spec, pending_steps)
    assert smaller.learner.steps_per_iteration == 32 * 4 * smaller.coordinator.games
    assert leaves_pending_steps_out(smaller, spec, pending_steps) == bool(pending_steps)


def test_a_run_that_is_meant_for_a_card_is_not_held_against_the_machines_memory(small_machine):
    config = config_of(overrides={"device": "cuda", "learner.steps_per_iteration": "4M"})
    check_ram(config, SPEC)
    with pytest.raises(scrimmage.UserError, match=r"policy\.hidden"):
        check_ram(with_settings(config, {"policy.hidden": [30_000] * 2}), SPEC)
    with pytest.raises(scrimmage.UserError, match=r"the limit here is 4\.0 GB"):
        place(config, 0)


def test_workers_share_the_games(small_machine):
    def layout(**keys):
        config = config_of(overrides={f"coordinator.{key}": value for key, value in keys.items()})
        return config.workers, config.games_per_worker

    assert layout(games=3000, games_per_worker=8) == (3, 1000)
    assert layout(games=10, workers=4) == (4, 3)
    assert layout(games=3) == (1, 3)
    assert layout(games=10, workers=0) == (0, 10)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    gibibytes=st.integers(4, 140),
    seats=st.sampled_from([1, 2, 4, 8]),
    kind=st.sampled_from(["ppo", "a2c", "epo"]),
    total_steps=st.none() | st.integers(1, 10**10),
    other_card=st.integers(80, 140),
)
def test_the_defaults_fit_and_a_resume_keeps_them(gibibytes, seats, kind, total_steps, other_card):
    spec = replace(SPEC, max_seats=seats)
    config = config_of(overrides={"learner.kind": kind, "total_steps": total_steps, "league": {}})
    first = place(config, gibibytes, spec)
    saved = as_saved(first.config)
    resumed = place(saved, other_card, spec)
    assert resumed.games == first.games and resumed.config.model_dump() == first.config.model_dump()
    assert first.games <= 128 or first.config.learner.steps_per_iteration * 200 <= (total_steps or 10**12)


def cartpoles(tmp_path, **settings):
    (tmp_path / "game.py").write_text("import gymnasium\nbuild = lambda: gymnasium.make_vec('CartPole-v1', 128)")
    values = {"device": "cpu", "game": {"factory": "game.py:build"}, "policy": {"hidden": [8]}}
    return write_config(tmp_path / "bot.toml", values | settings)


def test_a_run_keeps_what_it_chose_and_reports_only_what_the_user_changes(tmp_path, run, caplog):
    config = cartpoles(tmp_path, total_steps=4096)
    scrimmage.train(config, run)
    learner = read_layer(run / "config.toml").values["learner"]
    assert (learner["steps_per_iteration"], learner["batch_size"]) == (4096, 256)
    caplog.clear()
    scrimmage.train(config, run, {"total_steps": 8192})
    assert [line for line in caplog.messages if "learner." in line] == []
    assert [line["iteration"] for line in metrics(run)] == [1, 2]
    scrimmage.resume(run, overrides={"learner.steps_per_iteration": 160_000, "learner.batch_size": None})
    assert "Changed learner.batch_size: 256 -> 10000" in caplog.messages


def test_pending_steps_that_cannot_fit_are_left_out_only_as_advised(tmp_path, run, monkeypatch):
    scrimmage.train(cartpoles(tmp_path, total_steps=20_000, learner={"steps_per_iteration": 40_000}), run)
    before = files_in(run)
    monkeypatch.setattr("scrimmage.training.ram.ram_limit", lambda: 1.5e6)
    with pytest.raises(scrimmage.UserError, match=r"checkpoint\.save_pending=false") as refusal:
        scrimmage.resume(run)
    assert files_in(run) == before
    advice = dict(map(parse_setting, str(refusal.value).partition("--set ")[2].split()))
    scrimmage.resume(run, overrides=advice | {"total_steps": 30_000})
    assert metrics(run)[0]["steps"] >= 20_000 + advice["learner.steps_per_iteration"]


def test_a_driver_that_is_too_old_for_the_physics_leaves_the_games_in_workers():
    placement = place(config_of(), has_a_driver=False)
    assert not placement.is_vector and "Update the driver" in placement.lines[0]
